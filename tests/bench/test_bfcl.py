import json
from pathlib import Path

import jsonschema
import pytest

from qitos import Action, Decision
from qitos.bench import Submission
from qitos.core.errors import ConfigError
from qitos.plugins import create
from support.http import completion, serve

# Their keys ask for a value or a parameter that BFCL's own checker then refuses.
FAULTY_KEYS = {
    *("simple_java_36", "simple_java_64", "simple_java_65"),
    *("live_simple_106-63-0", "live_simple_112-68-0"),
    *("live_multiple_862-181-3", "live_multiple_964-207-0"),
}


@pytest.fixture(scope="module")
def samples():
    return list(create("benchmark", "bfcl").samples())


def passing(samples, change):
    scorer = create("scorer", "bfcl")
    scores = (scorer.score(Submission(s, change(s.solution.answer))) for s in samples)
    return {sample.task.id for sample, score in zip(samples, scores, strict=True) if score.success}


def test_its_own_answers_pass(samples):
    assert len(samples) == 3641
    assert {s.task.id for s in samples} - passing(samples, list) == FAULTY_KEYS


def changing_the_first(change):
    return lambda calls: [dict([change(*next(iter(calls[0].items())))]), *calls[1:]]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda calls: calls[1:],
        lambda calls: calls + calls[:1],
        changing_the_first(lambda name, arguments: (f"{name}2", arguments)),
        changing_the_first(lambda name, arguments: (name, arguments | {"invented": 1})),
        changing_the_first(lambda name, arguments: (name, dict.fromkeys(arguments or "x", "zzz"))),
    ],
)
def test_spoilt_answers_fail(samples, spoil):
    assert passing([s for s in samples if s.expected["truth"]], spoil) == set()


def test_functions_are_offered_as_json_schemas(samples):
    for sample in samples[::40]:
        for function in sample.tools[0]["functions"]:
            jsonschema.Draft202012Validator.check_schema(function["parameters"])


def reply(calls, protocol, request):
    actions = [Action(name, arguments) for call in calls for name, arguments in call.items()]
    if protocol != "native_tools_v1":
        decision = Decision.act(actions) if actions else Decision.final("I cannot.")
        return completion(create("protocol", protocol).write(decision))
    offered = {tool["function"]["name"] for tool in request.json.get("tools", ())}
    wired = {a.name: next(n for n in offered if n.split("_")[-1] in a.name) for a in actions}
    wired |= {a.name: name for a in actions if (name := a.name.replace(".", "_")) in offered}
    functions = [{"name": wired[a.name], "arguments": json.dumps(a.args)} for a in actions]
    tool_calls = [
        {"id": f"c{n}", "type": "function", "function": f} for n, f in enumerate(functions)
    ]
    return completion(tool_calls=tool_calls) if actions else completion("I cannot.")


def run(bench, rows, categories, protocol, answers):
    pending = iter(answers)
    with serve(lambda request: reply(next(pending), protocol, request)) as server:
        model = {"use": "openai-compatible", "base_url": server.url, "max_retries": 0}
        data = {
            "config": {"model": model, "protocol": protocol},
            "benchmark": {"use": "bfcl", "categories": categories},
            "limit": len(answers),
            "concurrency": 1,
        }
        Path("e.json").write_text(json.dumps(data))
        bench("run", "e.json", "-o", "out")
    assert len(server.requests) == len(answers)
    return [row["success"] for row in rows()]


PROTOCOLS = ["native_tools_v1", "react_text_v1", "json_decision_v1", "xml_decision_v1"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_first_replys_calls_are_the_answer(bench, rows, samples, protocol):
    right = [s.solution.answer for s in samples if s.metadata["category"] == "parallel"]
    answers = [right[0], right[1][:1], right[2][::-1], []]
    assert run(bench, rows, "parallel", protocol, answers) == [True, False, True, False]
    bench("score", "out")
    assert [row["success"] for row in rows()] == [True, False, True, False]


@pytest.mark.parametrize("protocol", PROTOCOLS[:2])
def test_a_dotted_name_is_kept_and_a_quoted_number_is_wrong(bench, rows, samples, protocol):
    answers = [sample.solution.answer for sample in samples[:2]]
    assert "." in next(iter(answers[1][0]))
    answers[0] = [{name: {k: str(v) for k, v in a.items()}} for name, a in answers[0][0].items()]
    assert run(bench, rows, ["simple_python"], protocol, answers) == [False, True]


@pytest.mark.parametrize("protocol", PROTOCOLS[:2])
def test_an_irrelevant_function_must_not_be_called(bench, rows, samples, protocol):
    second = [s for s in samples if s.metadata["category"] == "irrelevance"][1]
    call = {second.expected["functions"][0]["name"]: {}}
    assert run(bench, rows, "irrelevance", protocol, [[], [call]]) == [True, False]


def test_a_multi_turn_category_is_refused():
    with pytest.raises(ConfigError, match="not a single-turn category"):
        create("benchmark", {"use": "bfcl", "categories": "multi_turn_base"})
