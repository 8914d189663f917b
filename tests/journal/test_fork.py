import os
import shutil
import subprocess
from pathlib import Path

import pytest

import qitos
from qitos.config import Config
from qitos.engine import Critic
from qitos.tracing import Trace
from qitos.tracing._file_store import FileStore
from support.agents import files_of, manifest_of, react, run
from support.cli import scripted
from support.programs import require_program

STEPS = [f"Action: add(a={n}, b=0)" for n in range(3)] + ["Final Answer: old"]


class Stops(Critic):
    def evaluate(self, state, decision, results):
        return {"action": "stop"}


def test_a_fork_keeps_the_earlier_steps_and_stands_alone():
    original = react(*STEPS, system_prompt="Old.")
    parent = run(original)
    before = files_of(Path(parent.run_dir))
    agent = react("Final Answer: new", system_prompt="New.")
    child = qitos.fork(parent.run_dir, agent, step=2)

    assert (child.final_result, child.step_count) == ("new", 3)
    assert [record.action_results for record in child.records] == [[0], [1], []]
    (request,) = agent.llm.requests
    assert request[0]["content"].startswith("New.") and request[1:] == original.llm.requests[2][1:]
    assert files_of(Path(parent.run_dir)) == before
    origin = manifest_of(child.run_dir)["parent"]
    assert (origin["run_id"], origin["step"]) == (parent.run_id, 2)

    shutil.rmtree(parent.run_dir)
    assert [row["action_results"] for row in Trace(child.run_dir).step_rows()] == [[0], [1], []]
    assert qitos.rerun(child.run_dir, agent).matched
    for step in range(4):
        grandchild = qitos.fork(child.run_dir, agent, step=step)
        assert grandchild.step_count == min(step + 1, 3)
        assert qitos.rerun(grandchild.run_dir, agent).matched


def test_a_fork_under_a_new_critic_and_budget_can_be_resumed():
    parent = run(react(*STEPS))
    assert qitos.fork(parent.run_dir, react(*STEPS), step=1, critics=[Stops()]).step_count == 2
    child = qitos.fork(parent.run_dir, react(STEPS[0]), step=1, max_steps=2)
    assert qitos.resume(child.run_dir, react(STEPS[0]), max_steps=4).step_count == 4
    assert qitos.rerun(child.run_dir, react()).matched


def test_a_step_out_of_range_leaves_nothing_behind():
    parent = run(react(*STEPS))
    with pytest.raises(qitos.ConfigError, match="has 4 steps"):
        qitos.fork(parent.run_dir, react(), step=5)
    assert len(os.listdir("runs")) == 1


def _writing_run(**keys):
    Path("work").mkdir()
    writes = [f"Action: write_file(path='n.txt', content='{n}')" for n in range(3)]
    config = Config(
        {
            "model": scripted(*writes, "Final Answer: x"),
            "toolsets": [{"use": "codebase", "workspace_root": "work"}],
            **keys,
        }
    )
    return config.run("Count.")


def test_with_snapshots_a_fork_gets_the_files_as_they_were():
    require_program("git")
    parent = _writing_run(snapshots=True)
    reads = scripted(
        "Action: read_file(path='n.txt')",
        "Action: write_file(path='n.txt', content='fork')",
        "Final Answer: y",
    )
    child = qitos.fork(parent.run_dir, step=2, overrides={"model": reads})
    assert child.records[2].action_results[0]["content"] == "1"
    assert (Path("work/n.txt").read_text(), Path(child.run_dir, "workspace/n.txt").read_text()) == (
        "2",
        "fork",
    )
    assert qitos.rerun(child.run_dir).matched
    first = qitos.fork(child.run_dir, step=0, overrides={"model": scripted("Final Answer: z")})
    assert os.listdir(Path(first.run_dir, "workspace")) == []
    with pytest.raises(qitos.ConfigError, match="not empty"):
        qitos.fork(parent.run_dir, step=1, workspace="work")


def test_without_snapshots_it_says_so(caplog):
    assert qitos.fork(_writing_run().run_dir, step=1).final_result == "x"
    assert "Files are not rewound" in caplog.text


def test_the_store_keeps_bytes_modes_links_and_folders_and_leaves_the_users_repository_alone():
    require_program("git")
    work = Path("work")
    for folder in ("empty/inner", "vendored"):
        (work / folder).mkdir(parents=True)
    for repository in (work, work / "vendored"):
        subprocess.run(["git", "init", "-q", repository], check=True)
    contents = {
        ".gitignore": b"*.log",
        ".gitattributes": b"* text=auto",
        "a.log": b"x\r\n",
        "vendored/é.py": b"",
    }
    for name, content in contents.items():
        (work / name).write_bytes(content)
    (work / "a.log").chmod(0o755)
    (work / "link").symlink_to("/nowhere")
    repository = files_of(work / ".git")

    store = FileStore("store")
    version = store.save(work)
    store.restore(version, "copy")
    assert files_of(Path("copy")) == contents
    assert os.access("copy/a.log", os.X_OK) and os.readlink("copy/link") == "/nowhere"
    assert Path("copy/empty/inner").is_dir()

    (work / "a.log").unlink()
    (work / "a.log/new").mkdir(parents=True)
    (work / "extra.txt").write_text("extra")
    store.restore(version, work)
    assert store.save(work) == version and files_of(work / ".git") == repository
