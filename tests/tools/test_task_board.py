import subprocess
import sys
from pathlib import Path

import pytest

from qitos.core.errors import ToolError
from qitos.kit import TaskToolSet
from qitos.kit.toolset import task_tools
from support.agents import run_tools

BOARD = ".qitos/task_board.json"


def test_each_task_tool_through_the_engine(root):
    *_, cycle, unknown, waiting, _, _, first, unfinished = run_tools(
        task_tools(root),
        ("task_create", {"subject": "Build", "metadata": {"size": 2}}),
        ("task_create", {"subject": "Ship"}),
        ("task_update", {"task_id": 1, "owner": "me", "add_blocks": [2]}),
        ("task_update", {"task_id": "1", "status": "cancelled", "add_blocked_by": ["2"]}),
        ("task_get", {"task_id": "7"}),
        ("task_list", {"status": "pending"}),
        ("task_append_note", {"task_id": "1", "text": "Built."}),
        ("task_update", {"task_id": "1", "status": "completed"}),
        ("task_get", {"task_id": "1"}),
        ("task_list", {"include_completed": False}),
    )
    assert "cycle" in cycle["error"] and 'no task "7"' in unknown["error"]
    assert [task["waiting_for"] for task in waiting["tasks"]] == [[], ["1"]]
    expected = {"owner": "me", "blocks": ["2"], "notes": ["Built."], "metadata": {"size": 2}}
    assert first["task"].items() >= expected.items()
    assert [(task["id"], task["waiting_for"]) for task in unfinished["tasks"]] == [("2", [])]


def test_processes_lose_none_of_each_others_tasks(root):
    program = """
import sys
from qitos.kit import TaskToolSet
board = TaskToolSet(sys.argv[1])
board.task_list()
print(flush=True)
input()
for n in range(20):
    board.task_create(f"{sys.argv[2]}{n}")
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    workers = [subprocess.Popen([sys.executable, "-c", program, root, w], **pipes) for w in "abc"]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.write(b"\n")
    while any(worker.poll() is None for worker in workers):
        TaskToolSet(root).task_list()  # raises if it ever sees half a file
    for worker in workers:
        worker.communicate()
    tasks = TaskToolSet(root).task_list()["tasks"]
    assert len({task["id"] for task in tasks}) == len({task["subject"] for task in tasks}) == 60


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_board_of_version_1_opens(root, put, encoding):
    put({BOARD: Path(__file__).with_name("task_board_v1.json").read_text().encode(encoding)})
    assert TaskToolSet(root).task_get("1")["task"]["blocks"] == ["2"]
    assert TaskToolSet(root).task_create("Next")["task"]["id"] == "3"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"version": 2, "cards": []}', "version 2. Upgrade"),
        ('{"version": 1, "tasks": [', "damaged"),
        ('{"version": 1, "tasks": [{"id": "1"}]}', "tasks.0.subject"),
        ("[]", "damaged"),
    ],
)
def test_a_board_that_cannot_be_read_is_not_overwritten(root, put, content, message):
    put({BOARD: content})
    with pytest.raises(ToolError, match=message):
        TaskToolSet(root).task_create("x")
    assert (root / BOARD).read_text() == content
