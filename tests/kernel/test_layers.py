import subprocess
import sys


def test_listing_plugins_imports_no_component_and_no_heavy_library():
    code = "import sys, qitos.plugins as p; [c.status() for c in p.catalog()]; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    heavy = {"openai", "pydantic", "rich", "tiktoken", "httpx2", "starlette", "qitos.engine.engine"}
    assert not loaded & heavy


def test_a_subpackage_is_an_attribute_of_the_package():
    code = "import qitos; print(qitos.plugins.PLUGIN_API, hasattr(qitos, 'nope'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1 False\n"
