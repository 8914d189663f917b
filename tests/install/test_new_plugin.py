"""From an installed QitOS to a plugin that a config chooses, as its author would go."""

import json
from pathlib import Path

from qitos.plugins._hookspecs import KINDS

CONFIG = """
model:
  use: acme-fallback
  models: [{use: scripted, replies: ["Final Answer: four"]}]
family: acme-smollm2
parser: acme-shell-block
toolsets: [acme-csv]
env: acme-git
critics: [acme-answer-format, other-tools-answer-format]
history: acme-masking
trace_processors: [acme-run-log]
"""


def test_a_new_plugin_installs_passes_its_tests_and_is_chosen_by_name(make_venv, wheels):
    members = ("qitos-core", "qitos-kit", "qitos-models", "qitos-qita")
    venv = make_venv(members=members, also=["pip", "pytest"])
    venv.uv_install("--find-links", wheels, *members)
    venv.run("qitos", "plugins", "new", "acme")
    venv.run("qitos", "plugins", "new", "other-tools", "--kind", "critic")
    venv.pip("install", "./acme[test]", "--editable", "./other-tools[test]")

    for folder in ("acme", "other-tools"):
        summary = venv.run("pytest", folder).stdout.splitlines()[-1]
        assert " passed in " in summary and "skipped" not in summary

    rows = json.loads(venv.run("qitos", "plugins", "list", "--json").stdout)
    theirs = {(r["distribution"], r["kind"]) for r in rows if r["distribution"] not in members}
    assert theirs == {("other-tools", "critic"), *(("acme", kind) for kind in KINDS)}
    assert {row["status"] for row in rows} <= {"ok", "needs-extra"}

    Path("agent.yaml").write_text(CONFIG)
    outcome = json.loads(venv.run("qitos", "run", "agent.yaml", "2 + 2?", "--json").stdout)
    assert outcome["final_result"] == "four"
    assert "acme-shell-block" in Path(outcome["run_dir"], "manifest.json").read_text()
    assert json.loads(Path("runs/log.jsonl").read_text())["stop_reason"] == "final"
    venv.run("qitos", "rerun", outcome["run_dir"])

    models = "model.acme-fallback.models=[{use: scripted, replies: [Hello]}]"
    report = venv.run("qitos", "plugins", "check", "acme", "--live", "--set", models).stdout
    assert report.endswith(f"\n{len(KINDS)} passed.\n"), report


def test_a_plugin_needs_no_more_than_core_and_kit(make_venv, wheels):
    members = ("qitos-core", "qitos-kit")
    venv = make_venv(members=members, also=["pytest"])
    venv.uv_install("--find-links", wheels, *members)
    venv.run("qitos", "plugins", "new", "acme")
    venv.uv_install("./acme")
    assert "families need qitos-models" in venv.run("pytest", "-rs", "acme").stdout
    done = venv.run("qitos", "plugins", "check", "acme", check=False)
    assert done.stdout.count("FAILED") == 4, done.stdout  # the family, and the three for bench
    assert all(f'pip install "./qitos-{part}"' in done.stdout for part in ("models", "qita"))
