"""A diff as text. Whatever comes from a trace is printed inert."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from qitos.qita.reading import Json, without_escapes
from qitos.sdk import as_text, printable, shorten

_CELL_CHARS, _DIFF_LINES = 600, 12
_LINE_STYLES = {"-": "red", "+": "green"}


def print_diff(diff: Json) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 160
    for part in _parts(diff):
        console.print(part)


def _parts(diff: Json) -> Iterator[RenderableType]:
    yield Text(printable(f"A  {diff['a']['run_id']}\nB  {diff['b']['run_id']}"), "bold")
    table = _table("Summary")
    for key, sides in diff["summary"].items():
        if sides["a"] is not None or sides["b"] is not None:
            style = "dim" if sides["a"] == sides["b"] else None
            table.add_row(Text(key), _cell(sides["a"]), _cell(sides["b"]), style=style)
    yield from ("", table)
    tools = diff["tools"]
    only = {side: ", ".join(tools[f"only_{side}"]) for side in "ab" if tools[f"only_{side}"]}
    changed = [{"key": "(only here)", **only}] * bool(only) + tools["changed"]
    changed += [{"key": "(order)", "b": "different"}] if tools["reordered"] else []
    yield from _differences("Config", diff["config"])
    yield from _differences("Tools", changed)
    yield from _differences("Prompt", diff["prompt"])
    yield from ("", _parting(diff["divergence"]))


def _table(title: str) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 2))
    for heading in (title, "A", "B"):
        table.add_column(heading, overflow="fold")
    return table


def _cell(value: Any) -> Text:
    if isinstance(value, float):
        value = float(f"{value:.6g}")
    text = "-" if value is None else as_text(_uncoloured(value))
    return Text(printable(shorten(text, _CELL_CHARS)))


def _uncoloured(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _uncoloured(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_uncoloured(item) for item in value]
    return without_escapes(value) if isinstance(value, str) else value


def _differences(title: str, found: list[Json]) -> Iterator[RenderableType]:
    table = _table(title)
    for item in found:
        if "lines" not in item:
            sides = (_cell(as_text(item[s]) if s in item else None) for s in "ab")
            table.add_row(Text(printable(item["key"])), *sides)
    if table.row_count:
        yield from ("", table)
    for item in found:
        if "lines" in item:
            yield Text(printable(f"\n{title}: {item['key']} (- A, + B)"), "bold")
            changed = [line for line in item["lines"] if line[0] != " "]
            for line in changed[:_DIFF_LINES]:
                yield Text(printable(line), _LINE_STYLES[line[0]])
            if len(changed) > _DIFF_LINES:
                yield Text(f"... and {len(changed) - _DIFF_LINES} more lines: see --json", "dim")


def _parting(divergence: Json | None) -> RenderableType:
    if divergence is None:
        return Text("The two runs took the same steps.", "bold")
    table = _table(f"They part at step {divergence['step_id']} ({divergence['kind']})")
    a, b = _step_cells(divergence["a"]), _step_cells(divergence["b"])
    for label in {**a, **b}:
        table.add_row(label, _cell(a.get(label)), _cell(b.get(label)))
    return table


def _step_cells(step: Json | None) -> Json:
    if step is None:
        return {"run": "had ended"}
    step = _uncoloured(step)
    cells = {
        "thought": step["thought"],
        "call": "\n".join(f"{call['name']} {as_text(call['args'])}" for call in step["calls"]),
        "result": "\n".join(call["error"] or as_text(call["result"]) for call in step["calls"]),
        "answer": step["answer"],
        "user": "\n".join(turn["user"] for turn in step["turns"]),
        "parser": step["parser_error"],
        "critic": "\n".join(f"{c.get('action')} {c.get('reason', '')}" for c in step["critics"]),
    }
    return {label: value for label, value in cells.items() if value not in (None, "")}
