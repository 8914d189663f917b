"""A config's ``module:attr`` is the one beside it, whatever other configs the process has used."""

import json
import sys
from pathlib import Path

import pytest

import qitos
from qitos.config import load_config
from support.cli import scripted

PARTS = '''
from qitos import tool
from twin_shared.names import NAME


@tool
def who() -> str:
    """Say whose tool this is."""
    import twin_late

    return NAME + twin_late.NAME


def model(messages):
    said = messages[-1]["content"]
    return f"Final Answer: {NAME} {said}" if "Observation" in said else "Action: who()"
'''


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def project(name, with_code=True, **keys):
    files = {"twin_parts.py": PARTS} if with_code else {}
    for module in ("twin_shared/names.py", "twin_late.py") if with_code else ():
        files |= {module: f"NAME = {name!r}", "twin_shared/__init__.py": ""}
    config = {"model": "twin_parts:model", "toolsets": ["twin_parts"]} | keys
    for path, text in (files | {"agent.json": json.dumps(config)}).items():
        Path(name, path).parent.mkdir(parents=True, exist_ok=True)
        Path(name, path).write_text(text)
    return load_config(f"{name}/agent.json")


def test_configs_whose_modules_have_one_name_each_get_their_own():
    first, second = project("a"), project("b")
    built_early = first.build_agent()
    assert second.run("Who?").final_result == "b Observation: bb"
    assert built_early.run("Who?", workspace="a") == "a Observation: aa"
    stopped = first.run("Who?", max_steps=1)
    second.check()
    assert qitos.resume(stopped.run_dir, max_steps=3).final_result == "a Observation: aa"


def test_a_config_is_not_given_another_configs_module():
    project("a").check()
    with pytest.raises(qitos.ConfigError, match="belongs to another config"):
        project("b", with_code=False).check()


def test_a_config_that_names_no_code_leaves_the_path_alone():
    before = list(sys.path)
    project("a", model=scripted("Final Answer: 1"), toolsets=["math"]).run("One?")
    assert sys.path == before


def test_nothing_installed_is_shadowed():
    config = project("a", toolsets=["wave:open"])
    Path("a/wave.py").write_text("raise SystemExit('shadowed')")
    config.value("toolsets")
    config.build_model()
    import wave

    assert Path(wave.__file__).parent != Path("a").absolute()


def test_a_secret_inside_a_recorded_value_is_not_replaced_in_silence(monkeypatch, caplog):
    monkeypatch.setenv("GATE_API_KEY", "gate-Key-77d1c0a9e3")
    replies = ["Action: add(a=1, b=2)", "Final Answer: gate-Key-77d1c0a9e3 opens it"]
    config = project("a", model=scripted(*replies), toolsets=["math"], max_steps=1)
    qitos.resume(config.run("Go.").run_dir, max_steps=2)
    assert 'in place of a secret under "model"' in caplog.text
