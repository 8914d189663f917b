"""Token probabilities and ids."""

import json

import pytest
from models.wire import (
    HELLO,
    delta,
    events,
    response,
    run,
    said,
    served,
    tools,
)

import qitos
from qitos.kit import ReActAgent
from qitos.models import (
    GeminiModel,
)
from support.http import completion

TOKENS = [{"token": t, "logprob": -0.5, "top_logprobs": []} for t in ("o", "k")]


def chunk(index):
    piece = delta("stop" if index else None, content=TOKENS[index]["token"])
    piece["choices"][0] |= {"logprobs": {"content": [TOKENS[index]]}, "token_ids": [7 + index]}
    return piece | ({} if index else {"prompt_token_ids": [1, 2]})


def test_logprobs_and_token_ids_are_recorded_and_never_sent_back():
    options = {"top_logprobs": 2, "return_token_ids": True, "stream": True}
    with served(events(chunk(0), chunk(1)), **options) as (llm, server):
        result = run(llm)
    assert server.sent[0].items() >= (options | {"logprobs": True}).items()
    with open(f"{result.run_dir}/events.jsonl") as lines:
        (value,) = [
            e["value"] for e in map(json.loads, lines) if "token_ids" in str(e.get("value"))
        ]
    assert (value["logprobs"], value["token_ids"]) == (TOKENS, [7, 8])
    assert value["prompt_token_ids"] == [1, 2] and "extra" not in value
    assert qitos.rerun(result.run_dir, ReActAgent(llm=llm, toolset=[])).matched


def test_logprobs_on_the_other_apis():
    item = said("ok")
    item["content"][0]["logprobs"] = TOKENS
    with served(response(item), api_mode="responses", logprobs=True) as (llm, server):
        assert llm.generate(HELLO, tools=tools("t")).logprobs == TOKENS
    assert "message.output_text.logprobs" in server.sent[0]["include"]
    chosen = {"chosenCandidates": [{"token": "ok", "tokenId": 7, "logProbability": -1}]}
    candidate = {"content": {"parts": [{"text": "ok"}]}, "finishReason": "STOP"}
    answer = {"candidates": [candidate | {"logprobsResult": chosen}]}
    with served(answer, cls=GeminiModel, logprobs=True) as (llm, server):
        reply = llm.generate(HELLO)
    assert server.sent[0]["generationConfig"]["responseLogprobs"] is True
    assert (reply.logprobs[0]["logprob"], reply.token_ids) == (-1, [7])


def test_logprobs_that_do_not_come_are_reported():
    with (
        served(completion("ok"), logprobs=True) as (llm, _),
        pytest.warns(UserWarning, match="sent none"),
    ):
        llm(HELLO)
