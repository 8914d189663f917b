from pathlib import Path

import pytest

from qitos import testing

bench = pytest.importorskip("qitos.bench", reason="experiments need qitos-qita")

NAME = "my-plugin-backup"


class TestConformance(testing.ExecutorConformance):
    spec = NAME


def test_each_run_is_copied(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tasks.csv").write_text("question,answer\nWhat is 1 + 2?,3\n")
    config = "{model: {use: scripted, replies: ['Final Answer: 3']}}"
    Path("experiment.yaml").write_text(f"config: {config}\nbenchmark: tasks.csv\n")
    bench.run_experiment("experiment.yaml", "results", executor=NAME)
    assert len(list(Path("backup").glob("*/manifest.json"))) == 1
