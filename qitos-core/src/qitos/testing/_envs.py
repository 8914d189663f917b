"""What every env with ``file`` and ``process`` ops must do."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from qitos.core.env import Env, EnvObservation
from qitos.core.errors import ToolError
from qitos.core.ops import FileInfo, FileOps, ProcessOps

_HEARTBEAT = "while :; do echo >> beats; sleep 0.05; done"


def _wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, f"Timed out waiting until {what}."
        time.sleep(0.02)


def _assert_heart_stopped(files: FileOps) -> None:
    before = files.stat("beats")
    time.sleep(0.25)
    assert files.stat("beats") == before, "A command that should have ended is still running."


class EnvConformance:
    """The rules of an env with ``file`` and ``process`` ops.

    Subclass it in a test module, under a name that starts with ``Test``, and give ``make_env``.

    Commands need only a POSIX shell and its usual utilities.
    """

    def make_env(self, workspace: Path) -> Env:
        """An env on the existing folder ``workspace``, not yet reset."""
        raise NotImplementedError

    @pytest.fixture
    def env(self, tmp_path: Path) -> Iterator[Env]:
        workspace = tmp_path / "work space"
        workspace.mkdir()
        (workspace / "given.txt").write_text("given")
        (tmp_path / "outside.txt").write_text("outside")
        env = self.make_env(workspace)
        try:
            assert isinstance(env.reset(), EnvObservation)
            yield env
        finally:
            env.close()

    @pytest.fixture
    def files(self, env: Env) -> FileOps:
        ops: FileOps = env.get_ops("file")
        return ops

    @pytest.fixture
    def commands(self, env: Env) -> ProcessOps:
        ops: ProcessOps = env.get_ops("process")
        return ops

    def test_building_starts_nothing(self, tmp_path: Path) -> None:
        env = self.make_env(tmp_path)
        assert env.has_ops("file") and env.has_ops("process") and not env.has_ops("no-such-group")
        env.close()
        assert list(tmp_path.iterdir()) == []

    def test_files_are_read_written_and_listed(self, files: FileOps) -> None:
        files.write("a/é.bin", [b"\x00\xff", b"\r\n"])
        files.append("a/é.bin", b"end")
        files.make_directory("a/empty")
        with files.lock("a/é.bin"):
            assert files.read("a/é.bin") == b"\x00\xff\r\nend"
        assert files.read("a/é.bin", offset=1, limit=2) == b"\xff\r"
        assert files.stat("./a/../given.txt") == FileInfo("given.txt", "file", 5)
        assert files.stat("missing") is None
        assert [entry.path for entry in files.walk()] == ["a", "a/empty", "a/é.bin", "given.txt"]
        for path in ("missing", "a"):
            with pytest.raises(ToolError, match=path):
                files.read(path)

    def test_a_failed_write_changes_nothing(self, files: FileOps) -> None:
        def chunks() -> Iterator[bytes]:
            yield b"half"
            raise ZeroDivisionError

        with pytest.raises(ZeroDivisionError):
            files.write("given.txt", chunks())
        assert files.read("given.txt") == b"given"
        assert [entry.path for entry in files.list_directory()] == ["given.txt"]

    def test_files_stay_in_the_workspace(
        self, files: FileOps, commands: ProcessOps, tmp_path: Path
    ) -> None:
        outside = tmp_path / "outside.txt"
        assert commands.run(["ln", "-s", str(outside), "link"]).returncode == 0
        for path in ("../outside.txt", str(outside), "link", f"{commands.directory}/../x"):
            with pytest.raises(ToolError):
                files.read(path)
            with pytest.raises(ToolError):
                files.write(path, b"changed")
        assert outside.read_text() == "outside"

    def test_files_and_commands_share_the_workspace(
        self, files: FileOps, commands: ProcessOps
    ) -> None:
        files.write("sub/in.txt", b"in")
        inner = commands.within("sub")
        done = inner.run("cat in.txt ../given.txt > out.txt; chmod 750 out.txt; pwd")
        assert done.stdout == f"{inner.directory}\n" == f"{commands.directory}/sub\n"
        assert files.read(f"{inner.directory}/out.txt") == b"ingiven"
        assert files.within("sub").relative(f"{inner.directory}/out.txt") == "out.txt"
        with pytest.raises(ToolError):
            files.within("sub").read("../given.txt")
        files.write("sub/out.txt", b"new")
        assert inner.run("ls -l out.txt").stdout.startswith("-rwxr-x---")

    def test_a_command_gets_its_input_and_gives_its_results(self, commands: ProcessOps) -> None:
        done = commands.run(
            'cat; echo "$GIVEN" >&2; exit 3', stdin=b"\xc3\xa9", env={"GIVEN": "$ ="}
        )
        assert (done.returncode, done.stdout, done.stderr) == (3, "é", "$ =\n")
        assert commands.run(["printf", "%s|", "a b", "$HOME", "; x"]).stdout == "a b|$HOME|; x|"
        assert commands.run("cat; exit 255").returncode == 255
        assert commands.run(["no-such-program"]).returncode == 127

    def test_output_is_bounded(self, commands: ProcessOps) -> None:
        done = commands.run("echo first; yes | head -n 200000; echo last", max_output=1000)
        assert done.truncated and len(done.stdout) < 1200
        assert done.stdout.startswith("first") and done.stdout.endswith("last\n")

    @pytest.fixture
    def secret(self, monkeypatch: pytest.MonkeyPatch) -> str:
        monkeypatch.setenv("CONFORMANCE_API_KEY", "not-for-commands")
        return "not-for-commands"

    def test_commands_inherit_no_secret(self, secret: str, commands: ProcessOps) -> None:
        variables = commands.run("env", env={"GIVEN_TOKEN": "on purpose"}).stdout
        assert "GIVEN_TOKEN=on purpose" in variables and secret not in variables

    def test_a_timeout_ends_all_that_a_command_started(
        self, files: FileOps, commands: ProcessOps
    ) -> None:
        for timeout in (0.5, 5):  # on a busy machine the first may pass before the command starts
            done = commands.run(f"echo so far; ({_HEARTBEAT}) & sleep 60", timeout=timeout)
            if done.stdout:
                break
        assert done.timed_out and done.stdout == "so far\n"
        _assert_heart_stopped(files)

    def test_a_background_command_talks_and_stops(
        self, files: FileOps, commands: ProcessOps
    ) -> None:
        process = commands.start(f'read -r line; echo "got $line"; {_HEARTBEAT}')
        process.stdin.write(b"this\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"got this\n"
        _wait_until(lambda: files.stat("beats"), "the command runs")
        assert process.poll() is None
        process.stop()
        assert process.poll() is not None
        _assert_heart_stopped(files)

    def test_a_job_lasts_until_close_and_reset_starts_again(
        self, env: Env, files: FileOps, commands: ProcessOps
    ) -> None:
        job = f"until [ -e go ]; do sleep 0.05; done; echo late && echo late >&2 && {_HEARTBEAT}"
        assert commands.run(f"({job}) & echo early").stdout == "early\n"
        files.write("go", b"")
        _wait_until(lambda: files.stat("beats"), "the job has written to its old output")
        process = commands.start("sleep 60")
        env.close()
        env.close()
        assert process.poll() is not None
        env.reset()
        _assert_heart_stopped(env.get_ops("file"))
        assert env.get_ops("process").run("cat given.txt").stdout == "given"
