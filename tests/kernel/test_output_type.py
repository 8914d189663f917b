"""``output_type``: the answer is a checked value, in a new run and in every replay of it."""

import json
import typing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, TypedDict

import pytest
from click.testing import CliRunner
from models.wire import call, calling, served, tide_tool
from pydantic import BaseModel, Field, RootModel

import qitos
from qitos import AgentRegistry, AgentSpec, ConfigError, Decision, recipes
from qitos.cli._main import cli
from qitos.config import Config
from qitos.core.errors import ModelError
from qitos.kit import ReActAgent
from support.agents import CallsInOrder, Recorder, react, run
from support.cli import scripted, write_config
from support.http import completion


class Invoice(BaseModel):
    number: str
    total: Decimal = Field(gt=0)
    due: date | None = None


@dataclass
class Answer:
    answer: int


class Port(TypedDict):
    name: str


GOOD = '{"number": "A-1", "total": "12.10", "due": "2027-01-31"}'
BAD = '{"number": "A-1", "total": -3}'
INVOICE = Invoice(number="A-1", total=Decimal("12.10"), due=date(2027, 1, 31))
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.mark.parametrize(
    ("output_type", "reply", "value"),
    [
        (Invoice, f"Final Answer: {GOOD}", INVOICE),
        (Invoice, GOOD, INVOICE),
        (Invoice, f"Final Answer: Here it is.\n```json\n{GOOD}\n```", INVOICE),
        (Invoice, f"<think>Hm.</think>\n```json\n{GOOD}\n```", INVOICE),
        (Invoice, f'{{"final_answer": {GOOD}}}', INVOICE),
        (list[Invoice], f'{{"value": [{GOOD}]}}', [INVOICE]),
        (Answer, '{"answer": 42}', Answer(42)),
        (Port, '{"name": "Hull"}', {"name": "Hull"}),
        (Answer, '{"answer": 42, "sure": true}', Answer(42)),
        (dict[str, int], '{"tea": 2}', {"tea": 2}),
        (list[int], "Final Answer: []", []),
        (int, "0", 0),
        (bool, "Final Answer: false", False),
        (str, "Final Answer: 1.10", "1.10"),
        (Literal["yes", "no"], "Final Answer: no", "no"),
        (Literal["yes", "no"], '"no"', "no"),
        (date, '```json\n"2027-01-31"\n```', date(2027, 1, 31)),
        (list[Decimal], "[1.234567890123456789, 2]", [Decimal("1.234567890123456789"), 2]),
        (list[float], "[1.234567890123456789]", [1.234567890123456789]),
        (SCHEMA, '{"n": 3}', {"n": 3}),
    ],
)
def test_an_answer_is_read_as_its_type(output_type, reply, value):
    agent = react(reply, model_protocol="json_decision_v1" if "final_answer" in reply else None)
    result = run(agent, output_type=output_type)
    assert (result.final_result, result.stop_reason, result.step_count) == (value, "final", 1)
    assert type(result.final_result) is type(result.state.final_result) is type(value)
    assert "JSON Schema" in agent.llm.requests[0][0]["content"]


@pytest.mark.parametrize(
    ("output_type", "bad", "complaint", "good"),
    [
        (Invoice, BAD, "total: Input should be greater than 0", GOOD),
        (Invoice, "It is A-1.", "Invalid JSON", GOOD),
        (SCHEMA, '{"n": "3"}', "n: '3' is not of type 'integer'", '{"n": 3}'),
    ],
)
def test_a_failed_check_goes_back_for_repair(output_type, bad, complaint, good):
    agent = react(f"Final Answer: {bad}", f"Final Answer: {good}")
    result = run(agent, output_type=output_type)
    assert complaint in agent.llm.said()
    assert (result.stop_reason, result.step_count) == ("final", 2)
    report = qitos.rerun(result.run_dir, agent)
    assert report.matched, report.divergence
    assert report.result.final_result == result.final_result


def test_an_answer_that_stays_wrong_is_never_returned():
    result = run(agent := react(BAD), output_type=Invoice)
    assert (result.final_result, result.stop_reason) == (None, "unrecoverable_error")
    assert (result.step_count, "greater than 0" in result.error) == (4, True)
    assert qitos.rerun(result.run_dir, agent).matched
    assert react(BAD).run("Bill.", max_steps=2, output_type=Invoice) is None


def test_it_resumes_forks_and_goes_on_to_a_next_turn():
    agent = react(BAD, ModelError("It is down."), GOOD)
    failed = run(agent, output_type=Invoice)
    resumed = qitos.resume(failed.run_dir, agent)
    assert resumed.final_result == qitos.resume(failed.run_dir, agent).final_result == INVOICE
    for step in range(3):
        fork = qitos.fork(failed.run_dir, agent, step=step)
        assert fork.final_result == INVOICE
        assert qitos.rerun(fork.run_dir, agent).matched
    assert qitos.fork(failed.run_dir, react("7"), step=1, output_type=int).final_result == 7
    assert react("Final Answer: Yes.").run("Paid?", continue_from=resumed) == "Yes."


@pytest.mark.parametrize(
    ("output_type", "reply"),
    [
        (list[Invoice], f"[{GOOD}]"),
        (typing.List[typing.Optional[Invoice]], "[null]"),  # noqa: UP006, UP045
        (Answer | Invoice | None, GOOD),
        (RootModel[list[Invoice]], f"[{GOOD}]"),
        (dict[str, tuple[date, ...]], '{"a": ["2027-01-31"]}'),
        (Literal["a:b", "it's", -1], '"a:b"'),
    ],
)
def test_a_replay_finds_a_type_that_is_made_of_others(output_type, reply):
    result = run(agent := react(reply), output_type=output_type)
    report = qitos.rerun(result.run_dir, agent)
    assert (result.stop_reason, report.matched) == ("final", True)
    assert report.result.final_result == result.final_result


def test_a_config_names_a_list_of_a_type():
    config = Config({"model": scripted('["2027-01-31"]'), "output_type": "list[datetime:date]"})
    assert config.run("When?").final_result == [date(2027, 1, 31)]


def test_what_is_no_number_in_json_goes_back_for_repair():
    assert react("Final Answer: NaN", "Final Answer: 1.5").run("?", output_type=float) == 1.5


def test_a_type_that_cannot_be_imported_is_passed_again_and_a_changed_one_diverges():
    at_least_one = Annotated[list[Invoice], Field(min_length=1)]
    result = run(agent := react(f"[{GOOD}]"), output_type=at_least_one)
    with pytest.raises(ConfigError, match=r"output_type.*Pass it again"):
        qitos.rerun(result.run_dir, agent)
    assert qitos.rerun(result.run_dir, agent, output_type=at_least_one).matched
    assert not qitos.rerun(result.run_dir, agent, output_type=list[Port]).matched


@pytest.mark.parametrize(
    ("model", "has_tools", "constrained"),
    [
        ("m", False, [True, True]),
        ("qwen3-8b", False, [True, True]),
        ("m", True, [False, True]),
        ("gpt-4o", True, [True, True]),
        ("glm-4", False, [False, False]),
    ],
)
def test_the_server_holds_the_reply_to_the_schema_where_it_can(model, has_tools, constrained):
    with served(completion(BAD), completion(GOOD), model=model) as (llm, server):
        agent = ReActAgent(llm=llm, toolset=[tide_tool([])] if has_tools else [])
        result = run(agent, output_type=Invoice)
    assert result.final_result == INVOICE
    assert ["response_format" in sent for sent in server.sent] == constrained
    assert ("tools" in server.sent[1]) == (model == "gpt-4o")
    assert qitos.rerun(result.run_dir, agent).matched


def test_tools_are_called_first_and_a_list_is_asked_for_inside_an_object():
    seen = []
    with served(calling(call("tide")), completion('{"value": [4]}'), model="gpt-4o") as (
        llm,
        server,
    ):
        answer = ReActAgent(llm=llm, toolset=[tide_tool(seen)]).run("When?", output_type=list[int])
    assert (answer, len(seen)) == ([4], 1)
    assert server.sent[0]["response_format"]["json_schema"]["schema"]["type"] == "object"


def test_an_instance_from_an_agents_own_code_is_kept():
    class Decides(CallsInOrder):
        def decide(self, state, observation):
            return Decision.final(INVOICE)

    assert Decides([]).run("Bill.", output_type=Invoice) is INVOICE


def test_a_recipe_is_told_the_schema_and_repairs():
    model = Recorder("A proposal.", BAD, GOOD)
    agent = recipes.MoAOrchestrator(model, proposer_count=1)
    assert agent.run("Bill.", output_type=Invoice) == INVOICE
    assert "JSON Schema" in model.said(0) and "greater than 0" in model.said()


def test_a_handoff_passes_the_type_on_and_a_delegation_does_not():
    clerk = react(GOOD)
    team = AgentRegistry(
        [AgentSpec("clerk", "Bills.", clerk), AgentSpec("aide", "", react("Final Answer: A-1"))]
    )
    tools = [*team.get_delegate_tools(["aide"]), *team.get_handoff_tools(["clerk"])]
    agent = react(
        "Action: delegate_to_aide(task='Which?')", "Action: transfer_to_clerk()", toolset=tools
    )
    result = run(agent, output_type=Invoice)
    assert result.records[0].action_results[0]["final_result"] == "A-1"
    assert result.final_result == INVOICE
    assert "JSON Schema" in clerk.llm.requests[0][0]["content"]
    assert qitos.rerun(result.run_dir, agent).matched


@pytest.mark.parametrize("named", [SCHEMA, "count.json", "counts:Count"])
def test_a_config_names_the_type_or_gives_a_schema(named):
    Path("count.json").write_text(json.dumps(SCHEMA))
    Path("counts.py").write_text("import pydantic\nclass Count(pydantic.BaseModel):\n    n: int\n")
    config = write_config(model=scripted('{"n": "many"}', '{"n": 3}'), output_type=named)
    outcome = json.loads(CliRunner().invoke(cli, ["run", config, "Count.", "--json"]).stdout)
    assert (outcome["final_result"], outcome["steps"]) == ({"n": 3}, 2)
    assert qitos.rerun(outcome["run_dir"]).matched


@pytest.mark.parametrize(
    ("output_type", "cause"),
    [
        ({"n": "integer"}, "not a JSON Schema"),
        ({"type": "text"}, "not a valid JSON Schema"),
        ({"$ref": "other.json"}, "not in it"),
        ("Invoice", "module:attr"),
        ("json:Nothing", "cannot load"),
        ("lost.json", "lost.json"),
        ("threading:Thread", "no form in JSON"),
        (3, "a type"),
        ("json:loads", "a type or a JSON Schema"),
        ("list[print(1)]", "module:attr"),
        ("mine.py:Invoice", 'without ".py"'),
        (["mine:Cat", "mine:Dog"], r"A \| B"),
        ({"type": "string", "enum": [True, False]}, "need quotes"),
        ({"properties": {True: {"type": "string"}}}, "need quotes"),
        ({"type": ["string", None]}, "need quotes"),
    ],
)
def test_a_mistake_in_the_type_is_refused_before_any_call(output_type, cause):
    with pytest.raises(ConfigError, match=f"output_type.*{cause}"):
        Config({"model": scripted("Final Answer: 1"), "output_type": output_type}).check()


def test_an_agent_that_already_had_such_keywords_keeps_them():
    class Older(CallsInOrder):
        def init_state(self, task, output_type, images, deps):
            state = super().init_state(task)
            state.metadata["got"] = [output_type, images, deps]
            return state

    result = run(agent := Older([]), output_type="essay", images=3, deps=["numpy"])
    assert (result.final_result, result.state.metadata["got"]) == ("done", ["essay", 3, ["numpy"]])
    assert qitos.rerun(result.run_dir, agent).matched
