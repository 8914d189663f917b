import json

import pytest
from teams.standins import director, heard, ledger, specialists

from qitos import AgentRegistry, AgentSpec
from qitos.core.errors import ModelError
from qitos.recipes import MagenticOneOrchestrator, ProgressCritic
from qitos.recipes._ledger import read_ledger
from support.agents import Recorder, react, run


@pytest.mark.parametrize("max_stalls", [1, 3])
def test_stalls_lead_to_a_new_plan_and_the_answer(max_stalls):
    prompts = []
    team = AgentRegistry(specialists(lambda model: heard(model, prompts)))
    result = run(
        MagenticOneOrchestrator(llm=director),
        agent_registry=team,
        critics=[ProgressCritic(max_stalls)],
    )
    state = result.state
    assert (result.final_result, state.plans, state.rounds) == ("4711", 2, max_stalls + 1)
    assert (state.fact_bank, state.task_ledger) == (["GIVEN the web is down"], ["Ask files"])
    assert "GIVEN the web is down" in prompts[-1] and "From web" not in prompts[-1]


@pytest.mark.parametrize("limit", [{"max_stalls": 99, "max_rounds": 4}, {"max_replans": 0}])
def test_with_no_new_plan_it_ends_on_a_guess(limit):
    result = run(MagenticOneOrchestrator(director, specialists(), **limit))
    assert (result.final_result, result.stop_reason, result.state.plans) == ("unknown", "final", 1)


def test_progress_takes_a_stall_off_and_a_loop_adds_one():
    rounds = [{"progress": False}, {}, {"loop": True}, {"progress": False}]
    ledgers = [ledger("web", "Go.", **flags) for flags in rounds]
    model = Recorder("facts", "plan", *ledgers, "facts", "plan", ledger(done=True), "x")
    result = run(MagenticOneOrchestrator(model, specialists(), max_stalls=2))
    assert [t.action for t in result.critic_traces] == [*["continue"] * 3, "retry", "continue"]


def test_a_failed_specialist_is_reported_and_an_isolated_one_hears_only_its_instruction():
    broken = react(ModelError("It is down."))
    model = Recorder("facts", "plan", ledger("a", "Try."), ledger(done=True), "x")
    run(MagenticOneOrchestrator(model, [AgentSpec("a", "", broken, "isolated")]))
    assert broken.llm.said() == "Try." and "It is down." in model.said(3)


def test_with_no_team_one_assistant_has_the_tools():
    work = ["Action: add(a=1, b=2)", "Final Answer: 3"]
    model = Recorder("facts", "plan", "Sure!", ledger("", "Add."), *work, ledger(done=True), "")
    assert MagenticOneOrchestrator(model, toolset=["math"]).run("Add.") == "3"
    assert "was refused" in model.said(3) and model.said(5) == "Observation: 3"


def test_ledgers_as_models_write_them():
    fields = {
        "is_request_satisfied": "No",
        "next_speaker": "WEB ",
        "instruction_or_question": "Go.",
    }
    nested = json.dumps({key: {"reason": "{", "answer": value} for key, value in fields.items()})
    found = read_ledger(f"Here {{it}} is:\n```json\n{nested}\n```", ["web", "files"])
    assert (found.is_request_satisfied, found.next_speaker) == (False, "web")
    for reply in (ledger("nobody", "Go."), ledger("web"), ledger(done="maybe"), '{"a":' * 5000):
        with pytest.raises(ValueError):
            read_ledger(reply, ["web", "files"])
