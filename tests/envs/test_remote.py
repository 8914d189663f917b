import os
import random

import pytest

from qitos.envs import RemoteEnv
from qitos.sdk import EnvError, ToolError
from qitos.testing import EnvConformance
from support.doors import door_to


class TestRemote(EnvConformance):
    def make_env(self, workspace):
        return RemoteEnv(door_to(workspace))

    def test_long_and_binary_data_arrives_whole(self, files, commands):
        data, name = random.Random(0).randbytes(50_000), os.fsdecode(b"caf\xe9")
        files.write(name, data)
        assert files.read(name) == data
        assert commands.run(f"printf %s {'x' * 40_000} | wc -c").stdout.strip() == "40000"

    def test_what_is_left_out_of_the_output_is_counted(self, commands):
        done = commands.run("head -c 3000000 /dev/zero | tr '\\0' x; echo end >&2", max_output=100)
        assert done.stdout == f"{'x' * 50}\n[... 2,999,900 bytes left out ...]\n{'x' * 50}"
        assert done.stderr == "end\n"

    def test_a_started_command_sees_the_end_of_its_input(self, commands):
        process = commands.start("cat; echo hidden >&2; exit 4", merge_stderr=False)
        process.stdin.write(b"all of it")
        process.stdin.close()
        assert (process.stdout.read(), process.poll()) == (b"all of it", 4)

    def test_a_command_can_be_interrupted_and_must_be_text(self, commands):
        assert commands.run("kill -INT $$; echo survived").returncode == 130
        with pytest.raises(ToolError, match="not valid text"):
            commands.run("echo \0")


@pytest.mark.parametrize(
    ("execute", "message"),
    [
        (lambda command: "sh: base64: not found", "needs a shell and base64.*not found"),
        (lambda command: 1 / 0, "The remote env failed: ZeroDivisionError"),
    ],
)
def test_a_broken_door_is_named(execute, message):
    with pytest.raises(EnvError, match=message):
        RemoteEnv(execute).reset()
