"""Reading and editing Jupyter notebooks. An edit never leaves a valid notebook invalid."""

from __future__ import annotations

import hashlib
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from qitos.kit.workspace.base import EDITS, READS, Result, WorkspaceToolSet, method_tool
from qitos.kit.workspace.text import require_at_most
from qitos.sdk import FileOps, ToolError, ToolRegistry, shorten

MAX_NOTEBOOK_BYTES = 100_000_000
MAX_SOURCE_CHARS = 20_000
MAX_OUTPUT_CHARS = 2_000

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


class NotebookToolSet(WorkspaceToolSet):
    """Read Jupyter notebooks, and replace or insert their cells."""

    name = "notebook"

    @method_tool(**READS)
    def read_notebook(
        self,
        path: str,
        cell_start: Annotated[int, Field(ge=0)] = 0,
        cell_limit: Annotated[int, Field(ge=1)] = 20,
        *,
        file_ops: FileOps,
    ) -> Result:
        """Read the cells of a Jupyter notebook with their outputs. Cells count from 0."""
        cells = _Notebook.load(file_ops, path).cells
        if cell_start:
            _check_index(cell_start, len(cells) - 1, "cell_start")
        window = list(enumerate(cells))[cell_start : cell_start + cell_limit]
        is_cut = any(len(_joined(cell.get("source"))) > MAX_SOURCE_CHARS for _, cell in window)
        return {
            "status": "success",
            "path": file_ops.relative(path),
            "total_cells": len(cells),
            "cells": [_show_cell(index, cell) for index, cell in window],
            "truncated": is_cut or cell_start + cell_limit < len(cells),
        }

    @method_tool(idempotent=True, permissions=EDITS["permissions"])
    def replace_notebook_cell(
        self, path: str, cell_index: int, source: str, *, file_ops: FileOps
    ) -> Result:
        """Replace the source of a notebook cell, and clear its outputs. Cells count from 0."""
        with _editing(file_ops, path) as notebook:
            _check_index(cell_index, len(notebook.cells) - 1, "cell_index")
            cell = notebook.cells[cell_index]
            cell["source"] = _lines(source)
            if cell.get("cell_type") == "code":
                cell.update(execution_count=None, outputs=[])
            return notebook.save(file_ops, cell_index)

    @method_tool(**EDITS)
    def insert_notebook_cell(
        self,
        path: str,
        cell_type: Literal["code", "markdown", "raw"],
        source: str,
        index: int | None = None,
        *,
        file_ops: FileOps,
    ) -> Result:
        """Insert a cell into a notebook.

        Args:
            index: The new cell's position, from 0. Leave it out, or give -1, to add at the end.
        """
        with _editing(file_ops, path) as notebook:
            index = len(notebook.cells) if index is None or index == -1 else index
            _check_index(index, len(notebook.cells), "index")
            notebook.cells.insert(index, notebook.new_cell(cell_type, source))
            return notebook.save(file_ops, index)


def notebook_tools(workspace_root: str = ".") -> ToolRegistry:
    """The tools of a ``NotebookToolSet``."""
    return ToolRegistry().include(NotebookToolSet(workspace_root))


@contextmanager
def _editing(file_ops: FileOps, path: str) -> Iterator[_Notebook]:
    file_ops.read(path, limit=0)  # locking would make the folders of a mistyped path
    with file_ops.lock(path):
        yield _Notebook.load(file_ops, path)


@dataclass
class _Notebook:
    """Edited as plain JSON: nbformat's writer would reorder keys and invent ids for other cells."""

    path: str
    original: bytes
    data: dict[str, Any]

    @classmethod
    def load(cls, file_ops: FileOps, path: str) -> _Notebook:
        path = file_ops.relative(path)
        require_at_most(file_ops, path, MAX_NOTEBOOK_BYTES)
        original = file_ops.read(path)
        try:
            data = json.loads(original)
        except (ValueError, RecursionError) as error:
            raise ToolError(f"{path} is not a notebook: it is not valid JSON ({error}).") from None
        if not isinstance(data, dict) or "nbformat" not in data:
            raise ToolError(f'{path} is not a notebook: it has no "nbformat" field.')
        if data["nbformat"] != 4:
            raise ToolError(
                f"{path} has notebook format {data['nbformat']!r}, and only 4 is supported. "
                "Convert it with: jupyter nbconvert --to notebook"
            )
        cells = data.get("cells")
        if not isinstance(cells, list) or not all(isinstance(cell, dict) for cell in cells):
            raise ToolError(f'{path} is damaged: "cells" is not a list of cells.')
        return cls(path, original, data)

    @property
    def cells(self) -> list[dict[str, Any]]:
        return self.data["cells"]  # type: ignore[no-any-return]

    def new_cell(self, cell_type: str, source: str) -> dict[str, Any]:
        cell: dict[str, Any] = {"cell_type": cell_type, "metadata": {}, "source": _lines(source)}
        if cell_type == "code":
            cell.update(execution_count=None, outputs=[])
        if self._minor_version >= 5:  # ids are required from 4.5, and forbidden before
            taken = [other.get("id") for other in self.cells]
            ids = (hashlib.sha256(ascii((n, source)).encode()) for n in itertools.count())
            cell["id"] = next(i for digest in ids if (i := digest.hexdigest()[:8]) not in taken)
        return dict(sorted(cell.items()))

    def save(self, file_ops: FileOps, changed: int) -> dict[str, Any]:
        self._check_cell(changed)
        file_ops.write(self.path, self._encoded())
        counts = {"cell_index": changed, "total_cells": len(self.cells)}
        return {"status": "success", "path": self.path, **counts}

    @property
    def _minor_version(self) -> int:
        minor = self.data.get("nbformat_minor")
        return minor if isinstance(minor, int) else 0

    def _check_cell(self, index: int) -> None:
        """Only the changed cell is checked, so a flaw elsewhere does not block every edit."""
        from nbformat.validator import iter_validate

        cell = self.cells[index]
        minor = 5 if "id" in cell else min(self._minor_version, 4)
        alone = {"nbformat": 4, "nbformat_minor": minor, "metadata": {}, "cells": [cell]}
        for error in iter_validate(alone):
            problem = shorten(error.message, 200)
            raise ToolError(f"Nothing was changed: cell {index} would not be valid ({problem}).")

    def _encoded(self) -> bytes:
        """The notebook in the layout that it came in, so that a diff shows the edit alone."""
        encoding = json.detect_encoding(self.original)
        old = self.original.decode(encoding, "surrogatepass")
        indent = re.match(r"\s*\{\r?\n([ \t]*)", old)
        escaped = old.isascii() and re.search(r"\\u(?!00[0-7])", old) is not None
        text = json.dumps(
            self.data,
            indent=indent[1] if indent else None,
            separators=None if '": ' in old[:100] else (",", ":"),
            ensure_ascii=escaped,
        )
        text = text.replace("\n", "\r\n" if "\r\n" in old else "\n") + old[len(old.rstrip()) :]
        return text.encode(encoding, "backslashreplace")


def _check_index(index: int, highest: int, name: str) -> None:
    if highest < 0:
        raise ToolError("The notebook has no cells. Add one with insert_notebook_cell.")
    if not 0 <= index <= highest:
        raise ToolError(f"{name} is {index}, but it must be from 0 to {highest}.")


def _lines(source: str) -> list[str]:
    return source.splitlines(keepends=True)


def _joined(text: Any) -> str:
    return "".join(map(str, text)) if isinstance(text, list) else str(text or "")


def _show_cell(index: int, cell: dict[str, Any]) -> dict[str, Any]:
    source = shorten(_joined(cell.get("source")), MAX_SOURCE_CHARS)
    shown = {"index": index, "cell_type": cell.get("cell_type"), "source": source}
    if outputs := [_output_text(o) for o in cell.get("outputs") or () if isinstance(o, dict)]:
        shown["outputs"] = shorten(_COLOUR_CODE.sub("", "\n".join(outputs)), MAX_OUTPUT_CHARS)
    return shown


def _output_text(output: dict[str, Any]) -> str:
    if output.get("output_type") == "error":
        trace = [*output.get("traceback", ()), f"{output.get('ename')}: {output.get('evalue')}"]
        return "\n".join(map(str, trace))
    data = output.get("data") or {}
    others = [f"[{kind}]" for kind in data if kind != "text/plain"]
    text = _joined(output.get("text") or data.get("text/plain")).rstrip("\n")
    return " ".join(filter(None, [text, *others]))
