import json
import re
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

from qitos.bench._execution import runner
from qitos.cli._main import cli
from support.http import completion, serve


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(runner, "FIRST_RETRY_SECONDS", 0.01)


@pytest.fixture
def bench():
    """Runs ``qitos bench``, and checks its exit status."""

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(cli, ["bench", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def rows():
    def read(folder="out"):
        lines = Path(folder, "results.jsonl").read_text().splitlines()
        found = [json.loads(line) for line in lines]
        return sorted(
            found, key=lambda r: (r["metadata"]["arm"], r["task_id"], r["metadata"]["epoch"])
        )

    return read


@pytest.fixture
def server():
    """A model that doubles a number with the add tool, unless ``intercept`` gives a reply."""

    def answer(request):
        if reply := server.intercept(request):
            return reply
        last = request.json["messages"][-1]["content"]
        number = re.findall(r"\d+", last)[-1]
        call = f"Action: add(a={number}, b={number})"
        text = f"Final Answer: {number}" if last.startswith("Observation") else call
        return completion(text, usage={"prompt_tokens": 40, "completion_tokens": 10})

    with serve(answer) as server:
        server.intercept = lambda request: None
        yield server


@pytest.fixture
def experiment(server):
    """Writes ``e.json``, with tasks t1, t2... that ask the server to double 1, 2..."""

    def write(tasks=3, model=None, config=None, **keys):
        lines = (f"t{n},Double {n},{2 * n}\n" for n in range(1, tasks + 1))
        Path("tasks.csv").write_text("id,question,answer\n" + "".join(lines))
        spec = {"use": "openai-compatible", "base_url": server.url, "max_retries": 0}
        base = {"model": spec | (model or {}), "protocol": "react_text_v1", "toolsets": ["math"]}
        data = {"config": base | (config or {}), "benchmark": "tasks.csv", "scorer": "numeric"}
        Path("e.json").write_text(json.dumps(data | keys))
        return "e.json"

    return write


@pytest.fixture
def scripted():
    """Writes ``e.json`` and ``tasks.jsonl``, for an agent that runs commands and then answers."""

    def write(tasks, commands=(), answer="done", config=None, fields=(), **keys):
        Path("tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
        calls = [f"Action: run_command(command={command!r})" for command in commands]
        model = {"use": "scripted", "replies": [*calls, f"Final Answer: {answer}"]}
        data = {
            "config": {"model": model, "toolsets": ["coding"] if calls else []} | (config or {}),
            "benchmark": {"path": "tasks.jsonl", "fields": {name: name for name in fields}},
        }
        Path("e.json").write_text(json.dumps(data | {"retries": 0} | keys))
        return "e.json"

    return write


@pytest.fixture
def module(request):
    """Writes a module whose name no other test has, and returns that name."""

    def write(text, suffix=""):
        name = re.sub(r"\W", "_", request.node.name) + suffix
        Path(f"{name}.py").write_text(textwrap.dedent(text))
        return name

    return write
