"""Several next decisions for a conversation that an agent keeps itself, such as a tree's path."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qitos.core.action import Action
from qitos.core.data import shorten, to_data
from qitos.core.decision import Decision
from qitos.core.effects import parallel
from qitos.core.errors import ConfigError, ModelFormatError, ToolsRefusedError
from qitos.core.history import History, HistoryMessage
from qitos.core.message import Message
from qitos.engine._parts import RunContext
from qitos.engine._prompt.conversation import Conversation, result_text
from qitos.engine._prompt.dialect import Dialect, as_tool_call
from qitos.engine._prompt.reply import give_ids, unreadable


@dataclass(frozen=True)
class TriedStep:
    """A step on a path: its ``actions`` and their ``results``, with the ``thought`` before them.

    The model is shown it in the run's protocol, as if it had written it. ``message`` is the
    proposed decision's ``meta.get("message")``: native calls as they came, with the reasoning and
    signatures that some servers want back.
    """

    actions: Sequence[Action | Mapping[str, Any]]
    results: Sequence[Any]
    thought: str | None = None
    message: Mapping[str, Any] | None = None


Turn = str | Mapping[str, Any] | TriedStep


def propose(
    run: RunContext,
    conversation: Conversation,
    system: str | None,
    turns: Sequence[Turn],
    options: Sequence[Mapping[str, Any]],
) -> list[Decision[Any]]:
    steps = sum(isinstance(turn, TriedStep) for turn in turns)

    def decide(extra: Mapping[str, Any]) -> Decision[Any]:
        dialect, history = conversation.dialect, History()
        text = dialect.compose(system, run.tool_specs)
        preamble = [Message.of({"role": "system", "content": text})] if text else []
        preamble += conversation.fixed_parts()[0]
        history.messages += _messages(dialect, turns, run.task.image_parts())
        window, observation = conversation.new_window(), {**run.observation, "step_id": steps}
        try:
            response = conversation.send(window, preamble, history, observation, extra)
        except ModelFormatError as error:
            return unreadable(shorten(to_data(str(error)), 300))
        decision, said, calls = conversation.decode(response)
        if calls:
            decision.meta["message"] = {"text": said, "tool_calls": calls, "extra": response.extra}
        return decision

    try:
        return parallel(decide, options)
    except ToolsRefusedError:
        conversation.fall_back_to_text()
        return parallel(decide, options)


def _messages(
    dialect: Dialect, turns: Sequence[Turn], images: list[dict[str, Any]]
) -> Iterator[HistoryMessage]:
    """Text that follows results written as text shares their user turn.

    The first is pinned, and has the task's ``images``.
    """
    depth, unsent, pin = 0, [""], {"pinned": True}
    for turn in (*turns, None):
        if isinstance(turn, str):
            unsent.append(turn)
            continue
        if text := "\n\n".join(filter(None, unsent)):
            content = [{"type": "text", "text": text}, *images] if pin and images else text
            yield HistoryMessage("user", depth, content, metadata=pin)
        unsent, pin = [], {}
        if isinstance(turn, TriedStep):
            unsent.append((yield from _exchange(dialect, turn, depth)))
            depth += 1
        elif isinstance(turn, Mapping) and turn.keys() == {"role", "content"}:
            yield HistoryMessage(turn["role"], depth, turn["content"])
        elif turn is not None:
            raise ConfigError(
                "A message is text, a TriedStep, or a dict with just a role and a content, "
                f"not {shorten(repr(turn), 100)}."
            )


def _exchange(
    dialect: Dialect, step: TriedStep, depth: int
) -> Generator[HistoryMessage, None, str]:
    """Yields a step as the model would have written it. Returns what the next user turn says."""
    actions = [
        Action(action.name, action.args, f"call_{depth}_{index}")
        for index, action in enumerate(map(Action.of, step.actions))
    ]
    if len(actions) != len(step.results):
        raise ConfigError(f"A step has {len(actions)} actions, but {len(step.results)} results.")
    results = [
        result if isinstance(result, str) else result_text(result) for result in step.results
    ]
    if not dialect.tools_in_request:
        written = dialect.protocol.write(Decision.act(actions, step.thought))
        yield HistoryMessage("assistant", depth, written)
        return dialect.protocol.write_results(results)
    sent = step.message or {"text": step.thought, "tool_calls": list(map(as_tool_call, actions))}
    calls = to_data(sent["tool_calls"])
    for action, call in zip(actions, calls, strict=True):
        action.action_id = call.get("id")
    give_ids(actions, calls, depth)
    extra = sent.get("extra", {})
    yield HistoryMessage("assistant", depth, sent["text"] or None, calls, extra=extra)
    for action, result in zip(actions, results, strict=True):
        yield HistoryMessage("tool", depth, result, tool_call_id=action.action_id)
    return ""
