"""A page's commands are typed into a shell in order, in a folder with the files that it gives."""

import os
import re
import shlex
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support.manual import PAGES, ROOT, blocks, snippets

COMMAND = re.compile(r"^\| `((?:qitos|qita)(?: [a-z]+)+)[^`]*` \|.*\|(.*)\|$", re.MULTILINE)
WITH_COMMANDS = [page for page in PAGES if snippets(page, "sh")]


@pytest.fixture
def shell(tmp_path_factory):
    """A shell in a virtual environment that sees ours, so that a page may install a plugin."""
    home = tmp_path_factory.mktemp("venv")
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    ours = site.getsitepackages()[0]
    (packages / "ours.pth").write_text(f"import site; site.addsitedir({ours!r})\n")
    programs = {  # -P, since an installed command does not import from the current folder
        "qitos": "python -P -m qitos",
        "pytest": "python -P -m pytest",
        "pip": f"{sys.executable} -m uv pip",
    }
    for name, command in programs.items():
        (home / "bin" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (home / "bin" / name).chmod(0o755)
    variables = {
        "PATH": f"{home}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "VIRTUAL_ENV": str(home),
        "UV_PYTHON": f"{home}/bin/python",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # those of our test libraries are slow to import
        "PYTEST_PLUGINS": "qitos.testing._pytest_plugin",
    }
    return lambda script: subprocess.run(
        ["bash", "-ec", script],
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def shows(output, excerpt):
    pattern = ".*?".join(r"\s+".join(map(re.escape, part.split())) for part in excerpt.split("..."))
    return re.search(pattern, output, re.DOTALL)


@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: page.name)
def test_the_commands_run_and_print_what_the_page_shows(page, shell):
    Path("examples").symlink_to(ROOT / "examples")
    for block in blocks(page):
        if block.mark == "file":
            Path(block.argument).write_text(block.text)
        elif block.language == "sh" and block.mark != "no-run":
            done = shell(block.text)
            assert done.returncode == int(block.argument or 0), block.text + done.stdout
        elif block.mark == "output":
            assert shows(done.stdout, block.text), done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_flag_exists_even_in_a_block_that_is_not_run(page):
    listed = COMMAND.findall((ROOT / "docs/reference.md").read_text())
    flags = {name: re.findall(r"`(.*?)`", options) for name, options in listed}
    for block in blocks(page, "sh"):
        for line in re.findall(r"^(?:qitos|qita) .*", block.text.replace("\\\n", ""), re.MULTILINE):
            names = [name for name in flags if f"{line} ".startswith(f"{name} ")]
            assert names, line
            used = {word for word in shlex.split(line, comments=True) if word.startswith("--")}
            assert used <= {"--help", *flags[names[0]]}, line
