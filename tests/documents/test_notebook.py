import json
from pathlib import Path

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nbformat import v4

from qitos.kit.tool.notebook import NotebookToolSet
from support.agents import run_tools


def write_notebook(minor=5):
    outputs = [
        v4.new_output("stream", text="hi\n"),
        v4.new_output("display_data", {"image/png": "AAAA", "text/plain": "<Figure>"}),
        v4.new_output("error", ename="E", evalue="bad", traceback=["\x1b[31mline 1\x1b[0m"]),
    ]
    code = v4.new_code_cell(
        "x = 1\nx", execution_count=3, outputs=outputs, metadata={"tags": ["t"]}
    )
    notebook = v4.new_notebook(cells=[v4.new_markdown_cell("# Café"), code])
    notebook.nbformat_minor = minor
    for cell in notebook.cells if minor < 5 else ():
        del cell["id"]
    nbformat.write(notebook, "n.ipynb")
    return Path("n.ipynb")


def valid_cells(path):
    data = json.loads(path.read_bytes())
    assert not list(nbformat.validator.iter_validate(data))
    return data["cells"]


def test_reading_and_editing_through_the_engine():
    path, at = write_notebook(), {"path": "n.ipynb"}
    first, second, *_ = run_tools(
        "notebook",
        ("read_notebook", {**at, "cell_limit": 1}),
        ("read_notebook", {**at, "cell_start": 1}),
        ("replace_notebook_cell", {**at, "cell_index": 1, "source": "y = 2\n"}),
        ("insert_notebook_cell", {**at, "cell_type": "raw", "source": "top", "index": 0}),
        ("insert_notebook_cell", {**at, "cell_type": "code", "source": "end"}),
    )
    assert first["cells"] == [{"index": 0, "cell_type": "markdown", "source": "# Café"}]
    assert (first["truncated"], second["truncated"]) == (True, False)
    assert second["cells"][0]["outputs"] == "hi\n<Figure> [image/png]\nline 1\nE: bad"
    cells = valid_cells(path)
    assert [cell["source"] for cell in cells] == [["top"], ["# Café"], ["y = 2\n"], ["end"]]
    assert (cells[2]["outputs"], cells[2]["execution_count"]) == ([], None)
    assert cells[2]["metadata"] == {"tags": ["t"]}


@settings(max_examples=25)
@given(
    st.sampled_from([2, 4, 5]),
    st.lists(st.tuples(st.sampled_from(["code", "markdown", "raw"]), st.text()), max_size=3),
)
def test_a_notebook_stays_valid(minor, added):
    path = write_notebook(minor)
    for cell_type, source in added * 2:
        NotebookToolSet().insert_notebook_cell("n.ipynb", cell_type, source)
    cells = valid_cells(path)
    assert ["".join(cell["source"]) for cell in cells[2:]] == [source for _, source in added * 2]
    assert len({cell.get("id") for cell in cells}) == (len(cells) if minor == 5 else 1)


@pytest.mark.parametrize(
    "layout",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), indent=2).encode(),
        lambda text: json.dumps(json.loads(text), separators=(",", ":")).encode(),
    ],
)
def test_an_edit_changes_nothing_else(layout):
    path = write_notebook()
    text = path.read_text(encoding="utf-8")
    path.write_bytes(layout(text))
    NotebookToolSet().replace_notebook_cell("n.ipynb", 0, "# Thé")
    assert path.read_bytes() == layout(text.replace("Café", "Thé"))


@pytest.mark.parametrize(
    ("content", "arguments", "error"),
    [
        (None, {"cell_index": 2}, "from 0 to 1"),
        (None, {"cell_index": -1}, "from 0 to 1"),
        (None, {"path": "../n.ipynb"}, "outside"),
        (None, {"path": "new/n.ipynb"}, "new/n.ipynb"),
        ("print(1)", {}, "not valid JSON"),
        ("[]", {}, "not a notebook"),
        ('{"nbformat": 3}', {}, "only 4 is supported"),
        ('{"nbformat": 4, "cells": [{"cell_type": "odd"}]}', {}, "Nothing was changed"),
    ],
)
def test_bad_input_changes_nothing(content, arguments, error):
    path = write_notebook()
    if content:
        path.write_text(content)
    before = path.read_bytes()
    call = {"path": "n.ipynb", "cell_index": 0, "source": "x", **arguments}
    [result] = run_tools("notebook", ("replace_notebook_cell", call))
    assert error in result["error"]
    assert (path.read_bytes(), list(Path().iterdir())) == (before, [path])
