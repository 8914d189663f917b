import os

import pytest

from qitos.core.errors import EnvError, ToolError
from qitos.core.host import HostEnv
from qitos.kit import CodingToolSet, TaskToolSet
from support.agents import run_tools

ARGUMENTS = {
    "content": "x",
    "old_str": "private",
    "new_str": "x",
    "insert_line": 0,
    "start_line": 1,
    "end_line": 1,
    "replacement": "x",
    "keyword": "private",
    "pattern": "private",
    "operation": "symbols",
    "cell_index": 0,
    "cell_type": "code",
    "source": "x",
}


@pytest.fixture
def sibling(root):
    folder = root.with_name("repo-private")
    folder.mkdir()
    (folder / "file.py").write_text("private")
    (root / "folder-link").symlink_to(folder)
    (root / "file-link").symlink_to(folder / "file.py")
    (root / "dangling-link").symlink_to(folder / "new")
    return folder


@pytest.mark.parametrize(
    "path",
    [
        "..",
        "../repo-private/file.py",
        "missing/../../repo-private/new",
        "{sibling}/file.py",
        "folder-link",
        "folder-link/file.py",
        "folder-link/new/deeper",
        "file-link",
        "dangling-link",
    ],
)
def test_every_tool_that_takes_a_path_refuses_one_outside(root, sibling, path):
    toolset = CodingToolSet(root, enable_web=False)
    calls = [
        (tool.name, {n: ARGUMENTS.get(n) for n in tool.spec.parameters.get("required", ())})
        for tool in toolset.tools()
        if hasattr(tool, "spec") and "path" in tool.spec.parameters["properties"]
    ]
    assert len(calls) >= 16
    calls = [(name, args | {"path": path.format(sibling=sibling)}) for name, args in calls]
    for call, result in zip(calls, run_tools(toolset, *calls), strict=True):
        assert "outside the workspace" in result.get("error", ""), call
    assert {p.name: p.read_text() for p in sibling.iterdir()} == {"file.py": "private"}


def test_walks_follow_no_symlink(root, sibling):
    (root / "loop").symlink_to(root)
    (root / ".gitignore").symlink_to(sibling / "file.py")
    tools = CodingToolSet(root)
    assert tools.grep_files("private")["matches"] == []
    assert tools.glob_files("**")["files"] == []
    assert "file.py" not in tools.list_tree()["content"]
    for pattern in ("../*/*.py", "folder-link/*", f"{sibling}/*"):
        with pytest.raises(ToolError, match="outside the workspace"):
            tools.glob_files(pattern)


def test_the_task_board_stays_inside(root, sibling):
    with pytest.raises(ToolError, match="outside the workspace"):
        TaskToolSet(root, "folder-link/board.json").task_create("x")


def test_links_within_the_workspace_work_and_survive_an_edit(root, put):
    put({"real.txt": "old"})
    (root / "link.txt").symlink_to("real.txt")
    root.with_name("alias").symlink_to(root)
    CodingToolSet(root.with_name("alias")).str_replace("link.txt", "old", "new")
    assert (root / "link.txt").is_symlink() and (root / "real.txt").read_text() == "new"


@pytest.mark.parametrize("path", ["a\0b", "x" * 5000, "x" * 300, "\ud800", "loop", "loop/a"])
def test_impossible_paths_give_a_tool_error_without_the_root(root, path):
    (root / "loop").symlink_to("loop")
    files = HostEnv(root).get_ops("file")
    for operation in (files.read, files.list_directory, lambda p: files.write(p, b"")):
        with pytest.raises(ToolError) as caught:
            operation(path)
        assert str(root) not in str(caught.value)


def test_a_loop_does_not_hide_a_link_that_leads_outside(root, sibling):
    (root / "loop").symlink_to("loop")
    with pytest.raises(ToolError):
        HostEnv(root).get_ops("file").read("loop/../folder-link/file.py")
    with pytest.raises(ToolError):
        HostEnv(root).get_ops("file").within("loop/../folder-link")


def test_a_root_inside_the_runs_workspace_narrows_it(root, put):
    put({"top.txt": "top", "sub/a.txt": "a"})
    inside, outside, where = run_tools(
        CodingToolSet(root / "sub"),
        ("read_file", {"path": "a.txt"}),
        ("read_file", {"path": "../top.txt"}),
        ("run_command", {"command": "ls"}),
        workspace=str(root),
    )
    assert (inside["path"], where["stdout"]) == ("a.txt", "a.txt\n")
    assert "outside the workspace" in outside["error"]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(root, put):
    def chunks():
        yield b"half"
        raise OSError(28, "No space left on device")

    put({"f": "old"})
    with pytest.raises(ToolError, match="No space left"):
        HostEnv(root).get_ops("file").write("f", chunks())
    assert os.listdir(root) == ["f"] and (root / "f").read_text() == "old"


def test_the_workspace_is_made_by_reset_and_not_before(root):
    env = HostEnv(root / "new")
    assert not (root / "new").exists()
    env.reset()
    assert (root / "new").is_dir()
    (root / "file").touch()
    with pytest.raises(EnvError, match="not a usable folder"):
        env.reset(workspace=str(root / "file"))
