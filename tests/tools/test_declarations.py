"""What the kit's tools declare is true, since plan mode, approvals and resume rely on it."""

import subprocess
import sys
import zipfile

import nbformat
import pytest

from qitos import ToolRegistry, tool
from qitos.core.host import HostEnv
from qitos.plugins import create
from qitos.plugins._loader import catalog
from support.agents import run_tools

OPTIONS = {"advanced-coding": {"ask": lambda question, options: options[0]}}
PATHS = {"epub": "book.epub", "read_notebook": "n.ipynb"}
EXAMPLES = {
    **{"a": 1, "b": 2, "chapter_index": 0, "thought_number": 1, "total_thoughts": 1},
    **dict.fromkeys(["keyword", "pattern", "query", "thought", "html"], "import"),
    "path": "app.py",
    "operation": "diagnostics",
    "task_id": "1",
    "command_id": "bg1",
    "todos": ["x"],
    "questions": [{"question": "Which?", "options": ["a"]}],
}
BOOK = {
    "mimetype": "application/epub+zip",
    "META-INF/container.xml": """
        <container xmlns="urn:oasis:names:tc:opendocument:xmlns:container">
        <rootfiles><rootfile full-path="book.opf"/></rootfiles></container>""",
    "book.opf": """
        <package xmlns="http://www.idpf.org/2007/opf"><metadata/>
        <manifest><item id="c" href="c.xhtml" media-type="application/xhtml+xml"/></manifest>
        <spine><itemref idref="c"/></spine></package>""",
    "c.xhtml": "<html><body><p>An import duty.</p></body></html>",
}


def build(name):
    return ToolRegistry().include(create("toolset", {"use": name, **OPTIONS.get(name, {})}))


def local_read_only_tools():
    """Each one once, of every kit toolset that needs neither a server nor a special env."""
    found = {}
    for component in catalog()["toolset"]:
        if component.distribution == "qitos-kit" and component.name != "mcp":
            for entry in build(component.name):
                spec = entry.spec
                is_local = {*spec.required_ops} <= {"file", "process"}
                if spec.read_only and is_local and not spec.permissions.network:
                    case = pytest.param(component.name, spec, id=f"{component.name}.{spec.name}")
                    found.setdefault((spec.name, spec.description), case)
    return list(found.values())


@pytest.fixture
def project(root, put):
    put(
        {
            "app.py": "import os\n\npassword = 'not-a-real-one'\nos.system(input())\n",
            "requirements.txt": "flask==2.0.0\n",
            ".gitignore": "*.log\n",
            "n.ipynb": nbformat.writes(
                nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()])
            ),
        }
    )
    with zipfile.ZipFile(root / "book.epub", "w") as book:
        for name, text in BOOK.items():
            book.writestr(name, text.strip())
    return root


def fingerprint(root):
    """A folder's own time shows even a file that came and went."""
    return {
        path: (path.stat().st_mtime_ns, path.stat().st_mode, path.is_file() and path.read_bytes())
        for path in [root, *root.rglob("*")]
    }


class OffersOnly(HostEnv):
    def __init__(self, root, groups):
        super().__init__(root)
        self.groups = groups

    def get_ops(self, group):
        return super().get_ops(group) if group in self.groups else None


@pytest.mark.parametrize(("toolset", "spec"), local_read_only_tools())
def test_a_read_only_tool_changes_nothing_and_needs_only_its_own_ops(project, toolset, spec):
    examples = EXAMPLES | {"path": PATHS.get(toolset) or PATHS.get(spec.name, "app.py")}
    args = {name: examples[name] for name in spec.parameters.get("required", ())}
    registry = build(toolset)
    if spec.name == "task_get":
        run_tools(registry, ("task_create", {"subject": "x"}), workspace=str(project))
    before = fingerprint(project)
    if spec.name == "background_read":
        start = ("background_start", {"command": "true"})
        _, result = run_tools(registry, start, (spec.name, args), workspace=str(project))
    else:
        env = OffersOnly(project, spec.required_ops)
        (result,) = run_tools(registry.get(spec.name), (spec.name, args), env=env)
    assert not (isinstance(result, dict) and "error" in result), result
    assert fingerprint(project) == before
    assert not spec.permissions.filesystem_write and not spec.permissions.command


def test_a_tool_gets_only_the_ops_that_it_declared(root):
    @tool
    def undeclared(ops, runtime_context):
        return [sorted(ops), sorted(runtime_context["ops"])]

    @tool(required_ops=["file"])
    def by_option(ops, runtime_context):
        return [sorted(ops), sorted(runtime_context["ops"])]

    @tool
    def by_parameter(process_ops, ops, runtime_context):
        return [sorted(ops), sorted(runtime_context["ops"])]

    tools = [undeclared, by_option, by_parameter]
    results = run_tools(tools, *[(t.__name__, {}) for t in tools], workspace=str(root))
    assert results == [[[]] * 2, [["file"]] * 2, [["process"]] * 2]


def test_a_model_cannot_supply_ops(root):
    (result,) = run_tools("editor", ("view", {"path": ".", "file_ops": "/"}), workspace=str(root))
    assert 'unknown argument "file_ops"' in result["error"]


def test_building_the_coding_toolset_imports_no_heavy_library():
    code = "import sys, qitos.kit.toolset as t; t.coding_tools(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = "qitos.kit.tool.security bandit detect_secrets pypdf nbformat httpx2 bs4 mcp regex"
    assert "qitos.kit.tool.notebook" in loaded
    assert not set(heavy.split()) & set(loaded)
