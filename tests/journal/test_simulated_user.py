"""A talk with a simulated user is one run, which reruns, resumes and forks."""

import os
import signal
from pathlib import Path

import pytest

import qitos
from qitos import ConfigError, Decision, Env, ModelResponse, SimulatedUser, TaskBudget, tool
from qitos.engine import Critic, EngineHook
from qitos.kit import ReActAgent
from qitos.recipes import SelfRefineAgent
from qitos.sdk import RunFolder, stream_text
from qitos.tracing import TraceWriter

TASK = "A table, please."
AGENT = ["Final Answer: For how many?", "Action: book(guests=4)", "Final Answer: It is booked."]
USER = ["Four.", "Thanks. ###STOP###"]
CALLS = ["agent 0", "user 0", "agent 1", "book 4", "agent 2", "user 1"]


class Restaurant(Env):
    def reset(self, task=None, workspace=None, **kwargs):
        self.tables = []
        return super().reset(task, workspace)

    def snapshot(self):
        return list(self.tables)

    def restore(self, snapshot):
        self.tables = list(snapshot)


class Talk:
    """Notes each call in a file, which outlives a killed process."""

    def __init__(self, replies=USER, **options):
        self.heard, self.asked, self.log = [], [], Path("calls.log")

        @tool
        def book(guests: int, runtime_context):
            runtime_context["env"].tables.append(guests)
            self.note(f"book {guests}")
            return "ok"

        def waiter(messages):
            self.asked.append(messages)
            return self.reply("agent", AGENT, messages, 0, {"total_tokens": 100, "cost": 1.0})

        def guest(messages):
            self.heard.append(messages)
            written = 0 if "greeting" in options else 1
            return self.reply("user", replies, messages, written, {"total_tokens": 7, "cost": 0.25})

        self.agent = ReActAgent("Serve.", llm=waiter, toolset=[book])
        self.env = Restaurant()
        self.parts = {"user": SimulatedUser(guest, "You are four.", **options), "env": self.env}

    def reply(self, side, script, messages, written, usage):
        turn = sum(message["role"] == "assistant" for message in messages) - written
        self.note(f"{side} {turn}")
        stream_text(script[turn])
        return ModelResponse(script[turn], usage=usage)

    def note(self, call):
        with self.log.open("a") as log:
            print(call, file=log)

    @property
    def calls(self):
        return self.log.read_text().splitlines()

    def run(self, **options):
        return self.agent.run(TASK, return_state=True, **self.parts, **options)


def turns(run_dir):
    return [e["data"] for e in RunFolder(run_dir).events() if e["type"] == "user_turn"]


def texts(messages):
    return [message["content"] for message in messages]


def test_the_user_answers_until_it_ends_the_talk():
    result = (talk := Talk()).run()
    assert (result.final_result, result.stop_reason) == ("It is booked.", "final")
    assert talk.calls == CALLS and talk.env.tables == [4]
    assert texts(talk.asked[1])[1:] == [TASK, AGENT[0], "Four."]
    assert texts(talk.heard[1])[2:] == [TASK, "For how many?", "Four.", "It is booked."]
    assert "You are four." in talk.heard[0][0]["content"] and "You are four" not in str(talk.asked)
    assert turns(result.run_dir) == [
        {"agent": "For how many?", "user": USER[0], "ended": False},
        {"agent": "It is booked.", "user": USER[1], "ended": True},
    ]


def test_the_user_is_outside_the_agents_usage_budget_and_stream():
    class Watcher(EngineHook):
        seen = ""

        def on_model_delta(self, text, channel, engine):
            Watcher.seen += text

    result = Talk().run(budget=TaskBudget(max_tokens=201), hooks=[Watcher()])
    assert (result.stop_reason, Watcher.seen) == ("final", "".join(AGENT))
    assert (result.total_tokens, result.cost) == (300, 3)
    assert (result.user_usage["total_tokens"], result.user_cost) == (14, 0.5)
    summary = RunFolder(result.run_dir).manifest()["summary"]
    assert (summary["cost"], summary["user"]["cost"], summary["user"]["turns"]) == (3, 0.5, 2)


def test_the_terminal_shows_both_sides(capsys):
    Talk().run(render=True)
    assert "Agent: For how many?\n  User: Four." in capsys.readouterr().out


def test_after_a_greeting_the_user_speaks_first_and_the_task_instructs_the_agent():
    result = (talk := Talk(["Hello!", *USER], greeting="Good evening.")).run()
    system, first = texts(talk.asked[0])
    assert system.startswith(f"Serve.\n\n{TASK}") and first == "Hello!"
    assert texts(talk.heard[0])[1:] == ["Good evening."] and turns(result.run_dir)[0]["opening"]
    assert qitos.rerun(result.run_dir, talk.agent, **talk.parts).matched


def test_a_rerun_calls_nothing_and_notices_another_persona():
    result = (talk := Talk()).run()
    report = qitos.rerun(result.run_dir, talk.agent, **talk.parts)
    assert report.matched and report.result.user_cost == 0.5 and talk.calls == CALLS
    other = SimulatedUser(talk.parts["user"].model, "You are five.")
    assert "You are five." in qitos.rerun(result.run_dir, talk.agent, user=other).divergence.diff
    with pytest.raises(ConfigError, match="Pass it again, as user="):
        qitos.resume(result.run_dir, talk.agent, env=talk.env)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("kind", ["result", "user_turn", "step_end"])
@pytest.mark.parametrize("step", [0, 2])
def test_a_killed_talk_resumes_and_repeats_no_call(kind, step):
    class Killer(EngineHook):
        def on_event(self, event, engine):
            if (event["type"], event["step"]) == (kind, step) and "user" in event.get(
                "path", "user"
            ):
                os.kill(os.getpid(), signal.SIGKILL)

    talk = Talk()
    if (child := os.fork()) == 0:
        try:
            talk.run(trace=TraceWriter("runs", "talk"), hooks=[Killer()])
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    result = qitos.resume("runs/talk", talk.agent, **talk.parts)
    assert (result.final_result, result.cost, result.user_cost) == ("It is booked.", 3, 0.5)
    assert talk.calls == CALLS and len(turns("runs/talk")) == 2


def test_a_fork_gives_another_user_the_talk_so_far():
    result = Talk().run()
    other = Talk(["unused", "Never mind. BYE"], stop_word="BYE")
    forked = qitos.fork(result.run_dir, other.agent, step=2, **other.parts)
    assert [turn["user"] for turn in turns(forked.run_dir)] == ["Four.", "Never mind. BYE"]
    assert "Four." in texts(other.heard[0]) and other.env.tables == [4]
    assert forked.user_usage["calls"] == 2
    assert qitos.rerun(forked.run_dir, other.agent, **other.parts).matched


def test_a_talk_that_the_budget_cuts_short_has_no_answer_and_can_go_on():
    result = (talk := Talk()).run(max_steps=1)
    assert (result.stop_reason, result.final_result) == ("budget_steps", None)
    resumed = qitos.resume(result.run_dir, talk.agent, max_steps=5, **talk.parts)
    assert resumed.final_result == "It is booked." and talk.calls == CALLS


def test_the_user_never_hears_an_answer_that_a_critic_sent_back():
    class Picky(Critic):
        def evaluate(self, state, decision, results):
            return {"action": "continue" if state.current_step else "retry"}

    result = Talk(["###STOP###"]).run(critics=[Picky()])
    assert [turn["agent"] for turn in turns(result.run_dir)] == ["It is booked."]


def test_an_empty_reply_is_a_failure_of_the_users_model():
    result = Talk([" "]).run()
    assert "simulated user" in result.error and result.final_result is None


def test_an_agent_that_decides_in_code_finds_the_reply_in_its_observation():
    class Echo(ReActAgent):
        def decide(self, state, observation):
            return Decision.final(f"You said {observation['user']}")

    user = SimulatedUser({"use": "scripted", "replies": USER})
    assert Echo().run(TASK, user=user, trace=False) == "You said Four."
    with pytest.raises(ConfigError, match="cannot talk"):
        SelfRefineAgent(llm=lambda messages: "Hm.").run(TASK, user=user, trace=False)


def test_any_other_user_still_goes_to_init_state():
    class Greeter(ReActAgent):
        def init_state(self, task, user):
            return qitos.StateSchema(task=task, metadata={"user": user})

    agent = Greeter(llm=lambda messages: "Final Answer: Hello.")
    assert agent.run(TASK, user="ada", return_state=True).state.metadata == {"user": "ada"}
