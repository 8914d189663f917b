"""One pip command installs all five distributions."""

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
