import pytest
from teams.standins import bisector, near_eleven, text_of, turns

import qitos
from qitos import ConfigError
from qitos.recipes import SelfRefineAgent, SelfRefineCritic
from support.agents import Recorder, react, run

GOOD = "Paris is the capital of France, and has been its seat of government for centuries."


def test_critiques_lead_to_the_answer():
    result = run(SelfRefineAgent(bisector, 5, 1.0, near_eleven))
    assert (result.final_result, result.state.drafts) == ("11", ["8", "12", "10", "11"])
    assert [trace.action for trace in result.critic_traces] == [*["retry"] * 3, "continue"]


def test_the_best_draft_is_returned_at_the_limit():
    result = run(SelfRefineAgent(bisector, 1, 1.0, lambda task, answer: (int(answer) == 8) * 0.9))
    assert result.state.drafts == ["8", "8"]
    result = run(SelfRefineAgent(Recorder("9", "3", "2"), 2, 1.0, near_eleven))
    assert (result.final_result, result.stop_reason) == ("9", "final")


def test_a_budget_gives_the_best_so_far_and_a_resume_goes_on():
    agent = SelfRefineAgent(bisector, 5, 1.0, near_eleven)
    stopped = run(agent, max_steps=2)
    assert (stopped.final_result, stopped.stop_reason) == ("12", "budget_steps")
    assert qitos.rerun(stopped.run_dir, agent).matched
    assert qitos.resume(stopped.run_dir, agent, max_steps=6).final_result == "11"


@pytest.mark.parametrize(
    ("draft", "fault"),
    [("Paris", "short"), (f"Maybe. {GOOD}", "unsure"), (GOOD * 3, "repeats"), ("", "empty")],
)
def test_the_heuristic_names_the_fault_and_calls_no_model(draft, fault):
    model = Recorder(draft, f"Thought: Better.\nFinal Answer: {GOOD}")
    assert SelfRefineAgent(llm=model).run("What is the capital of France?") == GOOD
    assert len(model.requests) == 2 and fault in model.said()


@pytest.mark.parametrize("evaluator", ["self", lambda task, answer: answer == "6 cm"])
def test_the_model_writes_the_critique(evaluator):
    def model(messages):
        if messages[0]["role"] == "system":
            return (
                "Score: 1" if "6 cm" in text_of(messages) else "Feedback: Add units.\nScore: 2/10"
            )
        return "6 cm" if "Add units." in text_of(messages) else "6"

    assert run(SelfRefineAgent(model, evaluator=evaluator)).state.drafts == ["6", "6 cm"]


def test_a_draft_may_use_tools():
    def model(messages):
        return (
            f"Final Answer: {messages[-1]['content']}"
            if turns(messages)
            else "Action: add(a=1, b=2)"
        )

    assert SelfRefineAgent(model, 0, toolset=["math"]).run("Add.") == "Observation: 3"


def test_a_given_critic_governs_the_steps_and_keeps_the_evaluator():
    agent = SelfRefineAgent(Recorder("1"), evaluator=near_eleven)
    result = run(agent, critics=[SelfRefineCritic(max_refinements=14)])
    assert (result.stop_reason, result.state.scores) == ("final", [0.375] * 15)


def test_the_critic_drives_any_agent():
    agent = react("Final Answer: 9", "Action: add(a=1, b=1)", "Final Answer: 2")
    critics = [SelfRefineCritic(1, 1.0, near_eleven)]
    assert [agent.run("Guess.", critics=critics), "too low" in agent.llm.said(1)] == ["9", True]


def test_another_critic_is_heard():
    judge = {"use": "judge", "llm": Recorder("Feedback: In French.\nScore: 0", "Score: 1")}
    model = Recorder(GOOD, f"{GOOD} Voilà.")
    assert SelfRefineAgent(model).run("Say it.", critics=[judge]).endswith("Voilà.")
    assert "In French." in model.said()


def test_an_evaluator_that_breaks_its_contract_is_named():
    with pytest.raises(ConfigError, match="a score from 0 to 1"):
        run(SelfRefineAgent(bisector, evaluator=lambda task, answer: 7))
    with pytest.raises(ConfigError, match=r"takes \(task, answer\)"):
        SelfRefineAgent(bisector, evaluator=lambda answer: 1)
