"""Each component that we ship, against the suite of its kind. A new one is picked up by itself."""

import json
import sys
from pathlib import Path

import pytest

from qitos import Task, testing
from qitos.bench import Sample
from qitos.core.action import Action
from qitos.plugins import catalog, create, options_of
from qitos.plugins._first_party import FIRST_PARTY
from qitos.recipes._tree import Node
from support.harbor_tasks import write_task
from support.http import Reply, completion, serve
from support.programs import require_program
from support.swe_instances import instance

MCP_SERVER = Path(__file__).parents[1] / "mcp_bridge" / "plain_server.py"
USAGE = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
REPLIES = {
    "anthropic": {"content": [{"type": "text", "text": "3"}], "stop_reason": "end_turn"},
    "gemini": {"candidates": [{"content": {"parts": [{"text": "3"}]}, "finishReason": "STOP"}]},
}
CALLS = {
    "math": [("add", {"a": 1, "b": 2})],
    "editor": [("create", {"path": "a.txt", "content": "a"}), ("view", {"path": "a.txt"})],
    "shell": [("run_command", {"command": "ls; touch made"})],
    "thinking": [
        ("sequential_thinking", {"thought": "So.", "thought_number": 1, "total_thoughts": 1})
    ],
    "task": [("task_create", {"subject": "First."})],
    "mcp": [("echo", {"n": 1})],
}
PROGRAMS = {"sandbox": ["bwrap"], "tmux": ["tmux"], "desktop": ["Xvfb", "xdotool", "openbox"]}


def each(kind, but=()):
    ours = [c.name for c in catalog()[kind] if c.distribution in FIRST_PARTY]
    return pytest.mark.parametrize("name", [name for name in ours if name not in but])


class ByName:
    @pytest.fixture(autouse=True)
    def _spec(self, name, options):
        self.spec = {"use": name, **options}

    @pytest.fixture
    def options(self):
        return {}


@each("parser")
class TestParsers(ByName, testing.ParserConformance):
    pass


@each("toolset")
class TestToolsets(ByName, testing.ToolsetConformance):
    @pytest.fixture
    def options(self, name):
        self.calls = CALLS.get(name, ())
        if name == "bfcl":
            return {"functions": [{"name": "a.b", "description": "Does nothing."}]}
        return {"command": sys.executable, "args": [str(MCP_SERVER)]} if name == "mcp" else {}


@each(
    "env", but=["container", "docker", "gymnasium", "remote", "tau-bench"]
)  # other tests have their needs
class TestEnvs(ByName, testing.BasicEnvConformance):
    actions = (Action("wait", {"duration": 0}), Action("no_such_action"))

    @pytest.fixture
    def options(self, name, tmp_path_factory):
        require_program(*PROGRAMS.get(name, ()))
        image = tmp_path_factory.mktemp("images") / "screen.png"
        image.write_bytes(b"\x89PNG\r\n\x1a\n")
        return {
            "screenshot": {"screenshot_path": str(image)},
            "desktop": {"provider": "xvfb", "screen_size": (64, 64), "settle": 0},
        }.get(name, {})


@each("model")
class TestModels(ByName, testing.ModelConformance):
    @pytest.fixture
    def options(self, name, monkeypatch):
        with serve(lambda request: REPLIES.get(name, completion("3", usage=USAGE))) as server:
            url, key = f"{server.url}/v1", "the-key-of-this-test"
            monkeypatch.setenv("OPENAI_BASE_URL", url)
            monkeypatch.setenv("QITOS_MODEL", "m")
            yield {
                "auto": {},
                "scripted": {"replies": ["3"]},
                "azure": {"deployment": "m", "endpoint": server.url, "api_key": key},
            }.get(name, {"model": "m", "base_url": url, "api_key": key})


@each("family")
class TestFamilies(ByName, testing.FamilyConformance):
    pass


@each("critic")
class TestCritics(ByName, testing.CriticConformance):
    def make_state(self):
        if self.spec["use"] in ("lats", "moa", "progress"):  # each needs its own agent's
            tree = {"nodes": [Node()]} if self.spec["use"] == "lats" else {}
            return self.make().state_type(task="Add 1 and 2.", **tree)
        return super().make_state()


@each("history")
class TestHistories(ByName, testing.HistoryConformance):
    pass


@each("trace_processor")
class TestTraceProcessors(ByName, testing.TraceProcessorConformance):
    @pytest.fixture
    def options(self, name, tmp_path, monkeypatch, caplog):
        monkeypatch.setenv("WANDB_DIR", str(tmp_path))  # tests/conftest.py keeps W&B offline
        with serve(lambda request: Reply()) as collector:
            yield {
                "mlflow": {"tracking_uri": f"sqlite:///{tmp_path}/mlflow.db", "flush_timeout": 120},
                "wandb": {"flush_timeout": 120},
                "otel": {"endpoint": f"{collector.url}/v1/traces"},
            }[name]
        # Our trackers work in the background, where a failure is only logged.
        logged = [record for record in caplog.get_records("call") if record.name == "qitos"]
        assert [r.getMessage() for r in logged if r.levelname == "WARNING"] == []


@each("checkpoint_store")
class TestCheckpointStores(ByName, testing.CheckpointStoreConformance):
    pass


@each("protocol")
class TestProtocols(ByName, testing.ProtocolConformance):
    pass


@each("memory")
class TestMemories(ByName, testing.MemoryConformance):
    pass


@each("embedder", but=["fastembed"])  # which downloads its model
class TestEmbedders(ByName, testing.EmbedderConformance):
    @pytest.fixture
    def options(self, name):
        def embeddings(request):
            texts = enumerate(request.json["input"])
            return {"data": [{"index": n, "embedding": [len(text), 1.0]} for n, text in texts]}

        with serve(embeddings) as server:
            yield {} if name == "lexical" else {"model": "m", "base_url": server.url}


@each("search")
class TestSearches(ByName, testing.SearchConformance):
    pass


@each("branch_selector")
class TestBranchSelectors(ByName, testing.BranchSelectorConformance):
    pass


@each("stop_criteria")
class TestStopCriteria(ByName, testing.StopCriteriaConformance):
    @pytest.fixture
    def options(self, name):
        return dict.fromkeys(options_of("stop_criteria", name).get("required", ()), 1000)


@each("hook")
class TestHooks(ByName, testing.HookConformance):
    pass


@each("agent")
class TestAgents(ByName, testing.AgentConformance):
    @pytest.fixture
    def options(self, name):
        if name == "terminus":
            require_program("tmux")
            self.replies = ['{"analysis": "3", "plan": "", "commands": [], "task_complete": true}']
            self.run_arguments = {"env": "tmux"}
        return {}


@each("command")
class TestCommands(ByName, testing.CommandConformance):
    pass


@each("benchmark", but=["huggingface", "tau-bench"])  # tests/bench has their stand-ins
class TestBenchmarks(ByName, testing.BenchmarkConformance):
    @pytest.fixture
    def options(self, name, tmp_path_factory):
        path = tmp_path_factory.mktemp("tasks") / "tasks.jsonl"
        path.write_text('{"question": "What is 1 + 2?", "answer": "#### 3"}\n')
        if name == "gaia":
            path.write_text('{"task_id": "a", "Question": "1 + 2?", "Level": 1, "Final answer": 3}')
        if name == "harbor":
            path = write_task(path.with_name("chore"))
        if name == "swe-bench":
            path.write_text(json.dumps(instance()))
        return {"bfcl": {"categories": "live_parallel"}, "humaneval": {}}.get(
            name, {"path": str(path)}
        )


@each("scorer", but=["harbor", "reward", "swe-bench", "tau-bench"])  # other tests have envs
class TestScorers(ByName, testing.ScorerConformance):
    @pytest.fixture
    def options(self, name):
        if name in ("command", "humaneval"):
            require_program("bwrap")
        if name in ("humaneval", "bfcl"):
            self.samples = [next(iter(create("benchmark", name).samples()))]
        if name == "choice":
            self.samples = [Sample(Task("t", "Which is odd?\nA) 2\nB) 3"), "B")]
        judge = {"use": "scripted", "replies": ["VERDICT: CORRECT"] * 10}
        return {"model": judge} if name == "judge" else {}


@each("executor", but=["ray"])  # tests/bench has its cluster
class TestExecutors(ByName, testing.ExecutorConformance):
    pass
