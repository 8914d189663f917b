"""A shell on this machine that is as awkward to use as the sandboxes of other tools are."""

import os
import subprocess


def door_to(folder):
    """It takes no input or long command, ends lines as a terminal does, and adds its own."""

    def execute(command):
        assert len(command) < 65_536 and command.isascii()
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=folder,
            env={"PATH": os.environ["PATH"]},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return f"connected\n{done.stdout}exit code: {done.returncode}\n".replace("\n", "\r\n")

    return execute
