"""Asking a language server about code.

Each query starts a server of its own. Its answer is then always about the files as they are now,
whatever changed them, and nothing is left to go stale or to lose in a resumed run.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import PurePosixPath
from typing import Any, Literal
from urllib.parse import quote, unquote, urlsplit

from qitos.kit.workspace.base import READS, Result, WorkspaceToolSet, method_tool, success
from qitos.kit.workspace.lsp_client import LspClient
from qitos.kit.workspace.text import read_text
from qitos.sdk import FileOps, ProcessOps, ToolError, shorten

Operation = Literal["definition", "references", "hover", "symbols", "diagnostics"]

_PYTHON_SERVERS = (("ty", "server"), ("pylsp",))
_LANGUAGES = {
    **{".py": "python", ".pyi": "python", ".rs": "rust", ".rb": "ruby", ".cs": "csharp"},
    **{".js": "javascript", ".jsx": "javascriptreact", ".h": "c", ".cc": "cpp", ".hpp": "cpp"},
    **{".ts": "typescript", ".tsx": "typescriptreact"},
}
_SEVERITIES = {1: "error", 2: "warning", 3: "information", 4: "hint"}
_KINDS = {5: "class", 6: "method", 7: "property", 8: "field", 12: "function", 13: "variable"}
_CAPABILITIES = {
    "textDocument": {
        "diagnostic": {},
        "publishDiagnostics": {},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
    }
}
_MOST_RESULTS = 100
_TIMEOUT_SECONDS = 60


class LspToolSet(WorkspaceToolSet):
    """``lsp_servers`` maps a file suffix to a server's command, such as ``{".go": ["gopls"]}``."""

    name = "lsp"

    def __init__(
        self,
        workspace_root: str | os.PathLike[str] = ".",
        lsp_servers: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        super().__init__(workspace_root)
        self.lsp_servers = {f".{k.lstrip('.')}": v for k, v in (lsp_servers or {}).items()}

    @method_tool(**READS)
    def lsp_query(
        self,
        operation: Operation,
        path: str,
        symbol: str | None = None,
        line: int | None = None,
        column: int | None = None,
        *,
        file_ops: FileOps,
        process_ops: ProcessOps,
    ) -> Result:
        """Find a name's definition, references or type, or a file's symbols or diagnostics.

        Args:
            symbol: The name to ask about. Without line, its first use in the file counts.
            line: Counted from 1.
            column: Counted from 1. Not needed with symbol.
        """
        query = _Query(file_ops, process_ops.directory, path)
        is_about_file = operation in ("symbols", "diagnostics")
        position = {} if is_about_file else query.position(symbol, line, column)
        command = self._server(posixpath.splitext(query.path)[1], process_ops)
        process = process_ops.start(command, merge_stderr=False)
        name = posixpath.basename(command[0])
        with closing(LspClient(process, name, _TIMEOUT_SECONDS)) as client:
            found = query.ask(client, operation, position)
        if operation == "hover":
            return success(content=_hover_text(found))
        return success(
            **{"locations" if position else operation: found[:_MOST_RESULTS]},
            count=len(found),
            truncated=len(found) > _MOST_RESULTS,
        )

    def _server(self, suffix: str, process_ops: ProcessOps) -> Sequence[str]:
        if suffix in self.lsp_servers:
            return self.lsp_servers[suffix]
        if _LANGUAGES.get(suffix) != "python":
            raise ToolError(f'No language server is set for "{suffix}" files. Use grep_files.')
        for command in _PYTHON_SERVERS:
            if process_ops.which(command[0]):
                return command
        raise ToolError("No Python language server (ty or pylsp) is installed. Use grep_files.")


class _Query:
    """Converts between our places and the protocol's, which count UTF-16 units from 0."""

    def __init__(self, file_ops: FileOps, root: str, path: str) -> None:
        self.path = file_ops.relative(path)
        self._file_ops = file_ops
        self._root = root
        self._uri = f"file://{quote(posixpath.join(root, self.path))}"
        self._text = read_text(file_ops, path)
        self._lines = {self.path: _split(self._text)}

    def position(self, symbol: str | None, line: int | None, column: int | None) -> dict[str, int]:
        lines = self._lines[self.path]
        if line is not None and not 1 <= line <= len(lines):
            raise ToolError(f'"{self.path}" has no line {line}.')
        if symbol and not (line and column):
            line, column = self._find(symbol, line)
        if line is None or column is None or column < 1:
            raise ToolError("Say what to ask about: give symbol, or both line and column.")
        before = lines[line - 1][: column - 1]
        return {"line": line - 1, "character": len(before.encode("utf-16-le")) // 2}

    def ask(self, client: LspClient, operation: Operation, position: dict[str, int]) -> Any:
        abilities = self._open(client)
        document = {"textDocument": {"uri": self._uri}}
        if operation == "symbols":
            return list(_symbols(client.request("textDocument/documentSymbol", document) or []))
        if operation == "diagnostics":
            if abilities.get("diagnosticProvider") in (None, False):
                items = client.pushed_diagnostics(self._uri)
            else:
                items = client.request("textDocument/diagnostic", document)["items"]
            return sorted(map(self._diagnostic, items), key=_in_order)
        params = {**document, "position": position, "context": {"includeDeclaration": True}}
        found = client.request(f"textDocument/{operation}", params) or []
        if operation == "hover":
            return found
        return sorted(
            map(self._location, found if isinstance(found, list) else [found]), key=_in_order
        )

    def _find(self, symbol: str, line: int | None) -> tuple[int, int]:
        """Prefers a use in code to one in a comment or string. ``a.b`` means its ``b``."""
        word = re.compile(rf"(?<!\w){re.escape(symbol)}(?!\w)")
        uses = [
            (_is_prose(text[: match.start()]), number, match.start() + symbol.rfind(".") + 2)
            for number, text in enumerate(self._lines[self.path], 1)
            if line in (None, number) and (match := word.search(text))
        ]
        if not uses:
            raise ToolError(f'"{symbol}" is not {f"on line {line} of" if line else "in"} the file.')
        return min(uses)[1:]

    def _open(self, client: LspClient) -> Any:
        root = f"file://{quote(self._root)}"
        folders = [{"uri": root, "name": "workspace"}]
        hello = {"rootUri": root, "workspaceFolders": folders, "capabilities": _CAPABILITIES}
        abilities = client.request("initialize", {"processId": None, **hello})["capabilities"]
        client.notify("initialized", {})
        suffix = posixpath.splitext(self.path)[1]
        document = {"uri": self._uri, "languageId": _LANGUAGES.get(suffix, suffix[1:])}
        client.notify(
            "textDocument/didOpen", {"textDocument": {**document, "version": 1, "text": self._text}}
        )
        return abilities

    def _location(self, found: dict[str, Any]) -> Result:
        target = PurePosixPath(unquote(urlsplit(found.get("uri") or found["targetUri"]).path))
        start = (found.get("range") or found["targetSelectionRange"])["start"]
        try:
            path = self._file_ops.relative(str(target.relative_to(self._root)))
        except (ValueError, ToolError):  # a library: its full path must not reach the prompt
            return {
                "path": "/".join(target.parts[-2:]),
                "line": start["line"] + 1,
                "external": True,
            }
        return self._place(path, start)

    def _diagnostic(self, item: dict[str, Any]) -> Result:
        return {
            **self._place(self.path, item["range"]["start"]),
            "severity": _SEVERITIES.get(item.get("severity", 1)),
            "message": shorten(item["message"].replace(f"{self._root}/", ""), 400),
        }

    def _place(self, path: str, start: dict[str, int]) -> Result:
        if path not in self._lines:
            self._lines[path] = _split(read_text(self._file_ops, path))
        text = "".join(self._lines[path][start["line"] : start["line"] + 1])
        before = text.encode("utf-16-le")[: 2 * start["character"]].decode("utf-16-le", "ignore")
        place = {"path": path, "line": start["line"] + 1, "column": len(before) + 1}
        return {**place, "text": shorten(text.strip(), 160)}


def _split(text: str) -> list[str]:
    return re.split(r"\r\n|\r|\n", text)


def _is_prose(before: str) -> bool:
    return "#" in before or "//" in before or before.count('"') % 2 + before.count("'") % 2 > 0


def _in_order(place: Result) -> tuple[str, int, int]:
    return place["path"], place["line"], place.get("column", 0)


def _symbols(found: list[dict[str, Any]], prefix: str = "") -> Iterator[Result]:
    for symbol in found:
        span = symbol.get("selectionRange") or symbol["location"]["range"]
        name, kind = prefix + symbol["name"], _KINDS.get(symbol["kind"], "other")
        yield {"name": name, "kind": kind, "line": span["start"]["line"] + 1}
        yield from _symbols(symbol.get("children") or [], f"{name}.")


def _hover_text(found: Any) -> str:
    if isinstance(found, dict):
        return _hover_text(found.get("contents") or found.get("value", ""))
    return found if isinstance(found, str) else "\n".join(map(_hover_text, found))
