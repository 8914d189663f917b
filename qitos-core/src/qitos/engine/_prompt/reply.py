"""Reads a model's reply as a decision. A wrong action is worse than a refusal."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Mapping
from typing import Any

from qitos.core._schema import settle_numbers
from qitos.core._spelling import spelled_float
from qitos.core.action import Action
from qitos.core.data import is_deeper_than, shorten
from qitos.core.decision import Decision
from qitos.core.errors import describe_error
from qitos.core.model import ModelResponse
from qitos.core.protocol import BaseParser
from qitos.core.tool import ToolSpec
from qitos.engine._prompt.dialect import NATIVE, as_tool_call

CUT_OFF = "Your reply was cut off at the output limit, so nothing was run. Send less at a time."
MAX_ARGUMENT_CHARS = 5_000_000
MAX_ARGUMENT_DEPTH = 100


def unreadable(problem: str) -> Decision[Any]:
    return Decision.wait(meta={"parser_error": problem})


def read_reply(
    response: ModelResponse, parser: BaseParser[Any], tools: Iterable[ToolSpec] = ()
) -> Decision[Any]:
    """The decision in a model's reply: its native calls, or else what ``parser`` reads in it.

    A reply that was cut off or cannot be read gives ``wait``, with a ``parser_error`` in ``meta``.
    """
    by_name = {spec.name: spec for spec in tools}
    if response.finish_reason == "length":
        return unreadable(CUT_OFF)
    if response.tool_calls:
        return read_calls(response, by_name)[0]
    return read_text(response, parser, (), {"tools": by_name} if by_name else {}, False)


def read_text(
    response: ModelResponse,
    parser: BaseParser[Any],
    fallbacks: Iterable[tuple[str, BaseParser[Any]]],
    context: Mapping[str, Any],
    prose_answers: bool,
) -> Decision[Any]:
    """``prose_answers``: a model that was given native tools ends with plain text."""
    decision = _parse(parser, response.text, context)
    if decision.meta.get("no_decision"):
        for protocol_id, other in fallbacks:
            attempt = _parse(other, response.text, context)
            is_marked = not attempt.meta.get("prose")
            if attempt.mode in ("act", "final") and (
                is_marked or (prose_answers and protocol_id == NATIVE)
            ):
                decision = attempt
                decision.meta["fallback"] = protocol_id
                break
    for action in decision.actions:
        action.name = response.tool_aliases.get(action.name, action.name)
    return decision


def _parse(parser: BaseParser[Any], text: str, context: Mapping[str, Any]) -> Decision[Any]:
    try:
        decision = parser.parse(text, context)
        decision.validate()
        decision.actions = [Action.of(action) for action in decision.actions]
    except Exception as error:  # a third party's parser; the model is told, and so is the trace
        return unreadable(f"Your reply could not be read: {shorten(describe_error(error), 300)}")
    return decision


def read_calls(
    response: ModelResponse, tools: Mapping[str, ToolSpec] | None = None
) -> tuple[Decision[Any], list[dict[str, Any]]]:
    """The decision, and the calls as the history keeps them: unchanged, if they are valid JSON."""
    actions, calls, repairs = [], [], []
    for call in response.tool_calls or ():
        function = call.get("function") or call
        name, raw = function.get("name"), function.get("arguments")
        try:
            args, repair = _read_arguments(raw)
            action = Action.from_dict({"name": name, "args": args, "action_id": call.get("id")})
        except (ValueError, RecursionError) as error:
            problem = shorten(str(error), 200)
            return unreadable(
                f'The call to "{name}" is not valid, so nothing was run: {problem}'
            ), []
        settle_numbers([action], tools or {})
        actions.append(action)
        is_intact = not repair and isinstance(raw, str) and "function" in call
        calls.append(
            {"type": "function", **call} if is_intact else {**call, **as_tool_call(action)}
        )
        repairs += [repair] if repair else []
    meta = {"repairs": repairs} if repairs else {}
    return Decision.act(actions, response.text or None, meta), calls


def _read_arguments(raw: Any) -> tuple[dict[str, Any], str | None]:
    if isinstance(raw, dict):
        return raw, None
    if raw is None or str(raw).strip() in ("", "null"):
        return {}, "empty_arguments"
    if len(raw := str(raw)) > MAX_ARGUMENT_CHARS:
        raise ValueError("its arguments are over 5 MB")
    try:
        args, repair = _loads(raw), None
    except json.JSONDecodeError:
        args, repair = _loads(raw, strict=False), "raw_control_character"
    if isinstance(args, str):
        args, repair = _loads(args), "arguments_as_string"
    if not isinstance(args, dict):
        raise ValueError("its arguments must be a JSON object")
    if len(raw) > 2 * MAX_ARGUMENT_DEPTH and is_deeper_than(args, MAX_ARGUMENT_DEPTH):
        raise ValueError(f"its arguments are over {MAX_ARGUMENT_DEPTH} levels deep")
    return args, repair


def _loads(text: str, strict: bool = True) -> Any:
    return _decoder(strict).decode(text)


@functools.cache
def _decoder(strict: bool) -> json.JSONDecoder:
    return json.JSONDecoder(strict=strict, parse_float=spelled_float, parse_constant=_refuse)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def give_ids(actions: list[Action], calls: list[dict[str, Any]], serial: int) -> None:
    """Make up an id only where one is missing or repeated: some models copy what they are shown."""
    taken: set[str] = set()
    for index, (action, call) in enumerate(zip(actions, calls, strict=True)):
        if not action.action_id or action.action_id in taken:
            action.action_id = call["id"] = f"call_{serial}_{index}"
        taken.add(action.action_id)
