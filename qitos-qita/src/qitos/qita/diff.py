"""What differs between two runs: their outcomes, their setups, and the step where they part."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from qitos.qita.reading import Json, damage_named
from qitos.qita.run import RunDir, messages_of
from qitos.qita.step import Step, line_diff
from qitos.sdk import PathLike, content_text, dumps

_SUMMARY = (
    *("outcome", "stop_reason", "final_result", "error", "steps", "events", "tokens", "seconds"),
    *("cost", "tool_calls", "tool_errors", "parser_errors", "parser_repairs", "parser_fallbacks"),
    "compactions",
)
_SETUP = (
    *("config", "agent", "task", "model", "budget", "token_counter", "run_spec"),
    *("experiment_spec", "components"),
)
_RECORDED_ELSEWHERE = ("budget", "max_steps", "model", "token_counter")
_PLACES = ("workspace", "former_workspaces")  # every trial has its own
_BEHAVIOUR: dict[str, Callable[[Step], Any]] = {
    "action": lambda s: [s.mode, [(call.name, call.args) for call in s.calls]],
    "answer": lambda s: s.answer,
    "result": lambda s: [(call.error or call.result, call.finished) for call in s.calls],
    "critic": lambda s: [c.get("action") for c in s.critics if c.get("action") != "continue"],
}
_ABSENT = object()


def diff_runs(a: PathLike, b: PathLike) -> Json:
    """Compare two run directories. In a difference, a side that lacks the key is left out."""
    left, right = RunDir(a), RunDir(b)
    divergence = _divergence(left, right)
    with damage_named(f"{left.path} or {right.path}"):
        return {
            "a": {"run_id": left.row["run_id"], "run_dir": left.path},
            "b": {"run_id": right.row["run_id"], "run_dir": right.path},
            "summary": {key: {"a": left.row[key], "b": right.row[key]} for key in _SUMMARY},
            "config": list(differences(_setup(left), _setup(right))),
            "tools": _tool_differences(_tools(left), _tools(right)),
            "prompt": list(differences(_opening_prompt(left), _opening_prompt(right))),
            "divergence": divergence,
        }


def differences(a: Any, b: Any, path: str = "") -> Iterator[Json]:
    """The leaves that differ. Text of several lines also gets ``lines``, a diff."""
    if isinstance(a, dict) and isinstance(b, dict):
        for key in {**a, **b}:
            yield from differences(a.get(key, _ABSENT), b.get(key, _ABSENT), f"{path}.{key}")
    elif isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        for index, pair in enumerate(zip(a, b, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif a != b or isinstance(a, bool) != isinstance(b, bool):
        sides = {side: value for side, value in (("a", a), ("b", b)) if value is not _ABSENT}
        is_prose = isinstance(a, str) and isinstance(b, str) and "\n" in a + b
        yield {"key": path.lstrip("."), **sides, **({"lines": line_diff(a, b)} if is_prose else {})}


def _setup(run: RunDir) -> Json:
    start = run.source.start()
    setup = {key: run.manifest[key] for key in _SETUP if key in run.manifest}
    setup["run_spec"] = _without(setup.get("run_spec") or {}, "tool_manifest")
    if run.is_legacy:
        meta = (run.manifest.get("summary") or {}).get("run_meta") or {}
        kept = {key: meta[key] for key in ("env", "context", "harness") if key in meta}
        return setup | {"task": {"objective": run.row["task"]}, "settings": kept}
    setup["components"] = {
        kind: [" ".join(filter(None, map(c.get, ("name", "version", "class")))) for c in origins]
        for kind, origins in setup.get("components", {}).items()
    }
    settings = _without(start.get("settings", {}), *_RECORDED_ELSEWHERE, *_PLACES)
    return setup | {"settings": settings, "state_kwargs": start.get("state_kwargs", {})}


def _without(mapping: Json, *keys: str) -> Json:
    return {key: value for key, value in mapping.items() if key not in keys}


def _tools(run: RunDir) -> dict[str, Json]:
    return {tool["name"]: tool for tool in run.manifest.get("tool_manifest") or ()}


def _tool_differences(a: dict[str, Json], b: dict[str, Json]) -> Json:
    shared = [name for name in a if name in b]
    return {
        "only_a": [name for name in a if name not in b],
        "only_b": [name for name in b if name not in a],
        "changed": [found for name in shared for found in differences(a[name], b[name], name)],
        "reordered": shared != [name for name in b if name in a],
    }


def _opening_prompt(run: RunDir) -> Json:
    """An agent built in Python has no config, so its prompt shows only in what it sent."""
    first = int(run.source.start().get("first_step", 0))
    call = next((step.asked for step in run.source.steps(first, first + 1)), None)
    if call is None:
        return {}
    pool = run.source.pool(first + 1)
    system = [m for m in messages_of(call, pool) if m.get("role") == "system"]
    text = "\n".join(content_text(message.get("content")) for message in system)
    return {"system_prompt": text, "options": _without(pool.options[call.options], "tools")}


def _divergence(left: RunDir, right: RunDir) -> Json | None:
    """Models seldom word a thought alike, so wording counts only if nothing else differs."""
    wording = None
    pairs = list(itertools.zip_longest(left.sound_steps(), right.sound_steps()))
    for a, b in pairs:
        kinds = (kind for kind, aspect in _BEHAVIOUR.items() if aspect(a) != aspect(b))
        if kind := next(kinds, None) if a and b else "length":
            return _parting(kind, a, b)
        if wording is None and dumps([a.thought, a.critics]) != dumps([b.thought, b.critics]):
            wording = _parting("thought" if a.thought != b.thought else "critic", a, b)
    return wording


def _parting(kind: str, a: Step | None, b: Step | None) -> Json:
    step = next(side.step for side in (a, b) if side)
    return {"step_id": step, "kind": kind, "a": a and asdict(a), "b": b and asdict(b)}
