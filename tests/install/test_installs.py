"""QitOS from wheels and from its members' folders, used from outside the clone."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

MEMBERS = ["qitos-core", "qitos-kit", "qitos-models", "qitos-envs", "qitos-qita"]
TYPED = """
from qitos import Decision, tool
from qitos.bench import compare
from qitos.envs import SandboxEnv
from qitos.harness import resolve_family_preset
from qitos.kit import ReActAgent
from qitos.models import OpenAICompatibleModel

@tool(read_only=True)
def double(number: int) -> int:
    return 2 * number

agent = ReActAgent(llm=OpenAICompatibleModel("m"), toolset=[double])
steps: int = agent.run("Go.", env=SandboxEnv("."), return_state=True).step_count
Decision.act(1)  # wrong
double("two")  # wrong
ReActAgent(system_prompt=1)  # wrong
OpenAICompatibleModel(model=1)  # wrong
number: int = resolve_family_preset("qwen").id  # wrong
SandboxEnv(workspace_root=1)  # wrong
compare()  # wrong
"""
MISSING = """
import importlib.util, qitos.plugins
assert importlib.util.find_spec("qitos.models") is None
for line in (
    "import qitos.models",
    "from qitos import harness",
    "from qitos.models.factory import ModelFactory",
    "from qitos.kit.embedding import ZhipuEmbedder",
    "qitos.models",
    "qitos.plugins.create('model', 'qitos.models:OpenAIModel')",
):
    try:
        exec(line)
    except (ImportError, qitos.ConfigError) as error:
        print(error)
"""


@pytest.fixture(scope="module")
def from_wheels(make_venv, wheels):
    venv = make_venv(also=["pip"])
    venv.pip("install", "--no-compile", "--find-links", wheels, *MEMBERS)
    return venv


def test_built_wheels(from_wheels):
    from_wheels.assert_works()
    from_wheels.pip("check")
    from_wheels.run("qitos", "demo")
    assert "Usage" in from_wheels.run("qita", "--help").stdout


def test_the_wheels_hold_every_source_file_once(from_wheels, source):
    (site,) = from_wheels.python.parents[1].glob("lib/*/site-packages")
    records = [line for r in site.glob("qitos_*/RECORD") for line in r.read_text().splitlines()]
    installed = [line.split(",")[0] for line in records if line.startswith("qitos/")]
    ours = [
        path.relative_to(top).as_posix()
        for top in source.glob("qitos-*/src")
        for path in top.rglob("*")
        if path.is_file()
    ]
    assert sorted(p for p in installed if "/plugins-template/" not in p) == sorted(ours)


def test_a_users_mypy_sees_our_types(from_wheels):
    Path("user.py").write_text(TYPED)
    from_wheels.run("qitos", "plugins", "new", "acme")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", from_wheels.python]
    done = subprocess.run([*mypy, "user.py", "acme/src"], capture_output=True, text=True)
    refused = {line.partition(": ")[0] for line in done.stdout.splitlines() if ": error:" in line}
    wrong = {f"user.py:{n}" for n, line in enumerate(TYPED.splitlines(), 1) if "# wrong" in line}
    assert refused == wrong, done.stdout


def test_core_and_kit_alone(make_venv, source):
    venv = make_venv(members=MEMBERS[:2])
    venv.uv_install("--no-sources", source / "qitos-core", source / "qitos-kit")
    venv.assert_works(MEMBERS[:2])
    for key, name, distribution in (
        ("model", "openai", "qitos-models"),
        ("env", "sandbox", "qitos-envs"),
        ("trace_processors", "mlflow", "qitos-qita"),
    ):
        Path("agent.json").write_text(json.dumps({"model": "scripted", key: name}))
        done = venv.run("qitos", "run", "agent.json", "Go.", check=False)
        assert done.returncode == 2 and f'pip install "./{distribution}' in done.stderr
    done = venv.run("python", "-c", "from qitos.kit import ScreenshotEnv", check=False)
    assert 'pip install "./qitos-envs"' in done.stderr
    told = venv.run("python", "-c", MISSING).stdout.splitlines()
    assert len(told) == 6 and all(t.count('pip install "./qitos-models"') == 1 for t in told)
    done = venv.run("qitos", "plugins", "check", "qitos-kit", check=False)
    assert done.returncode == 2 and "pip install pytest" in done.stderr


def test_uninstalling_one_leaves_the_rest_working(make_venv, wheels):
    venv = make_venv(also=["pip"])
    for gone in MEMBERS[1:]:
        venv.uv_install("--find-links", wheels, *MEMBERS)
        venv.pip("uninstall", "--yes", gone)
        venv.assert_works([member for member in MEMBERS if member != gone])


def test_python_3_13(make_venv, wheels, python_313):
    venv = make_venv(python=python_313, also=["pytest"])
    venv.uv_install("--find-links", wheels, *MEMBERS)
    venv.assert_works()
    venv.run("qitos", "demo")
    venv.run("qitos", "plugins", "new", "acme")
    venv.uv_install("./acme")
    venv.run("pytest", "acme")
