"""What every model must do."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pytest

from qitos.core.errors import ModelError
from qitos.core.model import FORBID_VARIABLE, ModelProfile, ModelResponse
from qitos.core.secrets import is_secret_name, redact, register_environment_secrets
from qitos.core.tool import FunctionTool
from qitos.testing._contacts import refusing_connections
from qitos.testing._runs import TASK, ProbeAgent, add, assert_reruns, run_cleanly
from qitos.testing.base import Conformance, assert_is_data

_MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": TASK}]
_TOKEN_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")


class ModelConformance(Conformance):
    """Makes three short requests. Give ``spec`` the address of a server that the test starts."""

    kind = "model"

    def test_the_profile_is_data_that_can_be_recorded(self) -> None:
        profile = self.make().profile
        assert isinstance(profile, ModelProfile) and profile.name, "It needs a named ModelProfile."
        assert_is_data(dataclasses.asdict(profile), "The profile")
        assert profile == self.make().profile, "The profile differs each time that it is built."
        for limit in (profile.context_window, profile.max_output_tokens):
            assert limit is None or limit > 0, f"A token limit is None or positive, not {limit}."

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
    def test_it_calls_no_server_when_that_is_forbidden(
        self, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        monkeypatch.setenv(FORBID_VARIABLE, "1")
        with refusing_connections() as addresses, suppress(ModelError, PermissionError):
            self.make().generate(copy.deepcopy(_MESSAGES))
        assert not addresses, (
            f"It called {addresses[0]} though {FORBID_VARIABLE} was set. Call "
            "qitos.core.model.check_model_calls_allowed first."
        )

    @pytest.mark.usefixtures("live")
    def test_a_run_on_it_can_be_rerun(self) -> None:
        result = run_cleanly(ProbeAgent(llm=self.make(), toolset=[]), max_steps=1)
        assert_reruns(result, ProbeAgent(llm=self.make(), toolset=[]))


def _check(response: ModelResponse) -> None:
    assert isinstance(response.text, str), 'A reply with no text has the text "".'
    assert response.text or response.tool_calls, "The reply has neither text nor a call."
    assert_is_data([response.usage, response.tool_calls, response.extra], "A reply")
    for count in _TOKEN_COUNTS if response.usage else ():
        assert isinstance((response.usage or {}).get(count), int), f"usage lacks {count}."
    for call in response.tool_calls or ():
        function: Any = call.get("function", {})
        assert {"name", "arguments"} <= set(function), f"{call} is not in the OpenAI format."
