"""One JSON request a line in, one reply a line out, until the input ends."""

from __future__ import annotations

import json
import os
import select
import shutil
import signal
import sys
import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NoReturn

from . import DesktopError, RefusedError
from .session import Session

if TYPE_CHECKING:
    from .desktop import Desktop

_ENDING = (signal.SIGTERM, signal.SIGHUP)


def main() -> None:
    cleanup = ExitStack()

    def end(*_: object) -> NoReturn:
        """Also the signal handler, since an exception raised there could cut the cleanup short."""
        for number in _ENDING:
            signal.signal(number, signal.SIG_IGN)
        try:
            cleanup.close()
        finally:
            os._exit(0)

    for number in _ENDING:
        signal.signal(number, end)
    threading.Thread(target=_end_with_input, daemon=True).start()
    try:
        _serve(json.loads(sys.argv[1]), cleanup)
    except (DesktopError, ImportError, OSError) as error:
        print(error, flush=True)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        end()


def _end_with_input() -> None:
    """Even in the middle of a long request."""
    poller = select.poll()
    poller.register(sys.stdin, select.POLLHUP)
    poller.poll()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _import_desktop() -> type[Desktop]:
    """Pillow and jeepney take about as long to load as the X server does to start."""
    from .desktop import Desktop

    return Desktop


def _serve(settings: dict[str, Any], cleanup: ExitStack) -> None:
    if shutil.which("xdotool") is None:
        raise DesktopError("xdotool is missing.")
    session, display = Session(), settings["display"]
    cleanup.callback(session.close)
    if display:
        variables = {"DISPLAY": display}
    else:
        variables = session.start_private(settings["screen_size"], meanwhile=_import_desktop)
    os.environ.update(variables)
    print("variables", json.dumps(variables), flush=True)
    for command in settings["apps"]:
        session.launch(command)
    desktop = _import_desktop()(settings["max_screenshot_size"], settings["accessibility"])
    if display:
        cleanup.callback(desktop.actions.keymap.release)
    print("ready", flush=True)
    while (line := sys.stdin.readline()).strip():
        request = json.loads(line)
        session.check()
        print("reply", request["id"], json.dumps(_answer(desktop, request)), flush=True)


def _answer(desktop: Desktop, request: dict[str, Any]) -> dict[str, Any]:
    if "action" not in request:
        return desktop.look(request["settle"])
    try:
        desktop.actions.perform(request["action"])
    except RefusedError as error:
        return {"refused": str(error)}
    return {}
