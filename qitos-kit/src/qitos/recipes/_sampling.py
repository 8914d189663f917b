"""Several independent next decisions for one path of a tree, in the run's protocol."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from qitos.engine._prompt.dialect import Dialect, as_tool_call
from qitos.engine._prompt.reply import read_calls, read_text
from qitos.engine._prompt.window import ContextWindow
from qitos.engine._run.run import Run
from qitos.recipes._attempts import can_act
from qitos.recipes._base import model_of
from qitos.recipes._prompting import Prompt, answer_in, ask, own_seed, profile_of
from qitos.recipes._tree import Node
from qitos.sdk import (
    Action,
    ContextOverflowError,
    Decision,
    History,
    HistoryMessage,
    Message,
    ModelFormatError,
    ModelResponse,
    ToolsRefusedError,
    emit,
    parallel,
)


def sample(
    run: Run, system: str | None, prompt: str, path: list[Node], seeds: range
) -> list[Decision[Action]]:
    """One request for each of ``seeds``, at once. Replies that cannot be read are left out."""
    model = model_of(run)

    def answer(index: int) -> Decision[Action]:
        found = answer_in(ask(model, system, prompt, **own_seed(model, index)))
        return Decision.wait() if found is None else Decision.final(found)

    def decide(index: int) -> Decision[Action]:
        try:
            return _read(run, _request(run, system, prompt, path, own_seed(model, index)))
        except ModelFormatError:
            return Decision.wait()

    try:
        decisions = parallel(decide if can_act(run) else answer, seeds)
    except ToolsRefusedError:
        run.conversation.fall_back_to_text()
        decisions = parallel(decide, seeds)
    usable = [decision for decision in decisions if decision.mode in ("act", "final")]
    if lost := len(decisions) - len(usable):
        emit("warning", message=f"{lost} of {len(decisions)} samples held no action or answer.")
    return usable


def _request(
    run: Run, system: str | None, prompt: str, path: list[Node], seed: dict[str, Any]
) -> ModelResponse:
    model, dialect, history = model_of(run), run.conversation.dialect, History()
    examples, options = run.conversation.fixed_parts()
    text = dialect.compose(system, run.world.specs)
    preamble = [Message.of({"role": "system", "content": text})] if text else []
    task = "\n\n".join(filter(None, [prompt, _news(path[0])]))
    history.append(HistoryMessage("user", 0, task, metadata={"pinned": True}))
    for depth, node in enumerate(path[1:]):
        history.messages += _exchange(dialect, node, depth)
    window = ContextWindow(run.history_policy, profile_of(model), run.counter)
    observation = {**run.observation, "step_id": len(path) - 1}
    for overflows in itertools.count():
        messages = window.build([*preamble, *examples], options, history, run.state, observation)
        try:
            return model.generate(messages, **options, **seed)
        except ContextOverflowError as error:
            if not window.shrink(error, overflows):
                raise
    raise AssertionError("unreachable")


def _exchange(dialect: Dialect, node: Node, depth: int) -> Iterator[HistoryMessage]:
    """A node as the model would have written it, and the reply that it got."""
    actions = [
        Action(action["name"], action["args"], f"call_{depth}_{index}")
        for index, action in enumerate(node.actions)
    ]
    turn = [_news(node)]
    if dialect.tools_in_request:
        yield HistoryMessage("assistant", depth, node.thought, list(map(as_tool_call, actions)))
        for action, result in zip(actions, node.results, strict=True):
            yield HistoryMessage("tool", depth, result, tool_call_id=action.action_id)
    else:
        written = dialect.protocol.write(Decision.act(actions, node.thought))
        yield HistoryMessage("assistant", depth, written)
        turn.insert(0, dialect.protocol.write_results(node.results))
    if text := "\n\n".join(filter(None, turn)):
        yield HistoryMessage("user", depth + 1, text)


def _news(node: Node) -> str:
    return Prompt({"Environment": node.seen})[:]


def _read(run: Run, response: ModelResponse) -> Decision[Action]:
    if response.finish_reason == "length":
        return Decision.wait()
    if response.tool_calls:
        return read_calls(response)[0]
    conversation, dialect = run.conversation, run.conversation.dialect
    fallbacks, context = conversation.fallback_parsers(), conversation.parser_context
    return read_text(response, dialect.parser, fallbacks, context, dialect.tools_in_request)
