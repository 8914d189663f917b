import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from qitos.config import Config
from support.programs import require_program

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- no-run -->\n)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PROGRAMS = {"envs.md": ("bwrap", "tmux")}

EXPERIMENT_ONLY = {"benchmark", "scorer", "scorers", "arms", "config", "executor", "stop_early"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return [
        (not skip, code) for skip, kind, code in BLOCK.findall(page.read_text()) if kind == language
    ]


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_blocks_run(page):
    for _, code in blocks(page, "python"):
        compile(code, page.name, "exec")
    require_program(*PROGRAMS.get(page.name, ()))
    Path("page.py").write_text("\n".join(code for runs, code in blocks(page, "python") if runs))
    done = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "yaml")], ids=lambda p: p.name)
def test_the_configs_build(page, monkeypatch):
    for runs, text in blocks(page, "yaml"):
        data = yaml.safe_load(text)
        for name in re.findall(r"\$\{(\w+)\}", text):
            monkeypatch.setenv(name, "http://127.0.0.1:9/v1")
        if runs and not data.keys() & EXPERIMENT_ONLY:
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
