"""Serves the board or one run on this machine's loopback address."""

from __future__ import annotations

import errno
import os
import socket
import sys
import threading
from contextlib import suppress

import uvicorn

from qitos.qita.app import create_app
from qitos.qita.index import Index
from qitos.qita.run import RunDir, real_path
from qitos.sdk import ConfigError, PathLike, printable, signals_caught

HOST, DEFAULT_PORT = "127.0.0.1", 8765

_PORTS_TRIED = 20


def serve_board(logdir: PathLike, port: int | None = None) -> None:
    """Blocks until interrupted. With no ``port``, it takes the first free one from 8765."""
    root = real_path(logdir)
    if not os.path.isdir(root):
        raise ConfigError(f"The log directory {logdir} is not a folder. Choose one with --logdir.")
    _serve(root, port, None)


def serve_run(run_dir: PathLike, port: int | None = None) -> None:
    """Play one run back. Only its own directory is served."""
    _serve(RunDir(run_dir).path, port, "/replay")


def listen(port: int | None) -> socket.socket:
    for candidate in range(DEFAULT_PORT, DEFAULT_PORT + _PORTS_TRIED) if port is None else [port]:
        try:
            listener = socket.create_server((HOST, candidate))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                cause = os.strerror(error.errno or 0)
                raise ConfigError(f"Cannot listen on port {candidate}: {cause}.") from error
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
            return listener
    raise ConfigError(f"Port {candidate} is already in use. Choose another with --port.")


def make_server(index: Index, home: str | None = None) -> uvicorn.Server:
    app = create_app(index, home)
    config = uvicorn.Config(
        app, log_level="warning", lifespan="off", ws="none", proxy_headers=False
    )
    return uvicorn.Server(config)


def _serve(root: str, port: int | None, home: str | None) -> None:
    with listen(port) as listener:
        index = Index(root)
        building = threading.Thread(target=index.build, daemon=True)
        building.start()
        index.has_read_experiments.wait(3)  # or a large one's first view would wait instead
        building.join(0.5)  # so that the first page of a small directory is complete
        threading.Thread(target=_show_progress, args=(index, building), daemon=True).start()
        url = f"http://{HOST}:{listener.getsockname()[1]}{home or '/'}"
        print(f"qita is showing {printable(root)} at {url} (Ctrl+C stops it)", flush=True)
        with suppress(KeyboardInterrupt), signals_caught(lambda: None):  # so that it cleans up
            make_server(index, home).run([listener])


def _show_progress(index: Index, building: threading.Thread) -> None:
    if not building.is_alive():
        return
    while building.is_alive():
        if (progress := index.progress) and progress[1]:
            end = "\r" if sys.stderr.isatty() else "\n"
            print("Indexing runs: {:,} of {:,}".format(*progress), end=end, file=sys.stderr)
        building.join(0.5)
    print(f"Indexed {len(index.rows):,} runs.".ljust(40), file=sys.stderr)
