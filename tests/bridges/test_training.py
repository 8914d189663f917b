"""``qitos bench export``."""

import itertools
import json
import urllib.request
from pathlib import Path

import pytest
from click.testing import CliRunner

from qitos.bench import run_experiment
from qitos.bench._cli.commands import bench
from qitos.sdk import ConfigError
from support.http import completion, serve

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def experiment(url, epochs=1, model=None, **config):
    task = {"id": "sum", "objective": "What is 1 + 2?", "expected": "3"}
    Path("tasks.jsonl").write_text(json.dumps(task))
    config["model"] = {"base_url": url, "model": "smol", "stream": False, **(model or {})}
    file = {"benchmark": "tasks.jsonl", "scorer": "exact", "epochs": epochs, "concurrency": 1}
    Path("sums.yaml").write_text(json.dumps(file | {"config": config}))
    run_experiment("sums.yaml", "out")


def export(*flags):
    CliRunner().invoke(bench, ["export", "out", "-o", "rows.jsonl", *flags], catch_exceptions=False)
    return [json.loads(line) for line in Path("rows.jsonl").read_text().splitlines()]


@pytest.fixture
def server():
    """Each trial makes the same call under another id, and then two of three answer wrongly."""
    answers, ids = iter("434"), itertools.count()

    def answer(request):
        if request.json["messages"][-1]["role"] == "tool":
            body = completion(text := next(answers))
            tokens = {"token_ids": [int(text)], "logprobs": {"content": [{"logprob": -0.5}]}}
            return {"choices": [body["choices"][0] | tokens], "prompt_token_ids": [7, 8]}
        function = {"name": request.json["tools"][0]["function"]["name"], "arguments": '{"a": 1}'}
        return completion(tool_calls=[{"id": f"c{next(ids)}", "function": function}])

    Path("exported_tools.py").write_text("def look(a: int) -> str:\n    return 'Nothing.'\n")
    with serve(answer) as server:
        toolsets = [{"use": "exported_tools:look", "namespace": "my"}]
        model = {"system_prompt": "Be exact."}
        experiment(server.url, 3, model, toolsets=toolsets, protocol="native_tools_v1")
        yield server


def test_rows_are_what_the_server_was_sent(server):
    rows, requests = export(), [r.json for r in server.requests if r.body]
    assert len(rows) == len(requests) == 6
    for row, request in zip(rows, requests, strict=True):
        for message in request["messages"]:
            message["content"] = message["content"] or ""
            for call in message.get("tool_calls", ()):
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        assert (row["prompt"], row["tools"]) == (request["messages"], request["tools"])
    assert rows[0]["completion"] == rows[1]["prompt"][-2:-1]
    assert [row["reward"] for row in rows] == [0, 0, 1, 1, 0, 0]

    calling, answering = export("--min-score", "1")
    assert answering["completion"] == [{"role": "assistant", "content": "3"}]
    assert (answering["group"], answering["group_rewards"]) == ("default/sum", [0, 1, 0])
    recorded = [answering[key] for key in ("prompt_ids", "completion_ids", "logprobs")]
    assert recorded == [[7, 8], [3], [-0.5]] and "logprobs" not in calling


def test_a_pair_is_where_two_trials_part_and_no_rows_leave_the_file_alone(server):
    (pair,) = export("--format", "preference")
    assert (pair["chosen"][0]["content"], pair["rejected"][0]["content"]) == ("3", "4")
    assert (pair["step"], pair["prompt"][-1]["role"], pair["chosen_reward"]) == (1, "tool", 1)
    with pytest.raises(ConfigError, match="no rows"):
        export("--min-score", "2")
    assert json.loads(Path("rows.jsonl").read_text()) == pair
    with pytest.raises(ConfigError, match="holds the results"):
        export("-o", "out/results.jsonl")


def post(url, body):
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


def test_smollm2s_own_template_gives_the_prompt_that_llama_cpp_saw(llama_url):
    from huggingface_hub import hf_hub_download
    from jinja2.sandbox import SandboxedEnvironment
    from tokenizers import Tokenizer

    def file(name):  # tests/tinymodel/serve has downloaded it
        return hf_hub_download(TOKENIZER, name, local_files_only=True)

    seen = []

    def forward(request):
        if not request.body:
            return {"data": [{"id": "smol"}]}
        reply = post(f"{llama_url}/chat/completions", request.body)
        prompt = post(f"{llama_url.removesuffix('/v1')}/apply-template", request.body)["prompt"]
        seen.append((prompt, reply["usage"]["prompt_tokens"], reply["choices"][0]["message"]))
        return reply

    agent = {"use": "react", "examples": [["What is 2 + 2?", "4"]], "system_prompt": "Réponds."}
    model = {"system_prompt": "Be exact.", "temperature": 0, "max_tokens": 40}
    model["extra_body"] = {"stop": [".", "\n"]}  # so that the reply is not cut off
    with serve(forward) as server:
        experiment(server.url, model=model, agent=agent, max_steps=1, protocol="native_tools_v1")
    source = json.loads(Path(file("tokenizer_config.json")).read_text())["chat_template"]
    template = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(source)
    ((prompt, tokens, said),), (row,) = seen, export()
    assert template.render(messages=row["prompt"], add_generation_prompt=True) == prompt
    assert len(Tokenizer.from_file(file("tokenizer.json")).encode(prompt)) == tokens
    whole = template.render(messages=row["prompt"] + row["completion"])
    assert whole == f"{prompt}{said['content']}<|im_end|>\n"
