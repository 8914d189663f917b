import os

import pytest

from qitos.core.errors import ToolError
from qitos.core.host import HostEnv
from qitos.kit.toolset import coding_tools
from qitos.kit.workspace.lsp_client import LspClient
from support.agents import run_tools


def query(operation, path, **args):
    return "lsp_query", {"operation": operation, "path": path, **args}


def places(result):
    return [(place["path"], place["line"], place["column"]) for place in result["locations"]]


def test_a_real_language_server(root, put):
    pytest.importorskip("ty")
    put(
        {
            "my app/shapes.py": "class Box:\r\n    def area(self) -> int:\r\n        return 1\r\n",
            "my app/main.py": (
                "# area of a box\nimport json\nfrom shapes import Box\n"
                'print("😀😀", Box().area(), json.dumps(missing))\n'
            ),
        }
    )
    definition, references, library, hover, symbols, errors, _, mended = run_tools(
        coding_tools(root / "my app"),
        query("definition", "main.py", symbol="area"),
        query("references", "shapes.py", line=2, column=9),
        query("definition", "main.py", symbol="json.dumps"),
        query("hover", "main.py", symbol="area", line=4),
        query("symbols", "shapes.py"),
        query("diagnostics", "main.py"),
        ("str_replace", {"path": "main.py", "old_str": "missing", "new_str": "1"}),
        query("diagnostics", "main.py"),
    )
    assert places(definition) == [("shapes.py", 2, 9)]
    assert places(references) == [("main.py", 4, 19), ("shapes.py", 2, 9)]
    assert library["locations"][0]["external"] and not os.path.isabs(
        library["locations"][0]["path"]
    )
    assert "-> int" in hover["content"]
    assert [symbol["name"] for symbol in symbols["symbols"]] == ["Box", "Box.area"]
    assert [(d["line"], d["severity"]) for d in errors["diagnostics"]] == [(4, "error")]
    assert "missing" in errors["diagnostics"][0]["message"] and mended["diagnostics"] == []


def test_queries_that_cannot_be_answered(root, put):
    put({"a.py": "x = 1\n", "a.go": "x", "a.rb": "x", "a.c": "x"})
    results = run_tools(
        coding_tools(root, lsp_servers={"go": ["true"], ".c": ["no-such-server"]}),
        query("definition", "a.py"),
        query("definition", "a.py", symbol="y"),
        query("definition", "a.py", line=9, column=1),
        query("symbols", "a.rb"),
        query("symbols", "a.go"),
        query("symbols", "a.c"),
    )
    reasons = ["give symbol", "is not in", "no line 9", '".rb"', "without an answer", "not found"]
    for reason, result in zip(reasons, results, strict=True):
        assert reason in result["error"]


def test_a_server_that_neither_reads_nor_answers_is_given_up(root):
    process = HostEnv(root).get_ops("process").start(["sleep", "300"])
    client = LspClient(process, "sleep", timeout=0.2)
    with pytest.raises(ToolError, match="was silent"):
        client.request("initialize", {"more than a pipe holds": "x" * 10**6})
    client.close()
    assert process.poll() is not None
