import pytest

from qitos import ConfigError, ModelResponse
from qitos.core.errors import ModelFormatError, ToolsRefusedError
from qitos.core.message import image_part
from qitos.engine import Critic, CriticResult
from qitos.kit import REACT_SYSTEM_PROMPT, JsonDecisionParser, ReActAgent
from support.agents import Recorder, manifest_of, native, react, run

ADD, DONE = "Action: add(a=1, b=2)", "Final Answer: 3"
NATIVE = {"protocol": "native_tools_v1"}


def test_five_unreadable_replies_in_a_row_stop_the_run():
    agent = react(*["Action: add(a="] * 4, ADD, "Action: add(a=")
    result = run(agent, max_steps=50)
    assert (result.stop_reason, result.step_count) == ("unrecoverable_error", 10)
    assert agent.llm.said(1) == result.records[0].decision.meta["parser_error"]
    assert manifest_of(result.run_dir)["summary"]["parser"]["errors"] == 9


def test_native_calls_keep_their_ids_arguments_and_reasoning():
    raw = '{"b":2,  "a":1}'
    reply = native(("add", raw, "x"), ("add", raw, "x"), ("nope", ""), extra={"reasoning": "hm"})
    agent = react(reply, "3")
    assert run(agent, **NATIVE).final_result == "3"
    _, assistant, *results = agent.llm.requests[1]
    ids = [call["id"] for call in assistant["tool_calls"]]
    assert ids[0] == "x" and len(set(ids)) == 3
    assert [call["function"]["arguments"] for call in assistant["tool_calls"]] == [raw, raw, "{}"]
    assert (assistant["content"], assistant["reasoning"]) == (None, "hm")
    assert [message["tool_call_id"] for message in results] == ids
    assert results[0]["content"] == "3" and "no tool named" in results[2]["content"]
    assert [t["function"]["name"] for t in agent.llm.options[0]["tools"]] == ["add", "multiply"]


@pytest.mark.parametrize(
    "reply",
    [
        native(("note", '{"text": "a"}'), ("note", '{"text": "b')),
        native(("note", '{"text": "a"}'), finish_reason="length"),
        native(("note", "[1]")),
        native(("note", '{"text": NaN}')),
        native(("note", '{"text": ' + "[" * 5000 + "]" * 5000 + "}")),
        native(("note", '{"text": ' + "[" * 101 + "]" * 101 + "}")),
        native((None, "{}")),
        ModelResponse("Half an ans", finish_reason="length"),
        ModelResponse(""),
        ModelFormatError("error parsing tool call"),
    ],
)
def test_a_broken_reply_runs_nothing_and_is_not_sent_back_as_a_call(reply):
    notes = []

    def note(text=None):
        notes.append(text)

    agent = react(reply, "ok", toolset=[note])
    result = run(agent, **NATIVE)
    assert (result.final_result, notes) == ("ok", [])
    assert not any("tool_calls" in message for message in agent.llm.requests[1])
    assert agent.llm.said() == result.records[0].decision.meta["parser_error"]


def test_a_call_written_in_the_content_goes_back_as_a_real_call():
    agent = react('Sure.<tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}</tool_call>', "3")
    run(agent, **NATIVE)
    _, assistant, result = agent.llm.requests[1]
    assert (assistant["content"], result["role"], result["content"]) == ("Sure.", "tool", "3")


def test_a_refusal_of_tools_falls_back_to_text_for_good():
    agent = react(ToolsRefusedError("does not support tools"), ADD, DONE)
    result = run(agent, **NATIVE)
    assert result.final_result == "3"
    assert ["tools" in options for options in agent.llm.options] == [True, False, False]
    assert "multiply(" in agent.llm.requests[1][0]["content"]
    assert manifest_of(result.run_dir)["summary"]["parser"]["fallbacks"] == 1


def test_an_agent_that_prepares_owns_the_user_turn():
    class Terse(ReActAgent):
        def prepare(self, state):
            return f"Step {state.current_step}"

    agent = Terse(llm=Recorder(ADD, "???", DONE), toolset=["math"])
    run(agent)
    assert agent.llm.said(1) == "Step 1"
    assert agent.llm.said(2).startswith("Step 2\n\n")
    agent = Terse(llm=Recorder(native(("add", '{"a": 1, "b": 2}')), "3"), toolset=["math"])
    run(agent, **NATIVE)
    assert [m["role"] for m in agent.llm.requests[1]] == ["user", "assistant", "tool", "user"]


def test_tools_and_contract_appear_once_however_the_prompt_was_made():
    class Composing(ReActAgent):
        def build_system_prompt(self, state):
            return self.compose_system_prompt("Be brief.")

    for agent in (
        react(DONE, system_prompt=REACT_SYSTEM_PROMPT),
        Composing(llm=Recorder(DONE), toolset=["math"]),
    ):
        run(agent)
        prompt = agent.llm.requests[0][0]["content"]
        assert prompt.count("multiply(") == prompt.count("Final Answer:") == 1


def test_the_order_in_which_a_protocol_is_chosen():
    def chosen(agent, **kwargs):
        return agent.build_engine(**kwargs).export_config().protocol_id

    takes_tools = {"use": "scripted", "replies": [{"tool_calls": [{"name": "add"}]}]}
    assert chosen(react()) == "react_text_v1"
    assert chosen(ReActAgent(llm=takes_tools)) == "native_tools_v1"
    assert (
        chosen(ReActAgent(llm=takes_tools, model_parser=JsonDecisionParser())) == "json_decision_v1"
    )
    assert chosen(react(model_protocol="xml_decision_v1"), parser="json") == "xml_decision_v1"
    assert (
        chosen(react(model_protocol="xml_decision_v1"), protocol="react-text-v1") == "react_text_v1"
    )


def test_examples_are_written_in_the_protocol():
    worked = {
        "task": "2+2?",
        "steps": [{"tool": "add", "args": {"a": 2, "b": 2}, "result": 4}],
        "answer": 4,
    }
    agent = react("3", examples=[worked, ("Hi", "Hello"), {"role": "user", "content": "Bye"}])
    run(agent, **NATIVE)
    roles = [message["role"] for message in agent.llm.requests[0]]
    assert roles == ["user", "assistant", "tool", "assistant", "user", "assistant", "user", "user"]
    with pytest.raises(ConfigError, match=r"examples\[0\]"):
        run(react(DONE, examples=[{"question": "?"}]))


def test_an_image_in_a_result_is_sent_as_an_image_and_stored_once(tmp_path):
    def look():
        return {"view": image_part(b"\x89PNG pixels")}

    agent = react("Action: look()", "Action: look()", DONE, toolset=[look])
    run(agent)
    text, image = agent.llm.said(1)
    assert (text["text"], image) == (
        'Observation: {"view": "[image]"}',
        image_part(b"\x89PNG pixels"),
    )
    assert [path.read_bytes() for path in tmp_path.glob("runs/*/assets/*")] == [b"\x89PNG pixels"]


class RejectsOnce(Critic):
    def __init__(self, **verdict):
        self.verdict, self.calls = verdict, 0

    def evaluate(self, state, decision, results):
        self.calls += 1
        return self.verdict if self.calls == 1 else CriticResult(score=1.0)


def test_a_retry_withdraws_the_answer_and_patches_the_next_step_only():
    critic = RejectsOnce(
        action="retry",
        reason="Use a tool.",
        instruction_patch="Never guess.",
        modified_prompt="New prompt.",
        state_patch={"task": "patched", "hint": 1},
    )
    agent = react("Final Answer: 4", ADD, DONE, system_prompt="Old prompt.")
    result = run(agent, critics=[critic])
    assert (result.final_result, result.step_count, critic.calls) == ("3", 3, 0)
    first, second, third = (request[0]["content"] for request in agent.llm.requests)
    assert first == third and second.startswith("New prompt.") and second.endswith("Never guess.")
    assert "Use a tool." in agent.llm.said(1)
    assert (result.state.task, result.state.metadata) == ("patched", {"hint": 1})
    assert [(t.action, t.score) for t in result.critic_traces] == [
        ("retry", None),
        *[("continue", 1.0)] * 2,
    ]


def test_a_withdrawn_answer_is_no_answer_and_a_stop_outranks_a_retry():
    result = run(react(DONE), critics=[RejectsOnce(action="retry")], max_steps=1)
    assert (result.stop_reason, result.final_result) == ("budget_steps", None)
    critics = [RejectsOnce(action="retry"), RejectsOnce(action="stop")]
    assert run(react(ADD), critics=critics).stop_reason == "critic_stop"
