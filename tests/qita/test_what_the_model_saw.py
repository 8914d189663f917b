"""Exports and spans of a run on a real transport, beside the requests that it sent."""

import json
from pathlib import Path

from click.testing import CliRunner
from models.wire import USAGE, call, calling, run, served, tide_tool
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from qitos.qita.cli import main
from qitos.sdk import create
from support.http import completion

DETAILS = {
    "prompt_tokens_details": {"cache_write_tokens": 200},
    "completion_tokens_details": {"reasoning_tokens": 30},
}
REPLIES = (
    calling(call("sea_tide", id="call_77"), reasoning_content="Look.", usage=USAGE | DETAILS),
    completion("Midi.", reasoning_content="Say it."),
)


def test_a_chat_row_is_the_last_request_and_its_reply():
    with served(*REPLIES, system_prompt="Answer in French.") as (llm, server):
        result = run(llm, tide_tool([], "sea.tide"))
    CliRunner().invoke(main, ["export", "--run", result.run_dir, "--jsonl", "rows.jsonl"])
    row, sent = json.loads(Path("rows.jsonl").read_text()), server.sent[-1]
    answer = {"role": "assistant", "content": "Midi.", "reasoning_content": "Say it."}
    assert row == {"messages": [*sent["messages"], answer], "tools": sent["tools"]}


def test_spans_have_the_models_call_id_and_every_kind_of_token():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    otel = create("trace_processor", {"use": "otel", "tracer_provider": provider})
    with served(*REPLIES) as (llm, _):
        run(llm, tide_tool([], "sea.tide"), trace_processors=[otel])
    otel.force_flush()
    chat, tool = (span.attributes for span in exporter.get_finished_spans()[:2])
    assert tool["gen_ai.tool.call.id"] == "call_77"
    assert chat["gen_ai.provider.name"] == "openai"
    assert chat["gen_ai.usage.reasoning.output_tokens"] == 30
    assert chat["gen_ai.usage.cache_creation.input_tokens"] == 200
