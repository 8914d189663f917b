"""``qitos plugins check``, in a process of its own, on distributions that the tests lay out."""

import os
import re
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from qitos import ToolSet, testing, tool
from qitos.cli._scaffold import make_plugin
from qitos.plugins import KINDS
from support.cli import qitos
from support.http import completion, serve

FAULTY = [Path(__file__).with_name(name) for name in ("faulty.py", "faulty_parts.py")]
CAUGHT_BY = {
    (path.stem, *component): test
    for path in FAULTY
    for component, test in runpy.run_path(str(path))["CAUGHT_BY"].items()
}


def install(source, name="acme", folder=Path()):
    """Lay a one-module distribution out as pip would, and return the variables that find it."""
    site = (folder / "site").absolute()
    info = site / f"{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[qitos]\n{name} = {name}\n")
    code = f"from qitos.plugins import create, hookimpl\n{textwrap.dedent(source)}"
    (site / f"{name}.py").write_text(code)
    return {"PYTHONPATH": str(site)}


def check(*arguments, env):
    """The finished process, with each component's ``(outcome, notes)`` as ``report``."""
    done = qitos("plugins", "check", *arguments, env=env)
    rows = re.findall(r"^(\S.{14})(\w+) (\S+).*\n((?: .*\n|\n)*)(?=.)", done.stdout, re.MULTILINE)
    done.report = {(kind, name): (outcome.strip(), notes) for outcome, kind, name, notes in rows}
    return done


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    for path in FAULTY:
        env = install(path.read_text(), path.stem, folder)
    with serve(lambda request: "") as server:
        env |= {"FAULTY_PORT": str(server.server_port), "FAULTY_API_KEY": "a-long-secret"}
        return {path.stem: check(path.stem, "--live", env=env) for path in FAULTY}


@pytest.mark.parametrize(("plugin", "kind", "name"), CAUGHT_BY)
def test_each_fault_is_caught_by_its_test(faulty, plugin, kind, name):
    outcome, notes = faulty[plugin].report[kind, name]
    assert (faulty[plugin].returncode, outcome) == (1, "FAILED")
    assert re.search(rf"test_\w*{CAUGHT_BY[plugin, kind, name]}\w*: \S", notes), notes


def test_every_kind_has_a_fault_to_catch():
    assert {kind for _, kind, _ in CAUGHT_BY} == set(KINDS)


MODELS = """
import socket
from qitos import Model, ModelResponse

class Local(Model):
    def generate(self, messages, **options):
        return ModelResponse("Hello.", usage={"input_tokens": 1})

class Unguarded(Model):
    def generate(self, messages, **options):
        socket.create_connection(("127.0.0.1", PORT))

@hookimpl
def qitos_register_models(register):
    register("local", Local)
    register("unguarded", Unguarded)
"""


def test_a_models_faults_are_found_with_no_server():
    with serve(lambda request: "") as server:
        report = check("acme", env=install(MODELS.replace("PORT", str(server.server_port)))).report
    assert {outcome for outcome, _ in report.values()} == {"FAILED"}
    assert "usage lacks prompt_tokens" in report["model", "local"][1]
    assert "check_model_calls_allowed" in report["model", "unguarded"][1]


def test_a_new_plugin_of_every_kind_passes_its_tests():
    source = make_plugin("acme").absolute() / "src"
    env = install("")
    (site := Path(env["PYTHONPATH"])).joinpath("acme.py").unlink()
    (site / "acme-1.0.dist-info/entry_points.txt").write_text("[qitos]\nacme = acme.plugin\n")
    env = {**os.environ, "PYTHONPATH": f"{site}{os.pathsep}{source}"}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "acme"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout


def test_a_toolset_that_keeps_a_runs_data_is_caught_by_its_calls(tmp_path):
    class Counts(ToolSet):
        total = 0

        @tool
        def count(self):
            """Count."""
            self.total += 1
            return self.total

    class Suite(testing.ToolsetConformance):
        spec, calls = Counts, [("count", {})]

    with pytest.raises(AssertionError, match=r"second run got \[2\], not \[1\]"):
        Suite().test_runs_can_share_it_and_be_rerun(tmp_path)


CALLS_SERVERS = """
import os, urllib.request
from qitos.engine.critic import Critic
from qitos.tracing.processor import TraceProcessor

URL = os.environ["URL"]

def remote():
    return create("model", {"use": "vllm", "model": "m", "base_url": URL + "/model"})

class AsksItsOwnModel(Critic):
    def evaluate(self, state, decision, results):
        return {"reason": remote()([{"role": "user", "content": "Well?"}])}

class HidesFailures(Critic):
    def evaluate(self, state, decision, results):
        try:
            return {"score": urllib.request.urlopen(URL + "/critic").status}
        except OSError:
            return {}

class Tracker(TraceProcessor):
    def on_trace_end(self, trace):
        urllib.request.urlopen(URL + "/tracker").close()

@hookimpl
def qitos_register_models(register):
    register("remote", remote)

@hookimpl
def qitos_register_critics(register):
    register("asks", AsksItsOwnModel)
    register("hides", HidesFailures)

@hookimpl
def qitos_register_trace_processors(register):
    register("tracker", Tracker)
"""


def test_no_server_is_called_unless_the_user_asks():
    with serve(lambda request: completion("Fine.")) as server:
        env = install(CALLS_SERVERS) | {"URL": server.url}
        done = check("acme", env=env)
        assert (done.returncode, server.requests, len(done.report)) == (0, [], 4), done.stdout
        for outcome, notes in done.report.values():
            assert outcome == "partly checked" and "--live" in notes
        done = check("acme", "--live", env=env)
    assert done.stdout.endswith("\n4 passed.\n"), done.stdout
    assert {request.path.split("/")[1] for request in server.requests} == {
        *("model", "critic", "tracker")
    }


LACKS_THINGS = """
from qitos import Env, History
from qitos.core.errors import EnvError

class Sized(History):
    def __init__(self, size: int):
        self.size = size

class NeedsAProgram(Env):
    def reset(self, task=None, workspace=None):
        raise EnvError("Install the simulator.")

@hookimpl
def qitos_register_histories(register):
    register("sized.v2", Sized)
    register("heavy", "acme:Sized", requires=["nowhere"], extra="big")

@hookimpl
def qitos_register_envs(register):
    register("simulator", NeedsAProgram)

@hookimpl
def qitos_register_hooks(register):
    register("quiet", "qitos.engine.hooks:EngineHook")
"""


def test_what_cannot_be_checked_is_said_and_options_can_be_given():
    env = install(LACKS_THINGS) | {"PYTEST_ADDOPTS": "--no-such-flag"}
    Path("conftest.py").write_text("raise SystemExit('not the plugin')")
    done = check("ACME", env=env)
    assert done.returncode == 0 and done.stdout.endswith("3 not checked, 1 passed.\n")
    assert "--set history.sized.v2.OPTION=VALUE" in done.report["history", "sized.v2"][1]
    assert 'pip install "acme[big]"' in done.report["history", "heavy"][1]
    assert "Install the simulator." in done.report["env", "simulator"][1]
    assert {path.name for path in Path().iterdir()} == {"conftest.py", "site"}

    for size, outcome in (("3", "passed"), ("many", "FAILED")):
        done = check("acme", "--set", f"history.sized.v2.size={size}", env=env)
        assert done.report["history", "sized.v2"][0] == outcome
    done = check("acme", "--set", "history.size.v2.size=3", env=env)
    assert done.returncode == 2 and 'Did you mean "history.sized.v2"?' in done.stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("QITOS_PLUGIN_API = 2", "needs plugin API 2, and this QitOS has 1. Upgrade QitOS."),
        ("import nowhere", "No module named 'nowhere'"),
        ("@hookimpl\ndef qitos_register_critcs(register): ...", '"qitos_register_critics"'),
        ("@hookimpl\ndef qitos_register_agents(register): register('a', 'acme:Gone')", "Gone"),
        ("@hookimpl\ndef qitos_register_envs(register): register('a', lambda: 1 / 0)", "by zero"),
    ],
)
def test_a_plugin_that_does_not_load_fails(source, message):
    done = check("acme", env=install(source))
    assert done.returncode == 1 and message in done.stdout and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [("qitos-kat", 'Did you mean "qitos-kit"?'), ("click", "registers no component"), ("", "No ")],
)
def test_a_distribution_with_nothing_to_check_is_an_error(name, message):
    done = check(name, env={})
    assert done.returncode == 2 and message in done.stderr


def test_the_suites_need_only_core():
    code = "import sys, qitos.testing._check; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"qitos.kit", "qitos.harness", "qitos.models", "qitos.envs"} & set(loaded)
