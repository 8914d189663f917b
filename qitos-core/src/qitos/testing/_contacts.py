"""Stops code under test from reaching out. It guards against mistakes, and is no sandbox."""

from __future__ import annotations

import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import pytest

_SECONDS_TO_END = 5


@contextmanager
def refusing_connections() -> Iterator[list[str]]:
    """Refuse every network connection made through ``socket``, and list what was tried.

    Loopback is refused too, since a model server or a tracker is often there.
    """
    attempts: list[str] = []

    def refuse(host: Any = None, port: Any = None, *args: Any, **kwargs: Any) -> NoReturn:
        attempts.append(f"{host}:{port}")
        raise PermissionError(f"A conformance test refused to connect to {attempts[-1]}.")

    def guarded(connect: Any) -> Any:
        def connect_if_not_network(self: socket.socket, address: Any) -> Any:
            if self.family in (socket.AF_INET, socket.AF_INET6):
                refuse(*address)
            return connect(self, address)

        return connect_if_not_network

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", refuse)
        for name in ("connect", "connect_ex"):
            patch.setattr(socket.socket, name, guarded(getattr(socket.socket, name)))
        yield attempts


@contextmanager
def watching_programs(refuse: bool = False) -> Iterator[list[Any]]:
    """List each ``Popen`` that is started. With ``refuse``, each fails to start."""
    programs: list[Any] = []
    start = subprocess.Popen.__init__

    def watched(self: Any, args: Any, *more: Any, **options: Any) -> None:
        self.args, self.returncode = args, 1  # as it stays if it does not start
        programs.append(self)
        if refuse:
            raise PermissionError(f"A conformance test refused to start {args}.")
        start(self, args, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess.Popen, "__init__", watched)
        yield programs


@contextmanager
def ending_its_programs(method: str) -> Iterator[None]:
    """Fail if a program that was started inside is still running at the end."""
    with watching_programs() as programs:
        yield
    for program in (one for one in programs if hasattr(one, "pid") and one.pid):
        try:
            program.wait(_SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            program.kill()
            raise AssertionError(f"{method} must end every process: {program.args}") from None
