"""Scripts for a machine whose only door is a call that runs a command and returns its output.

That call may take no input, merge or decorate the output, end lines as a terminal does, and limit
a command's length. So all data goes both ways as base64, and the answer is found by its frame.
"""

from __future__ import annotations

import base64
import os
import re
import shlex
import threading
from collections.abc import Callable
from concurrent.futures import Future

from qitos.sdk import EnvError, describe_error, shorten

_SECONDS = 300
_PIECE = 16_000  # a command with two of these stays under 64 kB
_FRAME = re.compile(r"<qitos>([A-Za-z0-9\s+/=]*)</qitos>")


class RemoteShell:
    def __init__(self, execute: Callable[[str], str]) -> None:
        self._execute = execute

    def begin(self, script: str) -> Future[bytes]:
        """What the script will have printed. Only another script can call it off."""
        answer: Future[bytes] = Future()

        def call() -> None:
            try:
                answer.set_result(self._call(script))
            except EnvError as error:
                answer.set_exception(error)

        threading.Thread(target=call, daemon=True).start()
        return answer

    def output(self, script: str) -> bytes:
        """What a short script prints, its errors included."""
        try:
            return self.begin(script).result(_SECONDS)
        except TimeoutError:
            raise EnvError(f"The remote env has not answered for {_SECONDS} seconds.") from None

    def do(self, script: str) -> None:
        """Run a short script that prints nothing unless it fails."""
        if complaint := self.output(script):
            raise failure(complaint)

    def ask(self, script: str, *arguments: str) -> tuple[bool, bytes]:
        call = f"export LC_ALL=C; set -- {shlex.join(arguments)}\n{script}"
        output, _, status = self.output(f'({call}\n); echo " $?"').rpartition(b" ")
        return status == b"0\n", output

    def appending(self, folder: str, name: str, data: bytes) -> str:
        """A script that completes a file, to which all but the end of long data is sent now."""
        *earlier, last = (
            f"mkdir -p -m 700 {folder} && {_printing(data[at : at + _PIECE])} >>{folder}/{name}"
            for at in range(0, len(data) or 1, _PIECE)
        )
        for script in earlier:
            self.do(script)
        return last

    def _call(self, script: str) -> bytes:
        run = f'(eval "$({_printing(os.fsencode(script))})") </dev/null 2>&1'
        try:
            printed = self._execute(f"echo '<qitos>'; {run} | base64 && echo '</qitos>'")
        except Exception as error:
            raise EnvError(f"The remote env failed: {describe_error(error)}") from error
        if not (frame := _FRAME.search(printed)):
            said = shorten(printed.strip(), 500)
            raise EnvError(f"The remote env needs a shell and base64, and it answered: {said}")
        return base64.b64decode(frame[1])


def failure(printed: bytes) -> EnvError:
    return EnvError(f"The remote env failed: {shorten(printed.decode(errors='replace'), 500)}")


def _printing(data: bytes) -> str:
    return f"echo '{base64.b64encode(data).decode()}' | base64 -d"
