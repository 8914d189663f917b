"""One JSON request a line in, one reply a line out, until the input ends."""

from __future__ import annotations

import importlib
import json
import os
import select
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import DesktopError, RefusedError
from .session import Session


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    threading.Thread(target=_end_with_input, daemon=True).start()
    session = Session()
    try:
        _serve(session, json.loads(sys.argv[1]))
    except (DesktopError, ImportError, OSError) as error:
        print(error, flush=True)
    finally:
        session.close()


def _end_with_input() -> None:
    """Even in the middle of a long request."""
    poller = select.poll()
    poller.register(sys.stdin, select.POLLHUP)
    poller.poll()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _serve(session: Session, settings: dict[str, Any]) -> None:
    if shutil.which("xdotool") is None:
        raise DesktopError("xdotool is missing.")
    with ThreadPoolExecutor(1) as pool:  # Pillow and jeepney load while the servers start
        loading = pool.submit(importlib.import_module, ".accessibility", __package__)
        if settings["display"] is None:
            variables = session.start_private(*settings["screen_size"])
        else:
            variables = {"DISPLAY": settings["display"]}
            os.environ.update(variables)
        loading.result()
    from .accessibility import Accessibility
    from .actions import Actions, visible_windows
    from .screen import Screen

    screen = Screen(settings["max_screenshot_size"])
    actions, accessibility = Actions(screen), Accessibility(screen)
    for command in settings["apps"]:
        session.launch(command, visible_windows)
    print("ready", json.dumps(variables), flush=True)
    while (line := sys.stdin.readline()).strip():
        request, reply = json.loads(line), dict[str, Any]()
        session.check()
        try:
            if "action" in request:
                actions.perform(request["action"])
            else:
                reply["screenshot"] = screen.capture(request["settle"])
                reply |= {"size": screen.size, "controls": accessibility.controls()}
        except RefusedError as error:
            reply = {"refused": str(error)}
        print("reply", request["id"], json.dumps(reply), flush=True)
    actions.keymap.release()
