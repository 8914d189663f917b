"""The files under review."""

from __future__ import annotations

import ast
import posixpath
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from qitos.kit.workspace.ignore import Visibility
from qitos.kit.workspace.text import BinaryFileError, read_text
from qitos.sdk import FileInfo, FileOps, ToolError, check_cancelled

MAX_FILE_BYTES = 2_000_000
MAX_LOCK_FILE_BYTES = 16_000_000
MAX_CODE_LINE = 1000  # longer lines are minified or data, and only searched for secrets

_OTHERS_FOLDERS = {"node_modules", "site-packages", "__pycache__", ".venv", ".tox", ".qitos"}
_SUFFIXES = {
    "python": "py pyw",
    "javascript": "js jsx mjs cjs ts tsx vue svelte",
    "java": "java kt scala",
    "go": "go",
    "php": "php",
    "ruby": "rb",
    "rust": "rs",
    "csharp": "cs",
    "c": "c h cc cpp hpp",
    "shell": "sh bash zsh",
    "html": "html htm jinja jinja2 j2",
    "yaml": "yml yaml",
    "json": "json",
    "xml": "xml",
    "ini": "ini cfg conf cnf toml properties npmrc pypirc sshd_config credentials",
    "env": "env envrc",
    "dockerfile": "dockerfile containerfile",
    "terraform": "tf tfvars",
    "prose": "md rst txt",
}
_LANGUAGES = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_STRING = r""""(?>[^"\\\n]|\\.){0,1000}+"|'(?>[^'\\\n]|\\.){0,1000}+'"""
_SLASHES = r"(?<![:\\])//.*|(?<![\w/*])/\*(?s:.*?)(?:\*/|\Z)"
_HASH = r"(?<!\S)#(?!\{).*"
_COMMENTS = {
    **dict.fromkeys(("javascript", "java", "go", "rust", "csharp", "c"), _SLASHES),
    **dict.fromkeys(("php", "terraform"), f"{_SLASHES}|{_HASH}"),
    **dict.fromkeys(("html", "xml"), r"<!--(?s:.*?)(?:-->|\Z)"),
    "python": rf'''"""(?s:.*?)(?:"""|\Z)|{_HASH}''',
    "ini": rf"{_HASH}|(?m:^;.*)",
}
_TEST_PATH = re.compile(
    r"(^|/)(tests?|__tests__|spec|fixtures|testdata|examples?)/|(^|/)test_|[._](test|spec)\.\w+$"
)


def is_test_path(path: str) -> bool:
    return _TEST_PATH.search(path) is not None


def _is_lock_file(path: str) -> bool:
    return path.endswith((".lock", "-lock.json", "-lock.yaml", "go.sum"))


@dataclass
class Source:
    """``problem`` says why a scan could not do the file justice."""

    path: str
    text: str
    problem: str | None = None

    @cached_property
    def language(self) -> str:
        words = posixpath.basename(self.path).lower().lstrip(".").split(".")
        by_start = words[0] if words[0] in ("env", "dockerfile", "containerfile") else ""
        return _LANGUAGES.get(words[-1]) or _LANGUAGES.get(by_start, "")

    @property
    def is_lock_file(self) -> bool:
        return _is_lock_file(self.path)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def code_lines(self) -> list[tuple[int, str]]:
        """Numbered lines without their comments."""
        pattern = f"(?P<comment>{_COMMENTS.get(self.language, _HASH)})|{_STRING}"
        code = re.sub(
            pattern, lambda m: "\n" * m[0].count("\n") if m["comment"] else m[0], self.text
        )
        numbered = enumerate(code.split("\n"), 1)
        return [
            (n, line)
            for n, line in numbered
            if len(line.strip()) > 0 and len(line) <= MAX_CODE_LINE
        ]

    @cached_property
    def python_tree(self) -> ast.Module | None:
        if self.language != "python":
            return None
        # The audited code's own bad escapes are not our user's concern.
        warnings.filterwarnings("ignore", module="<unknown>")
        try:
            return ast.parse(self.text)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            where = f" at line {error.lineno}" if isinstance(error, SyntaxError) else ""
            self.problem = f"cannot be parsed{where}, so only searched by pattern"
            return None


class Repository:
    """Ignored folders are left out. Ignored files are read: ``.env`` is where secrets are.

    ``gaps`` lists what could not be read, so that silence is not mistaken for safety.
    """

    def __init__(self, file_ops: FileOps) -> None:
        self._file_ops = file_ops
        self.gaps: list[str] = []

    def __iter__(self) -> Iterator[Source]:
        return self.sources(lambda path: not _is_lock_file(path))

    def files(self) -> Iterator[FileInfo]:
        visibility = Visibility(self._file_ops, ".", include_hidden=True)
        pending = self._file_ops.list_directory(".")[::-1]
        while pending:
            check_cancelled()
            entry = pending.pop()
            if entry.kind == "file":
                yield entry
            elif entry.kind == "dir" and visibility.shows(entry.path, is_folder=True):
                pending += self._children(entry.path)[::-1]

    def sources(self, wanted: Callable[[str], bool]) -> Iterator[Source]:
        for path in filter(wanted, (entry.path for entry in self.files())):
            limit = MAX_LOCK_FILE_BYTES if _is_lock_file(path) else MAX_FILE_BYTES
            try:
                text = read_text(self._file_ops, path, limit)
            except BinaryFileError:
                continue
            except ToolError as error:
                self.gaps.append(str(error))
                continue
            yield (source := Source(path, re.sub(r"\r\n?", "\n", text)))
            if source.problem:
                self.gaps.append(f"{path}: {source.problem}")

    def _children(self, folder: str) -> list[FileInfo]:
        if posixpath.basename(folder) in _OTHERS_FOLDERS:
            return []
        try:
            return self._file_ops.list_directory(folder)
        except ToolError as error:
            self.gaps.append(str(error))
            return []
