import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = ["core", "plugins", "tracing", "checkpoint", "engine", "agent", "config", "testing", "cli"]


def _imports(path):
    """The qitos packages that a file imports. A package's lazy re-exports are not imports."""
    tree = ast.parse(path.read_text())
    if "lazy_exports" in path.read_text():
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom | ast.Import):
            names = (
                [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
            )
            yield from (name.split(".")[1] for name in names if name and name.startswith("qitos."))


def test_imports_in_core_point_one_way():
    for rank, layer in enumerate(LAYERS):
        for path in (ROOT / "qitos-core/src/qitos" / layer).rglob("*.py"):
            assert set(_imports(path)) <= {*LAYERS[: rank + 1], "_lazy", "_moved"}, path


def test_the_other_distributions_import_only_core():
    for source in ROOT.glob("qitos-*/src/qitos"):
        own = {folder.name for folder in source.iterdir()}
        for path in source.rglob("*.py"):
            assert set(_imports(path)) <= {*own, *LAYERS, "_lazy", "_moved", "sdk"}, path


def test_listing_plugins_imports_no_component_and_no_heavy_library():
    code = "import sys, qitos.plugins as p; [c.status() for c in p.catalog()]; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    heavy = {"openai", "pydantic", "rich", "tiktoken", "httpx2", "starlette", "qitos.engine.engine"}
    assert not loaded & heavy


def test_a_subpackage_is_an_attribute_of_the_package():
    code = "import qitos; print(qitos.plugins.PLUGIN_API, hasattr(qitos, 'nope'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1 False\n"
