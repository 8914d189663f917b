"""Just enough of the Language Server Protocol to ask one question over stdio."""

from __future__ import annotations

import json
import queue
import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from qitos.sdk import Process, ToolError, check_cancelled

_MAX_MESSAGE = 32 * 2**20
_CONTENT_MODIFIED, _SERVER_CANCELLED = -32801, -32802


class LspClient:
    """Threads do the reading and writing, so that a stuck server cannot outlast ``timeout``."""

    def __init__(self, process: Process, name: str, timeout: float) -> None:
        self._process = process
        self._name = name
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._incoming: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._diagnostics: dict[str, list[Any]] = {}
        self._last_id = 0
        for work in (self._read, self._write):
            threading.Thread(target=work, daemon=True).start()

    def close(self) -> None:
        self._outgoing.put(b"")
        self._process.stop()

    def notify(self, method: str, params: Any) -> None:
        self._send({"method": method, "params": params})

    def request(self, method: str, params: Any) -> Any:
        while True:
            self._last_id += 1
            self._send({"id": self._last_id, "method": method, "params": params})
            reply = self._receive()
            while "method" in reply or reply.get("id") != self._last_id:
                reply = self._receive()
            if not (error := reply.get("error")):
                return reply.get("result")
            if error.get("code") not in (_CONTENT_MODIFIED, _SERVER_CANCELLED):  # these ask again
                raise ToolError(f"The language server {self._name} says: {error.get('message')}")

    def pushed_diagnostics(self, uri: str) -> list[Any]:
        while unquote(uri) not in self._diagnostics:
            self._receive()
        return self._diagnostics[unquote(uri)]

    def _send(self, message: dict[str, Any]) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._outgoing.put(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    def _receive(self) -> dict[str, Any]:
        message = self._next_message()
        method, params = message.get("method"), message.get("params") or {}
        if method == "textDocument/publishDiagnostics":
            self._diagnostics[unquote(params["uri"])] = params["diagnostics"]
        elif method and "id" in message:  # the server waits for an answer, and defaults will do
            is_config = method == "workspace/configuration"
            result = [None] * len(params["items"]) if is_config else None
            self._send({"id": message["id"], "result": result})
        return message

    def _next_message(self) -> dict[str, Any]:
        while time.monotonic() < self._deadline:
            check_cancelled()
            with suppress(queue.Empty):
                if (message := self._incoming.get(timeout=0.05)) is None:
                    raise ToolError(f"The language server {self._name} ended without an answer.")
                return message
        raise ToolError(f"The language server {self._name} was silent for {self._timeout:g} s.")

    def _read(self) -> None:
        stream, length = self._process.stdout, 0
        with suppress(ValueError, TypeError, OSError):  # a closed pipe or garbage is an end too
            while (header := stream.readline(1024)) and 0 <= length <= _MAX_MESSAGE:
                if header.lower().startswith(b"content-length:"):
                    length = int(header.partition(b":")[2])
                elif not header.strip():
                    self._incoming.put(dict(json.loads(stream.read(length))))
        self._incoming.put(None)

    def _write(self) -> None:
        with suppress(ValueError, OSError):  # the server has gone, which the reader reports
            while data := self._outgoing.get():
                self._process.stdin.write(data)
                self._process.stdin.flush()
