"""What differs between two runs: their outcomes, their setups, and the step where they part."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from qitos.qita.reading import Json, damage_named
from qitos.qita.run import RunDir, messages_of
from qitos.qita.step import Step, images_in, line_diff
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
    "user": lambda s: [turn["user"] for turn in s.turns],
    "critic": lambda s: [c.get("action") for c in s.critics if c.get("action") != "continue"],
}
_ABSENT = object()

Mask = Callable[[Any], Any]


def diff_runs(a: PathLike, b: PathLike) -> Json:
    """Compare two run directories. In a difference, a side that lacks the key is left out."""
    left, right = RunDir(a), RunDir(b)
    steps = list(left.sound_steps()), list(right.sound_steps())
    with damage_named(f"{left.path} or {right.path}"):
        mask = _masking([*_places(left), *_places(right)])
        divergence = _divergence(*steps, mask)
        prompt = _prompt_differences((left, right), steps, divergence, mask)
        return {
            "a": {"run_id": left.row["run_id"], "run_dir": left.path},
            "b": {"run_id": right.row["run_id"], "run_dir": right.path},
            "summary": {key: {"a": left.row[key], "b": right.row[key]} for key in _SUMMARY},
            "config": list(differences(mask(_setup(left)), mask(_setup(right)))),
            "tools": _tool_differences(mask(_tools(left)), mask(_tools(right))),
            "prompt": prompt,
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


def _places(run: RunDir) -> list[str]:
    """Where it works, and for a fork where that was before its folder moved."""
    places = [*run.source.workspaces(), run.manifest.get("workspace")]
    return [place for place in places if isinstance(place, str) and place.startswith("/")]


def _masking(places: list[str]) -> Mask:
    """Gives a value with ``<workspace>`` in place of those folders, as each trial has its own."""
    longest_first = sorted(set(places) - {"/"}, key=len, reverse=True)
    if not longest_first:
        return lambda value: value
    pattern = re.compile(rf"(?:{'|'.join(map(re.escape, longest_first))})(?!\.?[\w-])")

    def mask(value: Any) -> Any:
        if isinstance(value, dict):
            return {mask(key): mask(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [mask(item) for item in value]
        return pattern.sub("<workspace>", value) if isinstance(value, str) else value

    return mask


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


def _prompt_differences(
    runs: tuple[RunDir, RunDir],
    steps: tuple[list[Step], list[Step]],
    divergence: Json | None,
    mask: Mask,
) -> list[Json]:
    """An agent built in Python has no config, so its prompt shows only in what it sent.

    Where the opening requests agree, it is the first later one that differs before the runs part.
    """
    first = max(int(run.source.start().get("first_step", 0)) for run in runs)
    requests = [_requests(run, own, first) for run, own in zip(runs, steps, strict=True)]
    opening_a, opening_b = (mask(next(own, (0, {}))[1]) for own in requests)
    if found := list(differences(opening_a, opening_b)):
        return found
    for (step, a), (_, b) in zip(*requests, strict=False):
        if divergence and step > divergence["step_id"]:
            break
        if found := list(differences(mask(a), mask(b), f"step_{step}")):
            return found
    return []


def _requests(run: RunDir, steps: list[Step], first: int) -> Iterator[tuple[int, Json]]:
    """From step ``first`` on, what each step's first request adds to those before it."""
    pool = run.source.pool()
    asking = [step for step in steps if step.model_calls]
    seen: set[int] = set()
    for step in [step for step in asking if step.step >= first] or asking:
        call = step.model_calls[0]
        sent = messages_of(call, pool)
        fresh = [m for m in sent if id(m) not in seen and not (seen and m["role"] == "assistant")]
        seen.update(map(id, sent))
        system = [message for message in sent if message["role"] == "system"]
        yield (
            step.step,
            {
                "system_prompt": "\n".join(content_text(m.get("content")) for m in system),
                "messages": "".join(_transcribed(m) for m in fresh if m["role"] != "system"),
                "options": _without(pool.options[call.options], "tools"),
            },
        )


def _transcribed(message: Json) -> str:
    """Without the ids of calls, which a server draws at random."""
    calls = [dumps(call.get("function", call)) for call in message.get("tool_calls") or ()]
    parts = [content_text(message.get("content")), *images_in(message.get("content")), *calls]
    return f"{message['role']}: {' '.join(filter(None, parts))}\n"


def _divergence(left: list[Step], right: list[Step], mask: Mask) -> Json | None:
    """Models seldom word a thought alike, so wording counts only if nothing else differs."""
    wording = None
    for a, b in itertools.zip_longest(left, right):
        kinds = (kind for kind, aspect in _BEHAVIOUR.items() if mask(aspect(a)) != mask(aspect(b)))
        if kind := next(kinds, None) if a and b else "length":
            return _parting(kind, a, b)
        if wording is None and mask(a.thought) != mask(b.thought):
            wording = _parting("thought", a, b)
        elif wording is None and dumps(mask(a.critics)) != dumps(mask(b.critics)):
            wording = _parting("critic", a, b)
    return wording


def _parting(kind: str, a: Step | None, b: Step | None) -> Json:
    step = next(side.step for side in (a, b) if side)
    return {"step_id": step, "kind": kind, "a": a and asdict(a), "b": b and asdict(b)}
