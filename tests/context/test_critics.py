"""Each critic, through the real engine."""

import itertools

import pytest

import qitos
from qitos import tool
from qitos.kit import ReActAgent, ReActSelfReflectionCritic
from qitos.kit.critic import JudgeCritic
from qitos.testing._scripted import ScriptedModel
from qitos.tracing import Trace

BAD, GOOD, DONE = "Action: divide(a=1, b=0)", "Action: divide(a=4, b=2)", "Final Answer: 2"


@tool(name="divide")
def divide(a: int, b: int) -> float:
    """Divide a by b."""
    return a / b


def run(replies, critics, tools=(divide,)):
    agent = ReActAgent(llm=ScriptedModel(replies), toolset=list(tools))
    result = agent.run("Halve 4.", 30, True, critics=critics)
    assert qitos.rerun(result.run_dir, agent, critics=critics).matched
    return result


def verdicts(result):
    return [trace.action for trace in result.critic_traces]


def last_turns(result):
    trace = Trace(result.run_dir)
    intents = [e for e in trace.events if e["type"] == "intent" and e["kind"] == "model"]
    return [trace.request(intent)["messages"][-1]["content"] for intent in intents]


@pytest.mark.parametrize("name", ["self-reflection", "react-self-reflection"])
def test_a_failed_call_is_reflected_on_and_a_success_starts_the_count_again(name):
    result = run([BAD, BAD, GOOD, BAD, DONE], [name])
    assert verdicts(result) == ["retry", "retry", "continue", "retry", "continue"]
    assert (result.stop_reason, result.final_result) == ("final", "2")
    assert "Feedback: divide(a=1, b=0) failed" in last_turns(result)[1]
    assert ("Thought" in last_turns(result)[1]) == name.startswith("react")
    notes = result.state.metadata["self_reflections"]
    assert [note["outcome"] for note in notes] == ["error", "error", "error", "pass"]
    assert "division by zero" in notes[0]["failures"][0]["error"]


def test_reflection_stops_after_its_retries_in_every_run():
    critics = [ReActSelfReflectionCritic(max_retries=1)]
    for _ in range(2):
        result = run([BAD, BAD, DONE], critics)
        assert (verdicts(result), result.stop_reason) == (["retry", "stop"], "critic_stop")


def test_pass_through_lets_a_failure_by():
    assert verdicts(run([BAD, DONE], ["pass-through"])) == ["continue", "continue"]


def test_the_loop_guard_warns_then_stops():
    result = run([GOOD] * 9, ["loop-guard"])
    assert verdicts(result) == ["continue", "continue", "retry", "retry", "stop"]
    assert result.stop_reason == "critic_stop"
    assert "same call to divide 3 times" in last_turns(result)[3]


def test_the_loop_guard_sees_a_cycle_and_forgives_a_change():
    cycle = run([GOOD, BAD] * 9, ["loop-guard"])
    assert (cycle.step_count, verdicts(cycle).index("retry")) == (10, 5)
    heeded = run([GOOD, GOOD, GOOD, BAD, GOOD, DONE], ["loop-guard"])
    assert (verdicts(heeded).count("retry"), heeded.stop_reason) == (1, "final")


def test_polling_is_not_a_loop():
    progress = itertools.count()

    @tool(name="poll")
    def poll() -> int:
        """How far the job is."""
        return next(progress)

    assert set(verdicts(run(["Action: poll()"] * 8 + [DONE], ["loop-guard"], [poll]))) == {
        "continue"
    }


def test_the_runs_own_model_judges_and_a_poor_answer_is_sent_back():
    replies = [GOOD, "Final Answer: 3", "Feedback: The tool said 2.\nScore: 0.1", DONE, "Score: 1"]
    result = run(replies, ["judge"])
    assert (verdicts(result), result.final_result) == (["continue", "retry", "continue"], "2")
    _, _, judged, retried, _ = last_turns(result)
    assert "divide(a=4, b=2) -> 2.0" in judged and judged.endswith("Answer:\n3")
    assert retried.endswith("Feedback: The tool said 2.")


def test_the_judge_stops_after_its_retries():
    result = run([DONE] * 3, [JudgeCritic(lambda messages: "Score: 0", max_retries=1)])
    assert (verdicts(result), result.stop_reason) == (["retry", "stop"], "critic_stop")


@pytest.mark.parametrize(
    ("reply", "score", "reason"),
    [
        ('```json\n{"score": 0.9, "feedback": "Fine."}\n```', 0.9, "Fine."),
        ("**Score:** 8/10\nFine.", 0.8, "Fine."),
        ("<think>score: 0</think>Fine. SCORE = 75%", 0.75, "Fine."),
        ("It says Score: 0.2 itself.\nScore: 4 out of 5", 0.8, "It says Score: 0.2 itself."),
        ("Lovely!", None, "The judge gave no score: Lovely!"),
    ],
)
def test_the_judge_reads_other_spellings(reply, score, reason):
    [trace] = run([DONE], [JudgeCritic(lambda messages: reply)]).critic_traces
    assert (trace.action, trace.score, trace.reason) == ("continue", score, reason)
