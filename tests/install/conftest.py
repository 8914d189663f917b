"""Clean virtual environments, and a copy of the source to install into them.

Our names are not on the registry, where a stranger could take them. So the registry is asked only
for the third-party requirements in our pyproject.toml files, and every other install has no index.
"""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support.programs import require_program

ROOT = Path(__file__).parents[2]
MEMBERS = ("qitos-core", "qitos-kit", "qitos-models", "qitos-envs", "qitos-qita")
UV = (sys.executable, "-m", "uv", "--quiet")
LEAKS = ("PYTHONPATH", "MYPYPATH", "VIRTUAL_ENV", "PYTEST_ADDOPTS", "QITOS_DISABLE_PLUGINS")
AGENT = """
from qitos.kit import ReActAgent

def model(messages):
    return "Final Answer: 5" if "5" in messages[-1]["content"] else "Action: add(a=2, b=3)"

print(ReActAgent(llm=model, toolset=["math"]).run("Add two and three."))
"""
LOAD_ALL = """
import json, qitos.plugins
ready = [c for c in qitos.plugins.catalog() if c.status()[0] != "needs-extra"]
print(json.dumps([qitos.__path__, sorted({c.distribution for c in ready if c.load()})]))
"""


def run(*command, cwd=None, check=True, **variables):
    env = {name: value for name, value in os.environ.items() if name not in LEAKS}
    env |= {"UV_PYTHON_DOWNLOADS": "never", "PYTHONDONTWRITEBYTECODE": "", **variables}
    done = subprocess.run([*map(str, command)], cwd=cwd, env=env, capture_output=True, text=True)
    assert not (check and done.returncode), f"{command}\n{done.stdout}\n{done.stderr}"
    return done


class Venv:
    """It starts with the third-party requirements of ``members``, and with nothing of ours."""

    def __init__(self, folder, source, tools, members=MEMBERS, also=(), python=sys.executable):
        self.python, self._tools = folder / "bin" / "python", tools
        projects = [tomllib.loads((source / m / "pyproject.toml").read_text()) for m in members]
        needed = [line for project in projects for line in project["project"]["dependencies"]]
        if any(line.startswith("qitos-core[web]") for line in needed):
            core = tomllib.loads((source / "qitos-core/pyproject.toml").read_text())
            needed += core["project"]["optional-dependencies"]["web"]
        third_party = [line for line in needed if not line.startswith("qitos")]
        run(*UV, "venv", "--no-project", "--python", python, folder)
        run(*UV, "pip", "install", "--python", self.python, *third_party, *also)

    def pip(self, *arguments, cwd=None):
        """The variables also reach the pip that sets up each isolated build."""
        offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(self._tools)}
        return run(self.python, "-m", "pip", *arguments, cwd=cwd, **offline)

    def uv_install(self, *arguments):
        offline = ("--no-index", "--find-links", self._tools)
        run(*UV, "pip", "install", "--python", self.python, *offline, *arguments)

    def run(self, program, *arguments, **options):
        return run(self.python.with_name(program), *arguments, **options)

    def assert_works(self, members=MEMBERS):
        """Exactly ``members`` are installed here, all their components load, and an agent runs."""
        folders, distributions = json.loads(self.run("python", "-c", LOAD_ALL).stdout)
        assert distributions == sorted(members)
        assert all(Path(folder).is_relative_to(self.python.parents[1]) for folder in folders)
        if "qitos-kit" in members:
            assert self.run("python", "-c", AGENT).stdout == "5\n"


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A git repository of the working tree's tracked and unignored files."""
    require_program("git")
    copy = tmp_path_factory.mktemp("source")
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.stdout.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    settings = ("-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "--message", "Copy"]):
        run("git", *settings, *arguments, cwd=copy)
    return copy


@pytest.fixture(scope="session")
def tools(tmp_path_factory):
    """The wheels that a build needs."""
    folder = tmp_path_factory.mktemp("tools")
    run(sys.executable, "-m", "pip", "download", "--dest", folder, "hatchling", "editables")
    return folder


@pytest.fixture(scope="session")
def wheels(tmp_path_factory, source, tools):
    """Our five wheels. uv builds each from its unpacked sdist, away from the clone."""
    folder = tmp_path_factory.mktemp("wheels")
    for member in MEMBERS:
        run(*UV, "build", "--no-index", "--find-links", tools, "--out-dir", folder, source / member)
    return folder


@pytest.fixture(scope="session")
def make_venv(tmp_path_factory, source, tools):
    return lambda **options: Venv(tmp_path_factory.mktemp("venv"), source, tools, **options)


@pytest.fixture(scope="session")
def python_313():
    candidates = [shutil.which("python3.13")]
    candidates += run(*UV, "python", "find", "--system", "3.13", check=False).stdout.splitlines()
    if pyenv := shutil.which("pyenv"):  # its shim is on PATH even for a version that is not active
        candidates += run(pyenv, "whence", "--path", "python3.13", check=False).stdout.splitlines()
    for python in filter(None, candidates):
        if run(python, "--version", check=False).stdout.startswith("Python 3.13"):
            return python
    pytest.skip("needs python3.13 on PATH, or known to uv or pyenv")
