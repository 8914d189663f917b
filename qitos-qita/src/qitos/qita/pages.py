"""Fills the one HTML shell with a view's data, which the scripts in ``static/`` render."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from pathlib import Path
from typing import Any

from qitos.qita.reading import Json
from qitos.sdk import to_data

STATIC = Path(__file__).with_name("static")

_LOCKED = "default-src 'none'; base-uri 'none'; form-action 'none'"
SERVED_POLICY = (
    f"{_LOCKED}; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "frame-ancestors 'none'"
)

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)
_LINKED_FILES = re.compile(r"<!-- files -->.*<!-- /files -->", re.DOTALL)


def to_json(data: Any) -> str:
    """JSON that is also safe inside a ``<script>`` element."""
    try:
        text = json.dumps(data, allow_nan=False, separators=(",", ":"))
    except ValueError:  # a number too large for a float
        text = json.dumps(to_data(data), separators=(",", ":"))
    return text.replace("<", "\\u003c")


def served_page(data: Json) -> str:
    return _with_data(_read("index.html"), data)


def offline_page(data: Json) -> str:
    """The same page with its script and style inside, and allowed to load nothing."""
    script, style = _bundle("main.js", set()), _read("qita.css")
    policy = f"{_LOCKED}; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:"
    inline = (
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f'<style>{style}</style>\n<script type="module">{script}</script>'
    )
    return _with_data(_LINKED_FILES.sub(lambda _: inline, _read("index.html")), data)


def _with_data(shell: str, data: Json) -> str:
    return shell.replace('{"view": null}', to_json(data))


def _read(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _bundle(name: str, done: set[str]) -> str:
    """A module after those that it imports. No two of them may declare the same name."""
    if name in done:
        return ""
    done.add(name)
    source = _read(name)
    return "".join(_bundle(n, done) for n in _IMPORT.findall(source)) + _IMPORT.sub("", source)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
