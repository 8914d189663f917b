"""The run's exchange with its model: user turns, requests and replies."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from qitos.core.action import Action
from qitos.core.data import as_text, shorten, to_data
from qitos.core.decision import Decision
from qitos.core.errors import ConfigError, ContextOverflowError, ModelFormatError, ToolsRefusedError
from qitos.core.history import History, HistoryMessage
from qitos.core.message import Message, split_images
from qitos.core.model import ModelProfile, ModelResponse
from qitos.core.protocol import BaseParser
from qitos.core.tool import ToolSpec
from qitos.engine._journal.announcer import Announcer
from qitos.engine._parts import Position, RunSetup
from qitos.engine._prompt.dialect import NATIVE, REACT, Dialect, as_tool_call, choose_dialect
from qitos.engine._prompt.reply import CUT_OFF, give_ids, read_calls, read_text, unreadable
from qitos.engine._prompt.window import ContextWindow
from qitos.plugins import create

MAX_UNREADABLE_REPLIES = 5
MAX_RESULT_CHARS_IN_PROMPT = 30_000
_UNCONSTRAINED = "{} has no schema, so replies are not constrained. Use json_decision_v1."


class Conversation:
    """``tools`` gives what the model may call, which is known once the run is set up."""

    def __init__(
        self,
        setup: RunSetup,
        position: Position,
        announcer: Announcer,
        history: History,
        tools: Callable[[], Sequence[ToolSpec]],
    ) -> None:
        self._setup, self._agent, self._position = setup, setup.agent, position
        self._announcer, self._history, self._tools = announcer, history, tools
        self._profile = setup.profile or ModelProfile("none")
        asked = (setup.settings.protocol, setup.settings.parser, setup.agent)
        self._chosen = choose_dialect(*asked, setup.profile) if setup.profile else None
        user = setup.settings.user
        self._task_is_instruction = bool(user and user.greeting)  # the first turn is the user's
        self.carried = position.carried
        self.start_over()

    def start_over(self) -> None:
        """Forget the step in progress, and what has been learnt of the model's window."""
        self.window = self.new_window()
        self._turn_step: int | None = None
        self._open_calls: list[Action] = []
        self._fixed: tuple[Any, list[Message], dict[str, Any]] | None = None
        self._system: tuple[Any, list[Message]] = (None, [])

    def new_window(self) -> ContextWindow:
        setup = self._setup
        return ContextWindow(setup.settings.history_policy, self._profile, setup.counter)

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
        if self._turn_step != self._position.step_id:  # else the phase is being tried again
            self._add_user_turn()
            self._turn_step = self._position.step_id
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
            self._append("tool", result_text(result), tool_call_id=action.action_id)

    def default_turn(self) -> str:
        """The task at first, then each observation."""
        at, carried, parts = self._position, self.carried, []
        if not carried.results_are_sent:
            parts.append(self.dialect.protocol.write_results(list(map(result_text, at.results))))
        if not carried.task_is_sent:
            task = self._setup.task
            parts += [] if self._task_is_instruction else [at.state.task or task.objective]
            parts += [f"{label}: {as_text(value)}" for label, value in task.details().items()]
        if carried.env_is_news and at.observed:
            parts.append(f"Environment:\n{_observation_text(at.observed)}")
        return "\n\n".join(parts)

    def _add_user_turn(self) -> None:
        at, carried = self._position, self.carried
        prepared = self._agent.prepare(at.state)
        # An agent may prepare content parts, such as text and images, in place of a string.
        prepared, parts = ("", [*prepared]) if isinstance(prepared, list) else (prepared, [])
        text = "\n\n".join(filter(None, [prepared, *carried.notes]))
        if not carried.task_is_sent:
            parts += [image for image in self._setup.task.image_parts() if image not in parts]
        if self._profile.takes_images:
            split_images([at.results, at.observed if carried.env_is_news else None], parts)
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
        while True:
            examples, options = self.fixed_parts()
            preamble, observation = self._system_message() + examples, self._position.observation
            try:
                response = self.send(self.window, preamble, self._history, observation)
            except ToolsRefusedError:
                if "tools" not in options:
                    raise
                self.fall_back_to_text()
            else:
                self.window.note_usage(response.usage or {})
                return response

    def send(
        self,
        window: ContextWindow,
        preamble: list[Message],
        history: History,
        observation: dict[str, Any],
        extra_options: Mapping[str, Any] | None = None,
    ) -> ModelResponse:
        """Ask the model, with less of ``history`` each time that the request is too long."""
        options, model = self.fixed_parts()[1], self._setup.model
        for overflows in itertools.count():
            messages = window.build(preamble, options, history, self._position.state, observation)
            try:
                response: ModelResponse = model.generate(messages, **options, **extra_options or {})
                return response
            except ContextOverflowError as error:
                if not window.shrink(error, overflows):
                    raise
        raise AssertionError("unreachable")

    def _system_message(self) -> list[Message]:
        at, carried = self._position, self.carried
        base = carried.replacement_prompt or self._agent.build_system_prompt(at.state)
        if self._task_is_instruction:
            base = "\n\n".join(filter(None, [base, at.objective]))
        key = (base, carried.instruction, self.dialect)
        if key != self._system[0]:
            parts = (self._agent.compose_system_prompt(base), carried.instruction)
            text = "\n\n".join(filter(None, parts))
            self._system = (key, [Message.of({"role": "system", "content": text})] if text else [])
        return self._system[1]

    def fixed_parts(self) -> tuple[list[Message], dict[str, Any]]:
        """The examples, and the request's options."""
        dialect = self.dialect
        key = (dialect, self.carried.wrong_answers > 0)
        if self._fixed is None or self._fixed[0] != key:
            self._fixed = (key, dialect.write_examples(self._agent.examples), self._options())
        return self._fixed[1], self._fixed[2]

    def _options(self) -> dict[str, Any]:
        """Most servers hold a reply to the answer's schema only in a request without tools."""
        dialect, specs, output = self.dialect, self._tools(), self._setup.output
        options: dict[str, Any] = {}
        if dialect.tools_in_request and specs:
            options["tools"] = to_data([spec.to_openai() for spec in specs])
        if output and (support := self._profile.structured_output):
            if support == "with_tools" and dialect.protocol.native:
                return options | {"response_format": output.response_format}
            has_env = self._setup.settings.env or self._setup.task.env_spec
            if self.carried.wrong_answers or not (specs or has_env or self._position.observed):
                return {"response_format": output.response_format}
        if self._profile.constrained and (schema := dialect.protocol.response_schema(specs)):
            wanted = {"name": "decision", "schema": to_data(schema)}
            options["response_format"] = {"type": "json_schema", "json_schema": wanted}
        elif self._profile.constrained:
            self._announcer.warn(_UNCONSTRAINED.format(dialect.protocol.id))
        return options

    def fall_back_to_text(self) -> None:
        refused = self.dialect.protocol.id
        candidates = (refused, *self._profile.fallback_protocols, REACT)
        chosen = next(name for name in candidates if not create("protocol", name).native)
        self.carried.text_protocol = chosen
        self._announcer.emit("protocol_fallback", {"from": refused, "to": chosen})

    def _fallback_parsers(self) -> Iterator[tuple[str, BaseParser[Any]]]:
        for name in [*(n for n in self._profile.fallback_protocols if n != NATIVE), NATIVE]:
            if name != self.dialect.protocol.id:
                yield name, create("protocol", name).parser()

    @cached_property
    def parser_context(self) -> dict[str, Any]:
        tools = {spec.name: spec for spec in self._tools()}
        return {"tools": tools, "family": self._profile.family}

    def decode(self, response: ModelResponse) -> tuple[Decision[Any], str, list[dict[str, Any]]]:
        """A reply's decision, and its text and native calls as the history keeps them."""
        if response.finish_reason == "length":
            return unreadable(CUT_OFF), response.text, []
        if response.tool_calls:
            decision, calls = read_calls(response, self.parser_context["tools"])
            return decision, response.text, calls
        parser, fallbacks = self.dialect.parser, self._fallback_parsers()
        has_native_tools = self.dialect.tools_in_request
        decision = read_text(response, parser, fallbacks, self.parser_context, has_native_tools)
        written_as_text = decision.meta.pop("content", None)
        if self._is_bare_answer(response.text, decision):
            return Decision.final(response.text.strip()), response.text, []
        if decision.actions and written_as_text is not None and has_native_tools:
            return decision, written_as_text, [as_tool_call(a) for a in decision.actions]
        return decision, response.text, []

    def _is_bare_answer(self, text: str, read: Decision[Any]) -> bool:
        """A parser would take the answer's own fields, such as ``answer``, for its protocol's."""
        if self._setup.output is None:
            return False
        is_call = any(action.name in self.parser_context["tools"] for action in read.actions)
        is_unread = bool(read.meta.get("no_decision"))
        return not is_call and self._setup.output.is_attempted_in(text, any_fields=is_unread)

    def _read(self, response: ModelResponse) -> Decision[Any]:
        decision, text, calls = self.decode(response)
        self.carried.replies += 1
        if calls:
            give_ids(decision.actions, calls, self.carried.replies)
            self._open_calls = list(decision.actions)
        content = text or (None if calls else "(no readable reply)")
        self._append("assistant", content, tool_calls=calls, extra=response.extra)
        return decision

    def _append(self, role: str, content: Any, **fields: Any) -> None:
        self._history.append(HistoryMessage(role, self._position.step_id, content, **fields))
        self.carried.awaits_user = role == "assistant"


def result_text(result: Any) -> str:
    return shorten(as_text(split_images(result, [])), MAX_RESULT_CHARS_IN_PROMPT)


def _observation_text(data: dict[str, Any]) -> str:
    """A line or block for each key, since a screen or a page reads badly as a JSON string."""
    blocks = ((key, result_text(value)) for key, value in data.items() if value not in (None, ""))
    return "\n".join(f"{key}:{chr(10) if chr(10) in text else ' '}{text}" for key, text in blocks)
