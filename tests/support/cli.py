"""The real command, in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

QITOS = [sys.executable, "-m", "qitos"]


def qitos(*arguments, env=None, stdin=""):
    command = [*QITOS, *map(str, arguments)]
    environment = {**os.environ, **(env or {})}
    return subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True)


def write_config(path="agent.json", **keys):
    Path(path).write_text(json.dumps(keys))
    return path


def scripted(*replies):
    return {"use": "scripted", "replies": list(replies)}
