"""Whichever model wrote it and whoever asked for it, an unfinished reply is never used."""

import pytest

from qitos import ModelResponse, recipes
from qitos.kit.critic import JudgeCritic
from qitos.sdk import CutOffError, HistoryMessage, TokenCounter, create
from support.agents import CallsInOrder, Recorder, native, react, run

HALF = "After adding the rent, the wages and the stock for all twelve months, the total comes to 1"
HELLO = [{"role": "user", "content": "Hello"}]


def cut(text, reason="length"):
    return ModelResponse(text, finish_reason=reason)


@pytest.mark.parametrize(
    "reason",
    ["length", "MAX_TOKENS", "content_filter", "SAFETY", "error", "MALFORMED_FUNCTION_CALL"],
)
def test_a_model_of_ones_own_is_held_to_the_same_rule(reason):
    half = native(("add", '{"a": 1, "b": 2}'), text="Final Answer: 1", finish_reason=reason)
    result = run(react(half, "Final Answer: 12"))
    assert not any(record.actions for record in result.records)
    assert result.final_result == "12" or (result.final_result is None and reason in result.error)


@pytest.mark.parametrize("reason", ["stop", "end_turn", "stop_sequence", "tool_calls", "eos", None])
def test_other_endings_are_whole(reason):
    assert run(react(cut("Final Answer: 12", reason))).final_result == "12"


@pytest.mark.parametrize(
    "kind", ["SelfRefineAgent", "ReflexionAgent", "LATSAgent", "MoAOrchestrator"]
)
def test_no_recipe_answers_with_half_a_reply(kind):
    assert run(getattr(recipes, kind)(llm=Recorder(cut(HALF)))).final_result is None


def test_half_a_grade_is_no_grade():
    judge = JudgeCritic(Recorder(cut("Feedback: poor.\nScore: 1")))
    [verdict] = run(react("Final Answer: 12"), critics=[judge]).critic_traces
    assert verdict.score is None
    assert "cut off" in verdict.reason


def test_half_a_summary_gives_way_to_an_extract():
    from qitos.kit.history.summary import write_summary

    llm, messages = create("model", Recorder(cut(HALF))), [HistoryMessage("user", 0, "Add up.")]
    text, how = write_summary(llm, messages, 500, 1000, TokenCounter())
    assert (text, how["method"]) == ("user: Add up.", "extractive")


def test_an_agents_own_call_gets_half_a_reply_only_if_it_set_the_limit():
    class Asks(CallsInOrder):
        def reduce(self, state, observation, decision):
            with pytest.raises(CutOffError, match="max_tokens"):
                self.llm(HELLO)
            state.final_result = self.llm(HELLO, max_tokens=1)
            return state

    assert run(Asks([], llm=Recorder(cut("Yes")))).final_result == "Yes"


def test_outside_a_run_half_a_reply_comes_with_a_warning():
    with pytest.warns(RuntimeWarning, match="cut off"):
        assert create("model", Recorder(cut("Ye")))(HELLO) == "Ye"
