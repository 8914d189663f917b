"""Servers' habits, from the wire through the engine and into the trace."""

import json
import re
import threading
from pathlib import Path

import pytest
from models.wire import (
    NOW,
    USAGE,
    call,
    calling,
    delta,
    events,
    recorded,
    refusal,
    run,
    served,
    tide_tool,
)

import qitos
from qitos.core.errors import ConfigError
from qitos.engine.hooks import EngineHook
from qitos.engine.states import RuntimeBudget
from qitos.kit import ReActAgent
from qitos.models import LMStudioModel
from support.http import Reply, completion

DONE = completion("Noon.")
BREST = '{"port": "Brest", "days": 2}'
FAMILIES = ["Qwen/Qwen3-8B", "kimi-k2.5", "MiniMax-M2", "gpt-oss-120b", "gemma-4-31B-it"]
HOSTED = ["gpt-5", "claude-sonnet-4-5", "gemini-2.5-pro", "deepseek-reasoner", "glm-4.6"]


def budget(**limits):
    return {"engine_kwargs": {"budget": RuntimeBudget(**limits)}}


def strict(answer):
    """Refuses what OpenAI, MiniMax and Qwen's template refuse of a history."""

    def check(request):
        messages, waiting = request["messages"], []
        roles = [message["role"] for message in messages]
        if "user" not in roles or "system" in roles[1:]:
            return refusal("No user query found in messages.")
        for message in [*messages, {"role": "end"}]:
            if message["role"] == "tool":
                if not waiting or message["tool_call_id"] != waiting.pop(0):
                    return refusal("must be a response to a preceeding message")
                continue
            calls = message.get("tool_calls", [])
            if waiting or not all(c["id"] for c in calls):
                return refusal("must be followed by tool messages")
            waiting = [c["id"] for c in calls]
        for entry in request.get("tools", []):
            if not re.fullmatch(r"[\w-]{1,64}", entry["function"]["name"]):
                return refusal("does not match pattern", code="invalid_value")
        return answer(request) if callable(answer) else answer

    return check


@pytest.mark.parametrize("model", [*FAMILIES, *HOSTED, "unheard-of"])
def test_one_agent_moves_between_families_by_name(model):
    seen = []
    replies = calling(call("sea_tide", BREST), finish_reason="stop"), DONE
    with served(*map(strict, replies), model=model) as (llm, _):
        result = run(llm, tide_tool(seen, "sea.tide"))
    assert (result.final_result, seen) == ("Noon.", [("Brest", 2)])
    manifest = Path(result.run_dir, "manifest.json").read_text()
    assert f'"family_preset": "{llm.profile.family or "generic"}"' in json.dumps(
        json.loads(manifest)
    )


MARKUP = [
    ("qwen3", f'<tool_call>{{"name": "sea_tide", "arguments": {BREST}}}</tool_call>'),
    (
        "qwen3-coder",
        "Hm.</think><tool_call>\n<function=sea_tide>\n<parameter=port>\nBrest\n</parameter>\n"
        "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
    ),
    (
        "kimi-k2",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.sea_tide:0"
        f"<|tool_call_argument_begin|>{BREST}<|tool_call_end|><|tool_calls_section_end|>",
    ),
    (
        "MiniMax-M2",
        '<minimax:tool_call><invoke name="sea_tide"><parameter name="port">Brest</parameter>'
        '<parameter name="days">2</parameter></invoke></minimax:tool_call>',
    ),
    ("gpt-oss", f"<|channel|>commentary to=functions.sea_tide <|constrain|>json<|message|>{BREST}"),
    ("gemma-4", '<|tool_call>call:sea_tide{port:<|"|>Brest<|"|>,days:2}<tool_call|>'),
]


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize(("model", "text"), MARKUP, ids=[model for model, _ in MARKUP])
def test_a_call_left_in_content_is_run(model, text, is_named):
    seen = []
    with served(completion(text), strict(DONE), model=model if is_named else "m") as (llm, server):
        result = run(llm, tide_tool(seen, "sea.tide"))
    assert (result.final_result, seen) == ("Noon.", [("Brest", 2)])
    assert "High water in Brest." in server.sent[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": "Hm."},
        {"reasoning": "Hm."},
        {"reasoning_details": [{"text": "Hm."}]},
        {"content": "<think>\nHm.\n</think>\n"},
    ],
)
def test_the_assistant_message_goes_back_as_it_came_even_after_a_resume(fields):
    first = calling(call("tide", '{"port":"Brest"}', "functions.tide:0", extra_content={"s": 1}))
    first["choices"][0]["message"].update(fields)
    with served(first, refusal("Down.", 401), DONE) as (llm, server):
        failed = run(llm, tide_tool([]))
        agent = ReActAgent(llm=llm, toolset=[tide_tool([])])
        assert qitos.fork(failed.run_dir, agent, step=1).final_result == "Noon."
    assert [request["messages"][-2] for request in server.sent[1:]] == [
        first["choices"][0]["message"]
    ] * 2


def test_ids_are_made_up_only_where_missing_or_clashing():
    calls = [call("tide", "", id) for id in ("", "same", "same")]
    replies = calling(*calls), calling(call("tide", {"port": "Brest"}, "same")), DONE
    seen = []
    with served(*map(strict, replies)) as (llm, server):
        assert run(llm, tide_tool(seen)).final_result == "Noon."
    past = [c for message in server.sent[-1]["messages"] for c in message.get("tool_calls", [])]
    assert len({c["id"] for c in past[:3]}) == 3
    assert past[1]["id"] == "same"
    assert [json.loads(c["function"]["arguments"]) for c in past] == [{}, {}, {}, {"port": "Brest"}]
    assert len(seen) == 4


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (calling(call("tide", BREST), finish_reason="length"), "cut off"),
        (calling(call("tide", BREST), call("tide", BREST[:14], "c2")), "nothing was run"),
        (calling(call("tide", BREST[:14]), finish_reason="stop"), "nothing was run"),
        (completion(reasoning_content=MARKUP[0][1]), "no answer"),
        (completion("Let me think about", finish_reason="length"), "cut off"),
        (refusal("error parsing tool call: unexpected end", 500), "could not read"),
    ],
)
def test_a_broken_reply_runs_nothing_and_the_model_is_told(answer, told):
    seen = []
    with served(answer, strict(DONE)) as (llm, server):
        result = run(llm, tide_tool(seen))
    assert (result.final_result, seen, len(server.sent)) == ("Noon.", [], 2)
    assert server.sent[1]["messages"][-1]["content"].lower().count(told) == 1


def test_an_invented_observation_is_cut_without_a_stop_word():
    invented = completion('Action: tide(port="Brest")\nObservation: dry\nFinal Answer: never')
    with served(invented, completion("Final Answer: Noon.")) as (llm, server):
        assert run(llm, tide_tool([]), protocol="react_text_v1").final_result == "Noon."
    assert not {"stop", "tools"} & set(server.sent[0])


@pytest.mark.parametrize(
    ("model", "action", "answer"),
    [
        ("m", 'Action: tide(port="Brest")', "Final Answer: Noon."),
        (
            "qwen3",
            '{"action": {"name": "tide", "args": {"port": "Brest"}}}',
            '{"final_answer": "Noon."}',
        ),
    ],
)
def test_a_server_that_refuses_tools_gets_them_in_the_prompt(model, action, answer):
    seen = []
    replies = refusal("m does not support tools"), completion(action), completion(answer)
    with served(*replies, model=model) as (llm, server):
        result = run(llm, tide_tool(seen))
    assert (result.final_result, seen) == ("Noon.", [("Brest", 1)])
    assert ["tools" in request for request in server.sent] == [True, False, False]
    assert "Look up the tide." in server.sent[1]["messages"][0]["content"]
    assert len(recorded(result, "protocol_fallback")) == 1


def test_constrained_decoding_sends_a_schema_in_place_of_tools():
    with served(completion('{"final_answer": "Noon."}'), constrained=True) as (llm, server):
        assert run(llm, tide_tool([])).final_result == "Noon."
    assert "tools" not in server.sent[0]
    assert '"port"' in json.dumps(server.sent[0]["response_format"]["json_schema"]["schema"])


@pytest.mark.parametrize(
    ("too_long", "options"),
    [(refusal("exceeds the context window"), {}), (completion(""), {"cls": LMStudioModel})],
)
def test_overflow_trims_whole_rounds_and_keeps_the_task(too_long, options):
    steps = iter(range(6))

    def answer(request):
        if len(json.dumps(request)) > 14_000:
            return too_long
        step = next(steps, None)
        arguments = json.dumps({"port": f"{step} " * 500})
        return DONE if step is None else calling(call("tide", arguments), call("tide", id="c2"))

    with served(strict(answer), **options) as (llm, server):
        result = run(llm, tide_tool([]))
    assert (result.final_result, result.step_count) == ("Noon.", 7)
    assert len(server.sent) > 7
    assert all("When is high water?" in json.dumps(request) for request in server.sent)


def test_every_run_records_an_adjustment_once():
    def answer(request):
        if "temperature" in request:
            return refusal("invalid temperature")
        return DONE if request["messages"][-1]["role"] == "tool" else calling(call("tide"))

    with served(answer) as (llm, server):
        notes = [recorded(run(llm, tide_tool([])), "model_adjusted") for _ in range(2)]
    note = {"model": "m", "parameter": "temperature", "action": "drop"}
    note["reason"] = "invalid temperature"
    assert notes == [[note | {"remembered": False}], [note | {"remembered": True}]]
    assert len(server.sent) == 5


def test_retries_and_truncation_are_in_the_trace():
    with served(refusal("Busy.", 503, NOW), completion("Noon.", usage=USAGE)) as (llm, _):
        result = run(llm, task="A long story. " * 2000)
    assert [(e["attempt"], e["status"]) for e in recorded(result, "model_retry")] == [(1, 503)]
    assert "truncated" in recorded(result, "warning")[0]["message"]


def test_no_retry_waits_past_the_time_budget():
    with served(refusal("Later.", 429, {"Retry-After": 300})) as (llm, server):
        result = run(llm, **budget(max_runtime_seconds=200))
    assert (len(server.sent), "time budget" in result.error) == (1, True)


def test_a_silent_server_is_left_when_the_time_budget_ends():
    over = threading.Event()
    with served(DONE, lambda _: over.wait(200) and DONE, timeout=200) as (llm, server):
        llm("The first call pays for the imports.")
        result = run(llm, **budget(max_runtime_seconds=0.5))
        over.set()
    assert (result.stop_reason, len(server.sent)) == ("budget_time", 2)


@pytest.mark.parametrize("has_begun", [False, True])
def test_cancelling_a_run_hangs_up_on_a_silent_server(has_begun):
    over = threading.Event()

    def stall():
        engine.cancel()
        yield b" " if over.wait(200) else b""

    def answer(_):
        return Reply(stall() if has_begun else b"".join(stall()))

    with served(answer, DONE, timeout=300) as (llm, server):
        engine = ReActAgent(llm=llm).build_engine()
        result = engine.run("When is high water?")
        assert (result.stop_reason, len(server.sent)) == ("cancelled_immediate", 1)
        over.set()
        assert llm("Is the line free again?") == "Noon."


def test_cost_is_summed_and_stops_the_run():
    step = calling(call("tide"), usage=USAGE)
    with served(step, input_price=100, output_price=1000) as (llm, _):
        result = run(llm, tide_tool([]), **budget(max_cost=0.5))
    assert (result.stop_reason, result.cost) == ("budget_cost", pytest.approx(0.6))


def test_without_prices_cost_is_null_and_a_cost_budget_is_an_error():
    with served(DONE) as (llm, server):
        with pytest.raises(ConfigError, match="max_cost"):
            run(llm, **budget(max_cost=1))
        assert not server.sent
        result = run(llm)
    assert result.cost is None
    assert result.total_tokens > 0 and result.usage["estimated"]


class Listener(EngineHook):
    def __init__(self):
        self.heard = []

    def on_model_delta(self, text, channel, *rest):
        self.heard.append((channel, text))


def test_a_reply_is_streamed_only_when_a_hook_listens():
    stream = events(
        delta(reasoning_content="Hm"), delta(content="No"), delta("stop", content="on.")
    )
    listener = Listener()
    with served(lambda request: stream if request.get("stream") else DONE) as (llm, server):
        assert run(llm).final_result == run(llm, hooks=[listener]).final_result == "Noon."
    assert ["stream" in request for request in server.sent] == [False, True]
    # An end that could begin another test's secret is held back, so the pieces may differ.
    heard = {name: [t for c, t in listener.heard if c == name] for name in ("reasoning", "content")}
    assert {name: "".join(texts) for name, texts in heard.items()} == {
        "reasoning": "Hm",
        "content": "Noon.",
    }
    assert len(heard["content"]) > 1


def test_a_hook_hears_each_piece_before_the_next_is_sent():
    listener, heard = Listener(), threading.Event()
    listener.on_model_delta = lambda *args: heard.set()

    def pieces():
        yield events(delta(content="No"), done=False).body.encode()
        yield events(delta("stop", content="on." if heard.wait(30) else "t heard")).body.encode()

    with served(Reply(pieces())) as (llm, _):
        assert run(llm, hooks=[listener]).final_result == "Noon."


def test_a_run_is_rerun_with_no_server_and_its_trace_holds_no_key():
    key = "sk-never-on-disk-1234"
    replies = refusal(f"{key} is busy", 503, NOW), calling(call("tide", BREST)), DONE
    with served(*replies, api_key=key) as (llm, _):
        result = run(llm, tide_tool([]))
    assert qitos.rerun(result.run_dir, ReActAgent(llm=llm, toolset=[tide_tool([])])).matched
    files = [path for path in Path(result.run_dir).rglob("*") if path.is_file()]
    assert files and not any(key.encode() in path.read_bytes() for path in files)
