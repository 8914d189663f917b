"""The run's exchange with its model: user turns, requests and replies."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from qitos.core.action import Action
from qitos.core.data import as_text, shorten, to_data
from qitos.core.decision import Decision
from qitos.core.errors import ConfigError, ContextOverflowError, ModelFormatError, ToolsRefusedError
from qitos.core.history import HistoryMessage
from qitos.core.message import Message, split_images
from qitos.core.model import ModelProfile, ModelResponse
from qitos.core.protocol import BaseParser
from qitos.engine._prompt.dialect import NATIVE, REACT, Dialect, as_tool_call
from qitos.engine._prompt.reply import CUT_OFF, give_ids, read_calls, read_text, unreadable
from qitos.engine._prompt.window import ContextWindow
from qitos.plugins import create

if TYPE_CHECKING:
    from qitos.engine._run.run import Run

MAX_UNREADABLE_REPLIES = 5
MAX_RESULT_CHARS_IN_PROMPT = 30_000
_UNCONSTRAINED = "{} has no schema, so replies are not constrained. Use json_decision_v1."


@dataclass
class ConversationState:
    """What one step leaves for the next. All of it is JSON data, kept in snapshots."""

    task_is_sent: bool = False
    results_are_sent: bool = True
    env_is_news: bool = False
    awaits_user: bool = True
    notes: list[str] = field(default_factory=list)
    instruction: str | None = None
    replacement_prompt: str | None = None
    unreadable_replies: int = 0
    replies: int = 0
    text_protocol: str | None = None  # set once the server has refused `tools`


class Conversation:
    def __init__(self, run: Run, dialect: Dialect | None) -> None:
        self._run = run
        self._chosen = dialect
        self._profile = run.profile or ModelProfile("none")
        self.carried = ConversationState()
        self.window = ContextWindow(run.history_policy, self._profile, run.counter)
        self._turn_step: int | None = None
        self._open_calls: list[Action] = []
        self._fixed: tuple[Dialect, list[Message], dict[str, Any]] | None = None
        self._system: tuple[Any, list[Message]] = (None, [])

    @property
    def dialect(self) -> Dialect:
        if self._chosen is None:
            raise ConfigError("The agent has no llm, and its decide() returned None. Give it one.")
        wanted = self.carried.text_protocol
        if wanted and self._chosen.tools_in_request:
            protocol = create("protocol", wanted)
            self._chosen = Dialect(protocol, protocol.parser(), tools_in_request=False)
        return self._chosen

    def ask(self) -> Decision[Any]:
        """Send the next user turn, and read the reply as a decision."""
        if self._turn_step != self._run.step_id:  # else the phase is being tried again
            self._add_user_turn()
            self._turn_step = self._run.step_id
        try:
            decision = self._read(self._request())
        except ModelFormatError as error:
            problem = shorten(to_data(str(error)), 300)
            decision = unreadable(f"The server could not read your tool call: {problem}")
        carried = self.carried
        carried.instruction = carried.replacement_prompt = None
        if problem_text := decision.meta.get("parser_error"):
            carried.notes.append(str(problem_text))
        carried.unreadable_replies = carried.unreadable_replies + 1 if problem_text else 0
        return decision

    def add_results(self, results: list[Any]) -> None:
        """Native calls get their ``tool`` messages now. Other results wait for the next turn."""
        calls, self._open_calls = self._open_calls, []
        self.carried.results_are_sent = bool(calls) or not results
        for action, result in zip(calls, results if calls else (), strict=True):
            self._append("tool", _result_text(result), tool_call_id=action.action_id)

    def default_turn(self) -> str:
        """The task at first, then each observation."""
        run, carried, parts = self._run, self.carried, []
        if not carried.results_are_sent:
            parts.append(self.dialect.protocol.write_results(list(map(_result_text, run.results))))
        if not carried.task_is_sent:
            task = run.task
            details = {"Inputs": task.inputs, "Constraints": task.constraints}
            details |= {"Success criteria": task.success_criteria}  # type: ignore[dict-item]
            parts.append(run.state.task or task.objective)
            parts += [f"{label}: {as_text(to_data(v))}" for label, v in details.items() if v]
        if carried.env_is_news and run.world.observed:
            parts.append(f"Environment:\n{_observation_text(run.world.observed)}")
        return "\n\n".join(parts)

    def _add_user_turn(self) -> None:
        run, carried = self._run, self.carried
        prepared = run.agent.prepare(run.state)
        # An agent may prepare content parts, such as text and images, in place of a string.
        prepared, parts = ("", [*prepared]) if isinstance(prepared, list) else (prepared, [])
        text = "\n\n".join(filter(None, [prepared, *carried.notes]))
        if self._profile.takes_images:
            split_images([run.results, run.world.observed if carried.env_is_news else None], parts)
        if not text and not parts and carried.awaits_user:
            text = "Continue."
        if text or parts:
            content = (
                [*([{"type": "text", "text": text}] if text else []), *parts] if parts else text
            )
            self._append("user", content, metadata={} if carried.task_is_sent else {"pinned": True})
        carried.task_is_sent = carried.results_are_sent = True
        carried.env_is_news, carried.notes = False, []

    def _request(self) -> ModelResponse:
        run = self._run
        for attempt in itertools.count():
            examples, options = self.fixed_parts()
            preamble = self._system_message() + examples
            messages = self.window.build(preamble, options, run.history, run.state, run.observation)
            try:
                response: ModelResponse = run.model.generate(messages, **options)
            except ContextOverflowError as error:
                if not self.window.shrink(error, attempt):
                    raise
            except ToolsRefusedError:
                if "tools" not in options:
                    raise
                self.fall_back_to_text()
            else:
                self.window.note_usage(response.usage or {})
                return response
        raise AssertionError("unreachable")

    def _system_message(self) -> list[Message]:
        run, carried = self._run, self.carried
        base = carried.replacement_prompt or run.agent.build_system_prompt(run.state)
        key = (base, carried.instruction, self.dialect)
        if key != self._system[0]:
            parts = (run.agent.compose_system_prompt(base), carried.instruction)
            text = "\n\n".join(filter(None, parts))
            self._system = (key, [Message.of({"role": "system", "content": text})] if text else [])
        return self._system[1]

    def fixed_parts(self) -> tuple[list[Message], dict[str, Any]]:
        dialect, specs = self.dialect, self._run.world.specs
        if self._fixed is None or self._fixed[0] is not dialect:
            options: dict[str, Any] = {}
            if dialect.tools_in_request and specs:
                options["tools"] = to_data([spec.to_openai() for spec in specs])
            if self._profile.constrained and (schema := dialect.protocol.response_schema(specs)):
                wanted = {"name": "decision", "schema": to_data(schema)}
                options["response_format"] = {"type": "json_schema", "json_schema": wanted}
            elif self._profile.constrained:
                self._run.emit("warning", {"message": _UNCONSTRAINED.format(dialect.protocol.id)})
            self._fixed = (dialect, dialect.write_examples(self._run.agent.examples), options)
        return self._fixed[1], self._fixed[2]

    def fall_back_to_text(self) -> None:
        refused = self.dialect.protocol.id
        candidates = (refused, *self._profile.fallback_protocols, REACT)
        chosen = next(name for name in candidates if not create("protocol", name).native)
        self.carried.text_protocol = chosen
        self._run.emit("protocol_fallback", {"from": refused, "to": chosen})

    def fallback_parsers(self) -> Iterator[tuple[str, BaseParser[Any]]]:
        for name in [*(n for n in self._profile.fallback_protocols if n != NATIVE), NATIVE]:
            if name != self.dialect.protocol.id:
                yield name, create("protocol", name).parser()

    @cached_property
    def parser_context(self) -> dict[str, Any]:
        tools = {spec.name: spec for spec in self._run.world.specs}
        return {"tools": tools, "family": self._profile.family}

    def _read(self, response: ModelResponse) -> Decision[Any]:
        text = response.text
        calls: list[dict[str, Any]] = []
        if response.finish_reason == "length":
            decision = unreadable(CUT_OFF)
        elif response.tool_calls:
            decision, calls = read_calls(response, self.parser_context["tools"])
        else:
            parser, fallbacks = self.dialect.parser, self.fallback_parsers()
            has_native_tools = self.dialect.tools_in_request
            decision = read_text(response, parser, fallbacks, self.parser_context, has_native_tools)
            written_as_text = decision.meta.pop("content", None)
            if decision.actions and written_as_text is not None and has_native_tools:
                text, calls = written_as_text, [as_tool_call(a) for a in decision.actions]
        self.carried.replies += 1
        if calls:
            give_ids(decision.actions, calls, self.carried.replies)
            self._open_calls = list(decision.actions)
        content = text or (None if calls else "(no readable reply)")
        self._append("assistant", content, tool_calls=calls, extra=response.extra)
        return decision

    def _append(self, role: str, content: Any, **fields: Any) -> None:
        self._run.history.append(HistoryMessage(role, self._run.step_id, content, **fields))
        self.carried.awaits_user = role == "assistant"


def _result_text(result: Any) -> str:
    return shorten(as_text(split_images(result, [])), MAX_RESULT_CHARS_IN_PROMPT)


def _observation_text(data: dict[str, Any]) -> str:
    """A line or block for each key, since a screen or a page reads badly as a JSON string."""
    blocks = ((key, _result_text(value)) for key, value in data.items() if value not in (None, ""))
    return "\n".join(f"{key}:{chr(10) if chr(10) in text else ' '}{text}" for key, text in blocks)
