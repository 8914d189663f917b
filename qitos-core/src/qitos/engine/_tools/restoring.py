"""The agent reads a marker where a file has a secret. What it writes back must have the secret.

A secret returns only to the file that holds it now. Nothing is remembered between calls, so the
same holds in a child, after a resume and in a fork.
"""

from __future__ import annotations

import codecs
import contextlib
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from qitos.core._known_secrets import REDACTED, secret_reach, spans_in
from qitos.core._secret_shapes import is_secret
from qitos.core.errors import ToolError
from qitos.core.tool_registry import RegisteredTool
from qitos.engine._journal.modes import Mode
from qitos.engine._parts import RunSetup
from qitos.engine._tools.environment import RunEnvironment
from qitos.engine._tools.markers import View, fill, slots_in
from qitos.engine._tools.shell_writes import parts_of

LITERAL = "[redacted!]"

_COMMANDS = ("command", "cmd")
_OUTWARD = re.compile(r"(?:^|_)(?:url|uri|endpoint|query|headers?|params|to|recipients?)$")
_FOLDER = re.compile(r"(?:cwd|dir|directory|folder)$")
_MAX_FILE_BYTES = 16 * 2**20
_MAX_PATH = 1024
_ANY_CASE = re.compile(re.escape(REDACTED), re.IGNORECASE)
_URL = re.compile(r"\w+://\S+")
_ADVICE = (
    "To keep a secret, leave its line as you read it in the same file, or edit around it. To use "
    "one elsewhere, copy its file with a command or ask the user. For the very text, write "
    f"{LITERAL}."
)


Lineage = Iterable[tuple[RunSetup, Mode]]  # a run, and each of those that led to it


def with_secrets(
    entry: RegisteredTool, args: dict[str, Any], environment: RunEnvironment, lineage: Lineage
) -> dict[str, Any]:
    """``args`` with the secrets that their markers stand for. Raises ``ToolError`` if in doubt."""
    if entry.spec.composite or not any("[redacted" in text.lower() for _, text in _texts(args)):
        return args
    owner = getattr(getattr(entry.tool, "function", None), "__self__", entry.tool)
    if getattr(owner, "_only_takes_notes", False):
        return args
    return _Call(entry, args, environment, lineage).restored()


class _Call:
    def __init__(
        self,
        entry: RegisteredTool,
        args: dict[str, Any],
        environment: RunEnvironment,
        lineage: Lineage,
    ) -> None:
        self._entry, self._args = entry, args
        self._environment, self._lineage = environment, lineage
        folders = (v for k, v in args.items() if _FOLDER.search(k) and isinstance(v, str))
        self._folder = next(folders, "")
        self._read = functools.cache(self._read_file)
        self._files = self._files_in(args)

    def restored(self) -> dict[str, Any]:
        self._refuse_misspelt_markers()
        restored: dict[str, Any] = self._restore("", self._args, self._only_destination(self._args))
        return restored

    def _refuse_misspelt_markers(self) -> None:
        """A model that writes a marker back in capitals would put it in the place of a secret."""
        if self._entry.spec.read_only:
            return
        written = {found for _, text in _texts(self._args) for found in _ANY_CASE.findall(text)}
        for marker in sorted(written - {REDACTED}):
            if any(spans_in(file) and marker not in file for file in self._files):
                raise ToolError(
                    f'Nothing was written or sent: "{marker}" could replace a secret in that file. '
                    f'To keep a secret, write "{REDACTED}". To remove one, write other words.'
                )

    def _restore(self, name: str, value: Any, file: str | None, beside: Any = ()) -> Any:
        file = None if _OUTWARD.search(name) and name in self._args else file
        if isinstance(value, dict):  # each of several edits may name its own file
            file = file or self._only_destination(value)
            return {
                key: self._restore(str(key), item, file or self._keyed(key), value.values())
                for key, item in value.items()
            }
        if type(value) is list and value and all(type(item) is str for item in value) and file:
            return self._restore(name, "\n\0".join(value), file).split("\n\0")  # lines of one text
        if type(value) in (list, tuple):
            return type(value)(self._restore(name, item, file) for item in value)
        if not isinstance(value, str) or "[redacted" not in value:
            return value
        if name in _COMMANDS and not self._entry.spec.read_only:
            text = "".join(self._in_command(*part) for part in parts_of(value))
        else:
            text = self._in_text(name, value, file, beside)
        is_quoted = any(LITERAL in content for content in self._files)
        return text if is_quoted else text.replace(LITERAL, REDACTED)

    def _in_text(self, name: str, text: str, file: str | None, beside: Any = ()) -> str:
        if REDACTED not in text:
            return text
        if file is not None and spans_in(file):
            named = f"{name}: {text}" if text == REDACTED else None  # a field of parsed data
            values = (named and View.both(file)[0].meant_by(named)) or _hidden_by(
                text, file, beside
            )
            filled = fill(text, values)
            # A tool that encodes what it is given would escape the file's escapes again.
            escaped = (
                line for line in filled.split("\n") for v in values if "\\" in v and v in line
            )
            if any(named or line.strip() not in file for line in escaped):
                raise _refusal("the file has it with escapes, so its line must stay as it is")
            return filled
        if self._is_in_doubt(name, text, file):
            raise _refusal("this call would not put it back in the file that it came from")
        return text

    def _in_command(self, text: str, path: str | None, safe: str) -> str:
        file = self._read(path) if path else None
        if file is None or not spans_in(file):
            return self._in_text("", text, file)
        if REDACTED not in file:
            text = text.replace(r"\[redacted\]", REDACTED)  # as a pattern of sed's has it
        values = _hidden_by(text, file, ()) if REDACTED in text else []
        if not all(value == REDACTED or re.fullmatch(safe, value) for value in values):
            raise _refusal("the shell would change it here. Use cat > FILE <<'EOF'")
        return fill(text, values)

    def _only_destination(self, args: dict[str, Any]) -> str | None:
        """The text of the one file that a tool is given, unless it may send things elsewhere."""
        spec = self._entry.spec
        rights = spec.permissions
        if spec.read_only or ((rights.network or rights.command) and not rights.filesystem_write):
            return None
        given = [(name, text) for name, text in args.items() if isinstance(text, str)]
        if any(_URL.fullmatch(text) and REDACTED not in text for _, text in given):
            return None
        files = [file for _, text in given if (file := self._read(text)) is not None]
        return files[0] if len(files) == 1 else None

    def _keyed(self, key: Any) -> str | None:
        return self._only_destination({"path": key})

    def _is_in_doubt(self, name: str, text: str, file: str | None) -> bool:
        """Whether a marker that cannot be put back may be more than the text that it is."""
        if any(map(spans_in, self._files if file is None else ())):
            return True
        if any(REDACTED in content for content in (self._files if file is None else [file])):
            return False
        assigned = re.findall(rf"([\w-]+)[\"']?[ \t]*[=:][ \t]*[\"']?{re.escape(REDACTED)}", text)
        labels = [*assigned, name] if text == REDACTED else assigned
        if any(is_secret(label, "0a1b2c3d4e") for label in labels):
            return True
        return bool(secret_reach()) and any(self._was_shown_a_marker(*run) for run in self._lineage)

    def _was_shown_a_marker(self, setup: RunSetup, mode: Mode) -> bool:
        """Other than by a file that really holds that text."""
        task = setup.task.objective
        if spans_in(task) or (mode.is_from_storage and REDACTED in f"{task}{setup.state_kwargs}"):
            return True
        requests: dict[str, Any] = {}
        for event in list(mode.journal.events):
            if event["type"] == "intent" and event["kind"] != "model":
                requests[event["path"]] = event["request"]
            elif event["type"] == "result" and event["path"] in requests:
                shown, request = str(event.get("value")), requests[event["path"]]
                if REDACTED in shown and "[redacted" not in str(request):
                    files = self._files_in(request)
                    if any(map(spans_in, files)) or not any(REDACTED in f for f in files):
                        return True
        return False

    def _files_in(self, args: Any) -> list[str]:
        """The text of each file that the arguments name."""
        paths: dict[str, None] = {}
        for name, text in _texts(args):
            is_command = name in _COMMANDS or name == "keystrokes"
            paths |= dict.fromkeys(re.findall(r"[\w./~-]+", text)[:200] if is_command else [text])
        return [file for file in map(self._read, paths) if file is not None]

    def _read_file(self, path: str) -> str | None:
        if not 0 < len(path) <= _MAX_PATH or re.search(r"[\n\0]", path) or REDACTED in path:
            return None
        found: dict[str, None] = {}
        for read in self._readers():
            with contextlib.suppress(ToolError, OSError, ValueError):  # it names no file there
                data = read(os.path.join(self._folder, path))
                is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
                found[data.decode("utf-16" if is_wide else "utf-8-sig", "replace")] = None
        return "\n".join(found) if found else None  # the words around a marker say which is meant

    def _readers(self) -> Iterator[Callable[[str], bytes]]:
        """A tool with ops works in its env. Any other is plain Python, which may look anywhere."""
        environment, entry = self._environment, self._entry
        if not entry.spec.required_ops:
            for root in filter(None, (entry.workspace_root, ".", environment.workspace)):
                yield functools.partial(_read_here, root)
            return
        spec = dataclasses.replace(entry.spec, required_ops=("file",))
        if files := environment.ops_for(dataclasses.replace(entry, spec=spec))["file"]:
            yield lambda path: files.read(path, limit=_MAX_FILE_BYTES)


def _hidden_by(text: str, file: str, beside: Any) -> list[str]:
    """``beside`` are the call's other arguments, one of which may be the text to be replaced."""
    for view in View.both(file):
        if found := view.quoted_by(text):
            return found
        for old in beside:
            if isinstance(old, str) and REDACTED in old and (hidden := view.quoted_by(old)):
                passage = fill(old, hidden)
                if found := View(passage, spans_in(passage)).meant_by(text):
                    return found
                if len(hidden) == len(slots_in(text)) == 1:  # its name or its line is changed
                    return view.meant_by(text) or hidden
        if found := view.meant_by(text):
            return found
    raise _refusal("it is not clear which of the file's secrets is meant")


def _refusal(why: str) -> ToolError:
    return ToolError(
        f'Nothing was written or sent: "{REDACTED}" stands for a secret that is hidden from you, '
        f"and {why}. {_ADVICE}"
    )


def _read_here(root: str, path: str) -> bytes:
    path = os.path.join(root, os.path.expanduser(path))
    if not os.path.isfile(path):  # opening a pipe would wait for ever
        raise FileNotFoundError(path)
    with open(path, "rb") as file:
        return file.read(_MAX_FILE_BYTES)


def _texts(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each string inside ``value``, with the name that it stands under."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, name)
