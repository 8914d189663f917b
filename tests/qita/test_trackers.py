"""Values are read back from real MLflow on SQLite, offline W&B and the OpenTelemetry SDK."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from qita import scenes

from qitos import function_tool
from qitos.engine.critic import Critic
from qitos.kit import ReActAgent
from qitos.plugins import create
from qitos.qita.trackers import OtelTraceProcessor
from qitos.tracing import MlflowTraceProcessor, TraceWriter
from support.cli import scripted
from support.http import Reply, serve

USAGE = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12, "cost": 0.25}


class Scores(Critic):
    def evaluate(self, state, decision, results):
        return {"action": "continue", "score": (state.current_step + 1) / 10}


def run_together(processor, names=("calls-1", "calls-3")):
    """Two runs that overlap: one answers after a call, and one spends its three steps on calls."""
    both_are_running = threading.Barrier(2)

    @function_tool
    def meet(number: int) -> int:
        if number == 1:
            raise ValueError("not that one")
        return both_are_running.wait(60) if number == 0 else number

    def run(name, calls):
        texts = [*(f"Action: meet(number={n})" for n in range(calls)), "Final Answer: ok"]
        llm = scripted(*({"text": text, "usage": USAGE} for text in texts))
        options = {"trace": TraceWriter(f"runs-{calls}", name), "trace_processors": [processor]}
        ReActAgent(llm=llm, toolset=[meet]).run("Meet.", 3, critics=[Scores()], **options)

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, names, (1, 3)))
    processor.force_flush()


def check_totals(short, long):
    expected = {"total_steps": 2, "total_tokens": 24, "prompt_tokens": 20, "completion_tokens": 4}
    expected |= {"tool_calls": 1, "tool_errors": 0, "cost": 0.5, "success": 1}
    expected |= {"critic/avg_score": pytest.approx(0.15), "stop_reason": "final"}
    assert {name: short[name] for name in expected} == expected
    expected = {"total_tokens": 36, "tool_calls": 3, "tool_errors": 1, "success": 0}
    expected |= {"critic/max_score": 0.3, "stop_reason": "budget_steps"}
    assert {name: long[name] for name in expected} == expected


def in_memory(**options):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    spec = {"use": "otel", "tracer_provider": provider, **options}
    return create("trace_processor", spec), exporter


def test_mlflow(tmp_path):
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    spec = {"use": "mlflow", "tracking_uri": uri, "tags": {"team": "a"}, "flush_timeout": 60}
    run_together(create("trace_processor", spec))

    from mlflow import MlflowClient

    client = MlflowClient(uri)
    found = client.search_runs([client.get_experiment_by_name("qitos").experiment_id])
    short, long = sorted(found, key=lambda run: run.info.run_name)
    check_totals(*(run.data.metrics | run.data.tags for run in (short, long)))
    history = client.get_metric_history(long.info.run_id, "critic/score")
    assert sorted((point.step, point.value) for point in history) == [(0, 0.1), (1, 0.2), (2, 0.3)]
    assert (long.info.status, long.data.tags["team"]) == ("FINISHED", "a")
    assert long.data.params["budget.max_steps"] == "3"


def wandb_records(file):
    from wandb.proto.wandb_internal_pb2 import Record

    # A LevelDB log of one block: a 7-byte file header, then records behind 7-byte headers.
    data, at = file.read_bytes(), 7
    assert len(data) < 32_768
    while at < len(data):
        size = int.from_bytes(data[at + 4 : at + 6], "little")
        yield Record.FromString(data[at + 7 : at + 7 + size])
        at += 7 + size


def wandb_run(file):
    def values(items):
        return {i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in items}

    records = list(wandb_records(file))
    summary = {k: v for record in records for k, v in values(record.summary.update).items()}
    history = [values(record.history.item) for record in records if record.HasField("history")]
    assert any(record.HasField("exit") for record in records)
    return next(record.run for record in records if record.HasField("run")), summary, history


def test_wandb_gets_everything_from_a_program_that_exits_at_once(tmp_path):
    program = (
        "from qita.test_trackers import run_together\n"
        "from qitos.plugins import create\n"
        "spec = {'use': 'wandb', 'project': 'trial', 'tags': ['x']}\n"
        "processor = create('trace_processor', spec)\n"
        "processor.force_flush = lambda: None\n"
        "run_together(processor)\n"
    )
    folders = {f"WANDB_{kind}DIR": str(tmp_path) for kind in ("", "CACHE_", "CONFIG_", "DATA_")}
    env = os.environ | folders | {"PYTHONPATH": str(scenes.LEGACY_RUN.parents[1])}
    assert env["WANDB_MODE"] == "offline"
    subprocess.run([sys.executable, "-c", program], env=env, check=True)
    runs = map(wandb_run, tmp_path.glob("wandb/offline-run-*/*.wandb"))
    (first, short, _), (_, long, history) = sorted(runs, key=lambda run: run[0].display_name)
    check_totals(short, long)
    assert (first.display_name, first.project, list(first.tags)) == ("calls-1", "trial", ["x"])
    steps = [(row["_step"], row["step/total_tokens"], row["critic/score"]) for row in history]
    assert steps == [(0, 12, 0.1), (1, 12, 0.2), (2, 12, 0.3)]


@pytest.mark.parametrize("names", [("calls-1", "calls-3"), ("same-id", "same-id")])
def test_otel_spans_follow_the_genai_conventions_and_runs_do_not_mix(names):
    processor, exporter = in_memory()
    run_together(processor, names)
    spans = exporter.get_finished_spans()
    roots = sorted(
        (s for s in spans if s.parent is None), key=lambda s: s.attributes["qitos.steps"]
    )
    assert [root.name for root in roots] == ["invoke_agent react"] * 2
    assert [root.attributes["gen_ai.usage.input_tokens"] for root in roots] == [20, 30]
    own = [span for span in spans if span.context.trace_id == roots[1].context.trace_id]
    chat, failed, step = (span for span in own if span.attributes.get("qitos.step") == 1)
    assert len(own) == 10
    assert chat.parent.span_id == failed.parent.span_id == step.context.span_id
    assert chat.name == f"chat {chat.attributes['gen_ai.request.model']}"
    assert (chat.kind.name, chat.attributes["gen_ai.operation.name"]) == ("CLIENT", "chat")
    assert chat.attributes["gen_ai.usage.output_tokens"] == 2
    assert (failed.name, failed.status.status_code.name) == ("execute_tool meet", "ERROR")
    assert "gen_ai.tool.call.arguments" not in failed.attributes


def test_otel_nests_child_agents_and_sends_content_only_if_asked(tmp_path):
    processor, exporter = in_memory(capture_content=True)

    class Delegates(ReActAgent):
        def reduce(self, state, observation, decision):
            child = ReActAgent(llm=scripted("Final Answer: 5"))
            child.run("Help.", trace_processors=[processor])
            return state

    llm = scripted("Action: add(a=1, b=2)")
    Delegates(llm=llm, toolset=["math"]).run("Add.", 1, trace_processors=[processor])
    processor.force_flush()
    spans = exporter.get_finished_spans()
    assert [span.name for span in spans].count("invoke_agent react") == 2
    assert sum(span.parent is None for span in spans) == 1
    (tool,) = (span for span in spans if span.name == "execute_tool add")
    assert json.loads(tool.attributes["gen_ai.tool.call.arguments"]) == {"a": 1, "b": 2}


def test_otel_over_http():
    with serve(lambda request: b"") as collector:
        run_together(OtelTraceProcessor(f"{collector.url}/v1/traces", service_name="lab"))
    messages = [ExportTraceServiceRequest.FromString(r.body) for r in collector.requests]
    batches = [batch for message in messages for batch in message.resource_spans]
    assert "lab" in {item.value.string_value for item in batches[0].resource.attributes}
    assert sum(len(scope.spans) for batch in batches for scope in batch.scope_spans) == 16


@pytest.mark.parametrize("kind", ["mlflow", "otel"])
def test_a_tracker_that_hangs_and_then_fails_harms_no_run(kind, caplog):
    is_asked, may_answer = threading.Event(), threading.Event()

    def hang(request):
        is_asked.set()
        may_answer.wait(120)
        return Reply({"error_code": "BAD_REQUEST"}, 400)

    with serve(hang) as server:
        where = {"tracking_uri" if kind == "mlflow" else "endpoint": server.url}
        processor = create("trace_processor", {"use": kind, "flush_timeout": 0.2, **where})
        agent = ReActAgent(llm=scripted("Final Answer: ok"))
        assert agent.run("First.", trace_processors=[processor]) == "ok"
        assert is_asked.wait(120)
        assert agent.run("While it hangs.", trace_processors=[processor]) == "ok"
        processor.force_flush()
        assert "does not answer" in caplog.text
        processor.flush_timeout = 60
        may_answer.set()
        assert agent.run("While it fails.", trace_processors=[processor]) == "ok"
        while any(thread.name == "qitos-tracker" for thread in threading.enumerate()):
            processor.force_flush()
    assert kind == "otel" or caplog.text.count("MLflow failed") == 1


def test_building_a_tracker_imports_and_starts_nothing(tmp_path):
    program = (
        "import sys\n"
        "from qitos.tracing import MlflowTraceProcessor, WandbTraceProcessor\n"
        "MlflowTraceProcessor(), WandbTraceProcessor()\n"
        "assert not {'mlflow', 'wandb', 'opentelemetry', 'starlette'} & set(sys.modules)\n"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert MlflowTraceProcessor().experiment_name == "qitos"
    assert list(tmp_path.iterdir()) == []
