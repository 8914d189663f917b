"""Records of another version. Here a change of the program stands in for a change of QitOS."""

import json
from pathlib import Path

import pytest
from release.parts import Coded, page, pay
from release.scene import CALLS, action, script

import qitos
from qitos import Action, Decision
from qitos.config import Config
from qitos.engine import DivergenceError
from qitos.kit import ReActAgent
from qitos.tracing import Trace

CHANGED = f"QitOS itself has changed since this was recorded, from 0.1.5 to {qitos.__version__}"
PAYMENTS = [*(action("pay", amount=n) for n in range(4)), "Final Answer: Done."]


def aged(result, killed=False):
    """The run as 0.1.5 would have left it, if ``killed`` just before its last step ended."""
    path = Path(result.run_dir, "events.jsonl")
    events = [json.loads(line) for line in path.read_text().splitlines()]
    assert events[0]["qitos_version"] == qitos.__version__
    events[0]["qitos_version"] = "0.1.5"
    path.write_text("".join(f"{json.dumps(e)}\n" for e in events[: -2 if killed else None]))
    CALLS.clear()
    return result.run_dir


def payer(prompt):
    return ReActAgent(prompt, llm=script(*PAYMENTS), toolset=[pay])


def test_only_the_steps_of_another_version_may_differ(caplog):
    run_dir = aged(payer("Pay.").run("Go.", 2, True))
    assert CHANGED in str(qitos.rerun(run_dir, payer("Pay up.")).divergence)

    qitos.resume(run_dir, payer("Pay up."), max_steps=3)
    assert CALLS == ["pay"] and caplog.text.count(CHANGED) == 1
    [warning] = (e["data"] for e in Trace(run_dir).events if e["type"] == "warning")
    assert CHANGED in warning["message"]

    with pytest.raises(DivergenceError, match="Step 2 differs") as refusal:
        qitos.resume(run_dir, payer("Pay now."), max_steps=9)
    assert "QitOS itself" not in str(refusal.value)
    assert qitos.resume(run_dir, payer("Pay up."), max_steps=9).final_result == "Done."
    assert CALLS == ["pay"] * 2


def paying_to(payee, note="old"):
    def choose(agent, state):
        state.metadata["note"] = note
        if state.current_step == 3:
            return Decision.final("Done.")
        return Decision.act([Action("pay", {"amount": 1, "payee": payee(state.current_step)})])

    return Coded(choose, toolset=[pay])


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        (3.1, "3.10", True),
        ("[redacted] Ltd", "Acme Ltd", True),
        ("<a>1</a><b>x &amp; y</b>", {"a": 1, "b": "x & y"}, True),
        ('["a", "b"]', ["a", "b"], True),
        ("null", None, True),
        ("Ann", "Bo", False),
        (5, "15", False),
        ("[redacted] Ltd", "Acme Inc", False),
        ("<a>1</a>", {"a": 2}, False),
        (["a"], ["a", "b"], False),
    ],
)
def test_a_result_goes_only_to_the_same_call(old, new, is_same):
    result = paying_to(lambda step: old).run("Go.", 1, True)
    run_dir, agent = aged(result, killed=True), paying_to(lambda step: new)
    if is_same:
        assert qitos.resume(run_dir, agent).records[0].action_results == (
            result.records[0].action_results
        )
    else:
        with pytest.raises(DivergenceError, match="arguments"):
            qitos.resume(run_dir, agent)
    assert not CALLS


def test_a_finished_step_that_now_makes_other_calls_stands_as_recorded():
    run_dir = aged(paying_to(lambda step: "Ann").run("Go.", 2, True))
    agent = paying_to(lambda step: "Bo" if step else "Ann", note="new")
    result = qitos.resume(run_dir, agent, max_steps=9)
    assert [r.action_results[0]["to"] for r in result.records[:3]] == ["Ann", "Ann", "Bo"]
    assert (result.final_result, CALLS) == ("Done.", ["pay"])


def test_other_calls_are_refused_where_nothing_else_has_changed():
    run_dir = aged(paying_to(lambda step: "Ann").run("Go.", 2, True))
    with pytest.raises(DivergenceError, match=CHANGED):
        qitos.resume(run_dir, paying_to(lambda step: "Bo"), max_steps=9)


@pytest.mark.parametrize(("before", "after"), [(0, 150), (150, 0)])
def test_a_summary_that_moves_is_not_given_a_decisions_reply(before, after):
    def reader(padding):
        llm = script(*(action("page", number=n) for n in range(12)), context_window=1500)
        history = {"use": "token-budget-summary", "llm": script(*["A summary."] * 20)}
        return ReActAgent(
            "Read on. " + "Take care. " * padding, llm=llm, toolset=[page], history=history
        )

    def summarised(result):
        return [e["step"] for e in result.events if e["type"] == "compaction"]

    first = reader(before).run("Read.", 11, True)
    assert summarised(first) != summarised(reader(after).run("Read.", 11, True))
    result = qitos.resume(aged(first), reader(after), max_steps=12)
    assert [r.decision.actions[0].args["number"] for r in result.records] == list(range(12))
    assert CALLS == ["page"]
    spent = sum(e["usage"]["total_tokens"] for e in result.events if "usage" in e)
    assert result.total_tokens == spent


def test_a_fork_does_not_repeat_a_first_call_that_was_redacted_otherwise():
    class Eager(ReActAgent):
        def init_state(self, task, **kwargs):
            self.tool_registry.call("pay", amount=1, payee=self.config["payee"])
            return super().init_state(task)

    def eager(payee):
        return Eager(llm=script(PAYMENTS[0], PAYMENTS[-1]), toolset=[pay], payee=payee)

    run_dir = aged(eager("[redacted] Ltd").run("Go.", return_state=True))
    assert (qitos.fork(run_dir, eager("Acme Ltd"), step=1).final_result, CALLS) == ("Done.", [])


class BornAware(ReActAgent):
    def __init__(self, llm, toolset=None):
        super().__init__(f"You have {llm.profile.context_window} tokens.", llm=llm, toolset=toolset)


def test_a_rerun_gives_each_agent_its_models_profile():
    member = {"description": "Helps.", "agent": "release.touched:Aware"}
    member["model"] = script("Final Answer: Yes.", context_window=7000)
    lead = script(action("delegate_to_aide", task="Help."), PAYMENTS[-1], context_window=9000)
    keys = {"agent": f"{__name__}:BornAware", "model": lead, "team": {"members": {"aide": member}}}
    result = Config(keys).run("Go.")
    assert result.records[0].action_results[0]["final_result"] == "Yes."
    assert qitos.rerun(result.run_dir).divergence is None
