"""What holds for all five."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from teams.standins import heard, solvable, text_of

import qitos
from qitos import ConfigError, Decision, Model, StateSchema, Task
from qitos.checkpoint import CheckpointConfig, InMemoryCheckpointStore
from qitos.config import Config
from qitos.core.errors import ContextOverflowError
from qitos.core.model import ModelProfile
from qitos.plugins import create
from support.agents import Recorder, react, run
from support.cli import scripted

TESTS = Path(__file__).parents[1]
NAMES = ["self-refine", "reflexion", "lats", "moa", "magentic-one"]
each_template = pytest.mark.parametrize("name", NAMES)


@each_template
def test_it_reruns_with_no_call_and_forks_at_every_step(name):
    prompts = []
    agent, options, answer = solvable(name, lambda model: heard(model, prompts))
    result = run(agent, **options)
    calls = len(prompts)
    assert result.final_result == answer
    assert qitos.rerun(result.run_dir, agent).matched and len(prompts) == calls
    for step in range(result.step_count):
        forked = qitos.fork(result.run_dir, agent, step=step, **options)
        assert (forked.final_result, forked.step_count) == (answer, result.step_count)
        assert qitos.rerun(forked.run_dir, agent).matched


@each_template
def test_it_goes_on_from_a_checkpoint(name):
    agent, options, answer = solvable(name)
    options |= {"checkpoint_store": InMemoryCheckpointStore(), "trace": False}
    options |= {"checkpoint_config": CheckpointConfig("thread")}
    assert run(agent, max_steps=1, **options).stop_reason == "budget_steps"
    assert run(agent, max_steps=20, **options).final_result == answer


@pytest.mark.parametrize("name", [*NAMES, "lats-files", "team"])
def test_it_resumes_after_a_kill_at_points_all_through(name, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    done = subprocess.run(
        [sys.executable, "-m", "teams.kills", name], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-100:] + done.stderr
    assert int(done.stdout.split()[-1]) >= 8


@each_template
@pytest.mark.parametrize("toolsets", [[], ["math"]])
def test_a_model_that_only_ever_answers_is_enough(name, toolsets):
    model = scripted(*["Thought: Easy.\nFinal Answer: 42"] * 20)
    result = Config({"agent": name, "model": model, "toolsets": toolsets}).run("6 times 7?")
    assert (result.final_result, result.stop_reason) == ("42", "final")
    assert qitos.rerun(result.run_dir).matched


@each_template
@pytest.mark.parametrize("toolset", [[], ["math"]])
def test_garbage_is_no_error(name, toolset):
    lines = (TESTS / "parsers/cases/small_model_outputs.jsonl").read_text().splitlines()
    garbage = [
        text for line in lines for text in json.loads(line).values() if isinstance(text, str)
    ]
    for replies in ([""], garbage):
        agent = create("agent", {"use": name, "llm": Recorder(*replies), "toolset": toolset})
        result = run(agent, trace=False)
        assert result.error is None and result.stop_reason in ("final", "critic_stop")


class Rambler(Model):
    """Fills a third of its window with each reply, and counts more tokens than is estimated."""

    def __init__(self, window):
        self.window = window

    @property
    def profile(self):
        return ModelProfile("rambler", context_window=self.window)

    def generate(self, messages, **options):
        if len(text_of(messages)) > 6000:
            raise ContextOverflowError("Too long.")
        return "and so on " * 200


@each_template
@pytest.mark.parametrize("window", [None, 2048])
def test_long_tasks_and_replies_are_cut_to_fit(name, window):
    result = run(
        create("agent", {"use": name, "llm": Rambler(window)}), "word " * 2000, trace=False
    )
    assert (result.error, result.stop_reason) == (None, "final")


@each_template
def test_a_next_turn_is_a_new_problem_with_the_conversation_behind_it(name):
    model = Recorder("Final Answer: Paris")
    agent = create("agent", {"use": name, "llm": model})
    first = run(agent, Task("t", "Name a capital.", inputs={"country": "France"}))
    assert "France" in model.said(0)
    model.replies, model.requests = ["Final Answer: Seine"], []
    second = run(agent, "And its river?", continue_from=first)
    assert (second.final_result, second.step_count) == ("Seine", first.step_count)
    assert "assistant: Paris" in model.said(0)


@each_template
def test_a_misspelt_option_is_refused(name):
    with pytest.raises(ConfigError, match='unknown option "system_promt"'):
        Config({"agent": {"use": name, "system_promt": "x"}, "model": scripted()}).check()


@each_template
@pytest.mark.parametrize("is_own_state", [True, False])
def test_its_critic_can_be_asked_outside_a_run(name, is_own_state):
    agent = create("agent", {"use": name, "llm": Recorder("")})
    state = agent.init_state("Add.") if is_own_state else StateSchema(task="Add.")
    failed = agent.critic.evaluate(state, Decision.act([{"name": "add"}]), [{"error": "No."}])
    assert failed.action != "stop"
    answers = (agent.critic.evaluate(state, Decision.final("2"), []) for _ in range(5))
    assert any(verdict.action == "continue" for verdict in answers) and state.final_result == "2"


def test_the_progress_critic_tells_any_agent_that_repeats_itself_to_plan_again():
    agent = react(*["Action: add(a=1, b=1)"] * 4, "Final Answer: 2")
    result = run(agent, critics=["progress"])
    assert [t.step_id for t in result.critic_traces if t.action == "retry"] == [3]
    assert "new plan" in agent.llm.requests[4][0]["content"] and result.final_result == "2"
    assert qitos.rerun(result.run_dir, agent, critics=["progress"]).matched
