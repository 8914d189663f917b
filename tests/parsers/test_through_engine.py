"""Each protocol drives real tools through the engine."""

import json

import pytest

from qitos import Action, Decision
from qitos.kit import ReActAgent
from qitos.models import OpenAICompatibleModel
from qitos.plugins import create
from qitos.testing._scripted import ScriptedModel


def run(replies, **options):
    agent = ReActAgent(llm=ScriptedModel(replies), toolset=["math"])
    return agent.run("What is 17 times 23?", return_state=True, **options)


@pytest.mark.parametrize("parser", ["native", "react", "json", "xml", "minimax"])
def test_a_cut_off_call_is_sent_back_and_the_whole_one_runs(parser):
    protocol = create("protocol", create("parser", parser).protocol)
    call = protocol.write(Decision.act([Action("multiply", {"a": 17, "b": 23})]))
    cut = call[: call.index("23") + 1]
    result = run([cut, call, protocol.write(Decision.final("391"))], protocol=protocol.id)
    assert "cut off" in result.records[0].decision.meta["parser_error"]
    assert [record.action_results for record in result.records] == [[], [391], []]
    assert result.state.final_result == "391"


def test_a_familys_markup_is_read_under_a_text_protocol():
    call = "<function=multiply><parameter=a>17</parameter><parameter=b>23</parameter></function>"
    result = run([call, "**Final Answer:** 391"], protocol="react_text_v1")
    assert result.records[0].action_results == [391]
    assert result.records[0].decision.meta["fallback"] == "native_tools_v1"


def test_a_real_model_that_is_held_to_the_schema_can_be_parsed(llama_url):
    protocol = create("protocol", "json_decision_v1")
    model = OpenAICompatibleModel("smol", base_url=llama_url, temperature=0, constrained=True)
    steps = [{"tool": "multiply", "args": {"a": 4, "b": 5}, "result": 20}]
    example = {"task": "What is 4 times 5?", "steps": steps, "answer": "20"}
    agent = ReActAgent(llm=model, toolset=["math"], examples=[example])
    result = agent.run("What is 17 times 23?", protocol=protocol, max_steps=1, return_state=True)
    decision = result.records[0].decision
    assert decision.mode in ("act", "final"), json.dumps(decision.meta)
    assert "repairs" not in decision.meta
