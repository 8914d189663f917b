import ast
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from qitos.bench._experiment.file import load_experiment
from qitos.config import Config
from support.manual import BLOCK, PAGES, ROOT, blocks, snippets
from support.programs import require_program

READERS = {"python": ast.parse, "yaml": yaml.safe_load, "toml": tomllib.loads}
LANGUAGES = {*READERS, "sh", "csv", "json", "text", ""}
PROGRAMS = {"envs.md": ("bwrap", "tmux")}

EXPERIMENT_KEYS = {"benchmark", "scorer", "scorers", "arms", "executor", "stop_early", "where"}
FILES_THAT_EXPERIMENTS_NAME = {
    "agent.yaml": "model: ollama",
    "arithmetic.csv": "question,answer\n1 + 1?,2",
    "tasks.csv": "question,answer,level,subject\n1 + 1?,2,hard,algebra\n2 * 2?,4,hard,geometry",
    "exam.csv": "Number,Passage,Question,Model answer\n1,Ann has 2.,How many?,2",
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def experiment_with(keys):
    """A block may show only some of an experiment's keys."""
    rest = {"config": "agent.yaml", "benchmark": "tasks.csv", "arms": {"a": {}, "b": {}}}
    for name, text in FILES_THAT_EXPERIMENTS_NAME.items():
        Path(name).write_text(text)
    Path("experiment.json").write_text(json.dumps(rest | keys))
    return load_experiment("experiment.json")


@each_page
def test_a_block_that_is_not_run_says_why_and_is_well_formed(page):
    for block in blocks(page):
        assert block.mark in ("", "no-run", "file", "exits", "output"), block
        assert block.argument or block.mark in ("", "output"), block
        assert block.language in LANGUAGES, block
        if block.language in READERS:
            READERS[block.language](block.text)


@pytest.mark.parametrize("page", [p for p in PAGES if snippets(p, "python")], ids=lambda p: p.name)
def test_the_python_blocks_run(page):
    require_program(*PROGRAMS.get(page.name, ()))
    program = "\n".join(snippets(page, "python"))
    Path("page.py").write_text(program)
    has_tests = re.search(r"^(def test_|class Test)", program, re.MULTILINE)
    runner = ["-m", "pytest", "-p", "qitos.testing._pytest_plugin"] if has_tests else []
    variables = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, *runner, "page.py"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", [p for p in PAGES if snippets(p, "yaml")], ids=lambda p: p.name)
def test_the_configs_and_experiments_build(page, monkeypatch):
    for text in snippets(page, "yaml"):
        data = yaml.safe_load(text)
        for name in re.findall(r"\$\{(\w+)\}", text):
            monkeypatch.setenv(name, "http://127.0.0.1:9/v1")
        if data.keys() & EXPERIMENT_KEYS:
            assert experiment_with(data).samples
        else:
            assert Config({"model": "scripted", **data}, page.name).check()


@each_page
def test_the_links_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text())
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([\w-]+))?\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert [p.name for p in PAGES[1:] if f"docs/{p.name}" not in PAGES[0].read_text()] == []


def test_the_generated_pages_are_up_to_date():
    code = "import json, runpy, sys; pages = runpy.run_path(sys.argv[1])['PAGES']"
    code += "; print(json.dumps({page: write() for page, write in pages.items()}))"
    output = subprocess.check_output([sys.executable, "-c", code, ROOT / "docs/generate.py"])
    for page, generated in json.loads(output).items():
        assert generated == (ROOT / "docs" / page).read_text(), "run docs/generate.py"
