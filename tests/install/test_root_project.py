"""One pip command installs all five distributions."""

import tomllib
from pathlib import Path

import pytest


@pytest.mark.parametrize("way", ["clone", "url"])
def test_pip_installs_the_root_project(make_venv, source, way):
    venv = make_venv(also=["pip"])
    target, cwd = (".", source) if way == "clone" else (f"git+{source.as_uri()}", None)
    venv.pip("install", "--no-compile", target, cwd=cwd)
    venv.assert_works()
    venv.run("qitos", "plugins", "new", "acme")
    assert Path("acme/src/acme/plugin.py").exists()


def test_the_root_project_declares_every_command_for_pipx_and_uv_tool():
    def scripts(folder):
        return tomllib.loads((folder / "pyproject.toml").read_text())["project"].get("scripts", {})

    root = Path(__file__).parents[2]
    of_members = [script for member in root.glob("qitos-*") for script in scripts(member).items()]
    assert scripts(root) == dict(of_members) != {}
