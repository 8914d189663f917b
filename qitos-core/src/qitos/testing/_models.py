"""What every model must do."""

from __future__ import annotations

import copy
import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import pytest

from qitos.core.decision import Decision
from qitos.core.errors import QitosRuntimeError
from qitos.core.model import FORBID_VARIABLE, Model, ModelProfile, ModelResponse
from qitos.core.secrets import is_secret_name, redact, register_environment_secrets
from qitos.core.tool import FunctionTool
from qitos.engine.hooks import EngineHook
from qitos.plugins._factory import find_component
from qitos.testing._base import Conformance, assert_is_data
from qitos.testing._contacts import refusing_connections, watching_programs
from qitos.testing._runs import TASK, ProbeAgent, add, assert_reruns, run_cleanly

_MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": TASK}]
_TOKEN_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")
_CHOICES = {
    "tool_delivery": ("api_parameter", "prompt_injection"),
    "structured_output": ("alone", "with_tools"),
}


class _Listener(EngineHook):
    def __init__(self) -> None:
        self.channels: dict[str, str] = {}

    def on_model_delta(self, text: str, channel: str, engine: Any) -> None:
        self.channels[channel] = self.channels.get(channel, "") + text


class _Asker(ProbeAgent):
    def decide(self, state: Any, observation: Any) -> Decision[Any]:
        response = self.llm.generate(copy.deepcopy(_MESSAGES))
        return Decision.final(response.text)


class ModelConformance(Conformance):
    """The rules of ``Model``, in four short requests. Point ``spec`` at a server of the test's."""

    kind = "model"

    def test_the_profile_is_data_that_can_be_recorded(self) -> None:
        profile = self.make().profile
        assert isinstance(profile, ModelProfile) and profile.name, "It needs a named ModelProfile."
        assert_is_data(dataclasses.asdict(profile), "The profile")
        assert profile == self.make().profile, "The profile differs each time that it is built."
        for limit in (profile.context_window, profile.max_output_tokens):
            assert limit is None or limit > 0, f"A token limit is None or positive, not {limit}."
        for field, allowed in _CHOICES.items():
            value = getattr(profile, field)
            assert value in (None, *allowed), f"{field} is one of {allowed} or None, not {value!r}."
        for protocol in filter(None, (profile.protocol, *profile.fallback_protocols)):
            find_component("protocol", protocol)
        if profile.history:
            find_component("history", profile.history)

    def test_generate_takes_any_request_field(self) -> None:
        generate = type(self.make()).generate
        assert generate is not Model.generate, "It must override generate."
        kinds = [parameter.kind for parameter in inspect.signature(generate).parameters.values()]
        assert inspect.Parameter.VAR_KEYWORD in kinds, "generate must take (messages, **options)."

    def test_the_profile_holds_no_secret(self) -> None:
        spec, text = getattr(self, "spec", None), repr(self.make().profile)
        options = spec.items() if isinstance(spec, Mapping) else ()
        given = [value for name, value in options if is_secret_name(name) and len(str(value)) > 7]
        register_environment_secrets()
        is_clean = redact(text) == text and not any(str(value) in text for value in given)
        assert is_clean, "The profile holds a secret, and every trace records the profile."

    @pytest.mark.usefixtures("live")
    def test_it_replies_and_leaves_the_request_alone(self) -> None:
        model, messages = self.make(), copy.deepcopy(_MESSAGES)
        _check(model.generate(messages))
        tools = [FunctionTool(add).spec.to_openai()] if model.profile.takes_tools else None
        if tools:
            _check(model.generate(messages, tools=tools))
        assert messages == _MESSAGES, "It changed the messages, which a run sends again."

    @pytest.mark.usefixtures("live")
    def test_what_it_streams_adds_up_to_its_reply(self) -> None:
        listener = _Listener()
        reply = run_cleanly(_Asker(llm=self.make()), hooks=[listener], trace=False).final_result
        assert reply, "When a hook wants a stream, generate must still return the whole reply."
        streamed = listener.channels.pop("content", reply).strip()
        has_reasoned = listener.channels.pop("reasoning", None)
        assert not listener.channels, (
            f"The channel of stream_text is content or reasoning, not {[*listener.channels]}."
        )
        assert streamed == reply.strip() or (has_reasoned and streamed in reply), (
            f"The pieces given to stream_text must add up to {reply!r:.80}, not {streamed!r:.80}."
        )

    def test_it_calls_no_server_when_that_is_forbidden(
        self, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        addresses, _ = self._ask_in_isolation(monkeypatch)
        assert not addresses, (
            f"It called {addresses[0]} though {FORBID_VARIABLE} was set. Call "
            "qitos.sdk.check_model_calls_allowed first."
        )

    @pytest.mark.usefixtures("live")
    def test_a_run_on_it_can_be_rerun(self) -> None:
        result = run_cleanly(ProbeAgent(llm=self.make(), toolset=[]), max_steps=1)
        assert_reruns(result, ProbeAgent(llm=self.make(), toolset=[]))

    def _works_offline(self) -> bool:
        return not any(self._ask_in_isolation(pytest.MonkeyPatch()))

    def _ask_in_isolation(self, monkeypatch: pytest.MonkeyPatch) -> tuple[list[str], bool]:
        """The addresses that it tries, and whether it lacks a server, a key or the like."""
        has_declined = False
        with monkeypatch.context() as patch, refusing_connections() as addresses:
            patch.setenv(FORBID_VARIABLE, "1")
            model = self.make()
            with watching_programs(refuse=True) as programs:
                try:
                    model.generate(copy.deepcopy(_MESSAGES))
                except Exception as error:  # the other tests judge any other
                    is_wrong_type = str(error).startswith("A model must return")
                    has_declined = isinstance(error, QitosRuntimeError) and not is_wrong_type
        return addresses, bool(programs) or has_declined


def _check(response: ModelResponse) -> None:
    assert isinstance(response.text, str), 'A reply with no text has the text "".'
    assert response.text or response.tool_calls, "The reply has neither text nor a call."
    assert_is_data([response.usage, response.tool_calls, response.extra], "A reply")
    for count in _TOKEN_COUNTS if response.usage else ():
        assert isinstance((response.usage or {}).get(count), int), f"usage lacks {count}."
    for entry in response.logprobs or ():
        assert {"token", "logprob"} <= set(entry), "Each of logprobs has a token and its logprob."
    for call in response.tool_calls or ():
        function: Any = call.get("function", {})
        assert {"name", "arguments"} <= set(function), f"{call} is not in the OpenAI format."
