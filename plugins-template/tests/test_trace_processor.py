import json
from pathlib import Path

from qitos.testing import TraceProcessorConformance

NAME = "my-plugin-run-log"


class TestConformance(TraceProcessorConformance):
    spec = NAME


def test_a_run_adds_a_line(run):
    result = run(
        "Action: add(a=1, b=2)",
        "Final Answer: 3",
        toolsets=["math"],
        trace_processors=[{"use": NAME, "path": "log.jsonl"}],
    )
    line = json.loads(Path("log.jsonl").read_text())
    assert (line["run_id"], line["stop_reason"]) == (result.run_id, "final")
    assert line["calls"]["add"] == 1 and "add" not in line["failures"]
