"""LaTeX, plots and notebook tables."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from bs4 import BeautifulSoup

from qitos.bench import compare_to_baseline, read_results
from qitos.kit import ReActAgent
from qitos.testing import ScriptedModel
from qitos.tracing import Trace

ODD = r"[a]_$x$ & 50% \input{b} <i>#~^--"


def write(arms, **fields):
    rows = (
        {"task_id": n, "success": mark == "1", "metadata": {"arm": arm}, **fields}
        for arm, marks in arms.items()
        for n, mark in enumerate(marks)
    )
    Path("r.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "r.jsonl"


def cells(shown):
    page = BeautifulSoup(shown._repr_html_(), "html.parser")
    assert {tag.name for tag in page.find_all()} <= {
        *["div", "table", "thead", "tbody", "tr", "th", "td", "p"]
    }
    return [[cell.text for cell in row.find_all(["th", "td"])] for row in page.find_all("tr")]


def texts(svg):
    return [e.text for e in ElementTree.parse(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_names_stay_text_in_latex(bench):
    results = write({"plain": "1110", ODD: "1000"})
    lines = bench("report", results, "--latex").stdout.splitlines()
    assert r"plain & 4 & 4 & 0 & 75.0\% & 30.1\% to 95.4\% & n/a & n/a & n/a \\" in lines
    name = (
        r"{[}a{]}\_\$x\$ \& 50\% \textbackslash{}input\{b\} \textless{}i\textgreater{}"
        r"\#\textasciitilde{}\textasciicircum{}-{}-"
    )
    assert lines[-3].startswith(f"{name} & 4 &")
    compared = bench("compare", results, "--latex").stdout
    assert rf"plain & {name} & 4 & 75.0\% & 25.0\% & $-$50.0 &" in compared
    assert (
        "Choose --json or --latex" in bench("report", results, "--latex", "--json", status=2).output
    )


def test_a_note_cannot_leave_its_latex_comment(bench):
    row = {"task_id": 1, "metadata": {"arm": "a\n\\input{x}"}}
    Path("r.jsonl").write_text(json.dumps(row) + "\n")
    lines = bench("report", "r.jsonl", "--latex").stdout.splitlines()
    assert [line[0] for line in lines if r"\input" in line] == ["%"]


def test_a_plot_has_the_panels_that_there_is_data_for(bench):
    bench("plot", write({"_plain": "1110", "$a^$ <b>": "1000"}, cost=0.5), "-o", "figures/all.svg")
    shown = texts("figures/all.svg")
    assert (shown.count("_plain"), shown.count("$a^$ <b>")) == (2, 3)
    assert {"Paired difference from _plain, in points", "Mean cost of a trial"} <= {*shown}
    bench("plot", write({"alone": "10"}, token_usage=7), "-o", "one.svg")
    assert "Mean tokens of a trial" in texts("one.svg")
    assert not any("difference" in text for text in texts("one.svg"))


@pytest.mark.parametrize(("name", "start"), [("p.pdf", b"%PDF"), ("p.PNG", b"\x89PNG")])
def test_the_format_of_a_plot_follows_its_name(bench, name, start):
    bench("plot", write({"a": "10", "b": "11"}) + ":b", "-o", name, "--kind", "differences")
    assert Path(name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "p.jpg"], "must end in .pdf, .svg or .png"),
        (["-o", "p.svg", "--kind", "cost"], "needs the cost or the tokens"),
        (["-o", "p.svg", "--kind", "differences"], "needs two arms"),
        (["-o", "p.svg", "--score", "f1"], 'no score named "f1"'),
    ],
)
def test_a_plot_that_cannot_be_drawn(bench, arguments, message):
    assert message in bench("plot", write({"a": "10"}), *arguments, status=2).output
    assert not list(Path().glob("p.*"))


def test_a_plot_without_its_extra(bench, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "qitos-qita[plot]" in bench("plot", write({"a": "1"}), "-o", "p.svg", status=2).output


def test_results_and_comparisons_in_a_notebook():
    results = read_results(write({"plain": "1110", ODD: "1000"}))
    assert cells(results)[2][:5] == [ODD, "4", "4", "0", "25.0%"]
    comparisons = compare_to_baseline(results)
    assert cells(comparisons) == cells(comparisons[0])
    assert cells(comparisons)[1][:6] == ["plain", ODD, "4", "75.0%", "25.0%", "-50.0"]


def test_a_run_in_a_notebook():
    replies = ["Thought: <b>Add</b>\nAction: add(a=1, b=1)", f"Final Answer: {ODD}"]
    agent = ReActAgent(llm=ScriptedModel(replies), toolset=["math"])
    result = agent.run("Double 1.", trace_logdir="runs", return_state=True)
    _, outcome, _, call, answer = shown = cells(result)
    assert outcome[1:4] == ["final", ODD, "2"]
    assert call == ["0", "<b>Add</b>", 'add {"a": 1, "b": 1}', "2"]
    assert answer[2] == f"final: {ODD}"
    assert cells(Trace(result.run_dir)) == shown
