from pathlib import Path

import pytest
from teams.standins import Lock, SavedLock, locksmith, only_the_right_file, scribe

import qitos
from qitos.core.errors import ModelError
from qitos.recipes import ReflexionAgent, ReflexionCritic
from support.agents import Recorder, react, run


@pytest.mark.parametrize("env", [Lock, SavedLock])
def test_a_reflection_and_a_reset_env_open_the_lock(env):
    agent = ReflexionAgent(llm=locksmith)
    result = run(agent, env=(lock := env()))
    assert (lock.pressed, result.state.scores) == ("ba", [0.0, 1.0])
    assert result.state.reflections == ["Begin with b."]
    assert "Begin with b." in result.critic_traces[0].instruction_patch
    assert qitos.rerun(result.run_dir, agent).matched


def test_without_the_reset_it_stays_jammed():
    assert run(ReflexionAgent(locksmith, reset=False), env=Lock()).state.scores == [0.0] * 4


@pytest.mark.parametrize("trace", [True, False])
def test_files_go_back_but_traces_in_the_workspace_do_not(trace):
    Path("notes.md").write_text("mine")
    agent = ReflexionAgent(scribe, evaluator=only_the_right_file, toolset=["codebase"])
    result = run(agent, workspace=".", trace=trace)
    assert result.state.scores == [0.0, 1.0] and Path("notes.md").read_text() == "mine"
    assert not trace or qitos.rerun(result.run_dir, agent).matched


def test_the_model_judges_when_nothing_else_does():
    model = Recorder("5", "Feedback: Too few.\nScore: 0.1", "Count again.", "6", "Score: 0.9")
    assert ReflexionAgent(model).run("Count.") == "6"
    assert "Too few." in model.said(2) and "Count again." in model.requests[3][0]["content"]


def test_trials_with_no_answer_end_with_none_and_no_error():
    agent = ReflexionAgent(Recorder("Hmm"), toolset=["math"])
    result = run(agent, critics=[ReflexionCritic(max_reflections=1)])
    assert (result.stop_reason, result.step_count, result.error) == ("critic_stop", 2, None)


def test_an_outage_is_no_failed_trial_and_resumes_in_the_middle_of_it():
    model = Recorder("Action: add(a=1, b=2)", ModelError("It is down."), "Final Answer: 3")
    agent = ReflexionAgent(model, evaluator=lambda task, answer: answer == "3", toolset=["math"])
    failed = run(agent)
    assert "It is down." in failed.error and qitos.rerun(failed.run_dir, agent).matched
    result = qitos.resume(failed.run_dir, agent)
    assert (result.final_result, result.state.scores, len(model.requests)) == ("3", [1.0], 3)
    assert qitos.rerun(failed.run_dir, agent).matched


def test_the_critic_reflects_on_any_agents_failed_call():
    agent = react("Action: add(a=1)", "Give b too.", "Final Answer: 1", "Score: 1")
    assert agent.run("Add.", critics=["reflexion"]) == "1"
    assert "Give b too." in agent.llm.requests[2][0]["content"]


def test_an_answer_that_the_judge_did_not_score_is_not_called_a_success():
    result = run(ReflexionAgent(Recorder("5", "Lovely!")))
    assert (result.final_result, result.state.scores) == ("5", [None])
    assert "unchecked" in result.critic_traces[0].reason
    assert any("Lovely!" in e["data"]["message"] for e in result.events if e["type"] == "warning")


def test_a_trial_that_is_only_an_answer_is_shown_to_the_next_with_its_feedback():
    model = Recorder("n // 2", "Wrong operator.", "n / 2")
    agent = ReflexionAgent(model, evaluator=lambda task, answer: (answer == "n / 2", "1, not 1.5"))
    result = run(agent)
    assert model.said(2).endswith("Your last answer:\nn // 2\n\nIts evaluation:\n1, not 1.5")
    assert qitos.rerun(result.run_dir, agent).matched
    qitos.fork(result.run_dir, agent, step=1)
    assert model.requests[3] == model.requests[2]
