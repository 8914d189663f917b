import inspect
import json
import logging
import typing
from pathlib import Path

import pytest

from qitos import AgentModule, ConfigError, fork, rerun, resume, tool
from qitos.engine._keywords import ENGINE_ARGUMENTS
from qitos.kit import ReActAgent
from qitos.testing import ScriptedModel


@tool(needs_approval=True)
def delete_all() -> str:
    """Delete everything."""
    return "deleted"


def agent():
    replies = ["Action: delete_all()", "Final Answer: done"]
    return ReActAgent(llm=ScriptedModel(replies), toolset=[delete_all])


@pytest.mark.parametrize("function", [AgentModule.run, rerun, resume, fork])
def test_every_setting_of_a_run_is_a_typed_argument(function):
    parameters, hints = inspect.signature(function).parameters, typing.get_type_hints(function)
    for name in (*ENGINE_ARGUMENTS, "hooks", "render_hooks", "render", "theme", "engine_kwargs"):
        assert parameters[name].kind is inspect.Parameter.KEYWORD_ONLY and name in hints


def test_the_overloads_of_run_hide_no_argument():
    names = inspect.signature(AgentModule.run).parameters.keys()
    overloads = [inspect.signature(f).parameters for f in typing.get_overloads(AgentModule.run)]
    general = [p for p in overloads if p["output_type"].default is None]  # others type the answer
    assert len(general) == 2 and all(parameters.keys() == names for parameters in general)


def test_an_approver_that_answers_in_words_is_refused():
    with pytest.raises(ConfigError, match="True, False or None, not 'no'"):
        agent().run("Go.", approve=lambda request: "no")


def test_an_async_approver_is_awaited():
    async def decline(request):
        return False

    result = agent().run("Go.", approve=decline, return_state=True)
    assert "declined" in result.records[0].action_results[0]["error"]


def test_a_rule_that_nearly_names_a_tool_is_reported(caplog):
    with caplog.at_level(logging.WARNING, "qitos"):
        agent().run("Go.", permissions={"deny": ["delete_al", "run_command"]})
    assert 'The rule for "delete_al" names no tool. Did you mean "delete_all"?' in caplog.messages
    assert "run_command" not in caplog.text


def test_each_event_line_begins_with_its_number_type_and_step():
    result = agent().run("Go.", approve=lambda request: True, return_state=True)
    forked = fork(result.run_dir, agent(), step=1)
    for run in (result, forked):
        for line in Path(run.run_dir, "events.jsonl").read_text().splitlines():
            assert list(json.loads(line))[:3] == ["seq", "type", "step"]
