import json
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import qitos
from qitos.kit import ReActAgent, ReportToolSet
from support.agents import CallsInOrder, run_tools

LOW = ("finding_add", {"title": "Old hash", "severity": "low"})
HIGH = (
    "finding_add",
    {
        "title": "SQL injection",
        "severity": "HIGH",
        "description": "user_id reaches the query.",
        "evidence": "execute(q + user_id)",
        "remediation": "Bind it.",
        "file": "my app/db.py",
        "line": 7,
        "cwe": "CWE-89",
    },
)


def test_the_three_formats():
    *_, summary, _, _, _ = run_tools(
        "report",
        LOW,
        HIGH,
        HIGH,
        ("summary_generate", {"title": "Shop", "target": "shop"}),
        ("generate_report", {"output_file": "out/r.md"}),
        ("generate_report", {"format": "json", "output_file": "r.json"}),
        ("finding_export", {"format": "SARIF", "output_file": "r.sarif"}),
    )
    assert summary["counts"] == {"critical": 0, "high": 1, "medium": 0, "low": 1, "info": 0}
    markdown = Path("out/r.md").read_text()
    assert markdown.startswith("# Shop\n")
    assert markdown.index("## F-002: SQL injection") < markdown.index("## F-001: Old hash")
    assert "user_id reaches the query." in markdown
    sample = Path(__file__).with_name("report_v1.json")
    assert json.loads(Path("r.json").read_text()) == json.loads(sample.read_text())
    [run] = json.loads(Path("r.sarif").read_text())["runs"]
    first, second = run["results"]
    assert (first["level"], second["level"]) == ("error", "note")
    assert first["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20app/db.py"},
        "region": {"startLine": 7},
    }
    rules = {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert rules == {first["ruleId"], second["ruleId"]}


PIECES = ["<b>", "`", "```", "\n", "\r", "    ", "# ", "- ", "1. ", "---", "===", "|", "> ", "\\"]
PIECES += ["[a](b)", "![", "*", "_", "a", "&lt;", "~~", "[a]: b", "<!--", "1)", "+"]


@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join).filter(str.strip))
def test_what_a_finding_says_never_becomes_markup(text):
    def parsed(words):
        report = ReportToolSet()
        report.finding_add(words, "low", words, words, words, file=words)
        parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
        return parser.parse(report.generate_report()["content"])

    def structure(tokens):
        return [t.type for t in tokens if not t.type.startswith(("paragraph", "inline"))]

    tokens = parsed(text)
    assert structure(tokens) == structure(parsed("plain"))
    spans = [child for token in tokens for child in token.children or ()]
    assert {span.type for span in spans} <= {"text", "softbreak", "strong_open", "strong_close"}
    assert f"F-001: {' '.join(text.split())}" in [span.content for span in spans]


def test_each_run_has_its_own_findings_and_a_fork_keeps_them():
    agent = CallsInOrder([LOW, ("finding_export", {})], toolset=["report"])
    first, second = (agent.run("Report.", return_state=True) for _ in range(2))
    fork = qitos.fork(first.run_dir, agent, step=1)
    for run in (first, second, fork):
        [finding] = json.loads(run.records[-2].action_results[0]["content"])["findings"]
        assert run.state.metadata["report"]["findings"] == [finding]


def test_findings_added_in_one_step_are_all_kept():
    calls = [{"name": name, "args": args} for name, args in (LOW, HIGH)]
    replies = [{"tool_calls": calls}, "Done."]
    agent = ReActAgent(llm={"use": "scripted", "replies": replies}, toolset=["report"])
    state = agent.run("Report.", return_state=True, trace=False).state
    assert [finding["id"] for finding in state.metadata["report"]["findings"]] == ["F-001", "F-002"]


def test_bad_input():
    severity, title, outside = run_tools(
        "report",
        ("finding_add", {"title": "x", "severity": "scary"}),
        ("finding_add", {"title": " "}),
        ("generate_report", {"output_file": "../r.md"}),
    )
    assert "'critical', 'high'" in severity["error"]
    assert "needs a title" in title["error"]
    assert "outside" in outside["error"]


def test_sarif_has_no_placeholder_bare_path_repeated_tag_or_shared_rule(tmp_path):
    report = ReportToolSet(".")
    report.finding_add("C++ {0}", file=str(tmp_path / "a b.cc"), cwe="security")
    report.finding_add("C# {0}", file="/usr/lib/x.cs")
    report.finding_add("C {0}", file="C:\\src\\x.c")
    [run] = json.loads(report.generate_report("sarif")["content"])["runs"]
    rules, results = run["tool"]["driver"]["rules"], run["results"]
    assert [rule["properties"]["tags"] for rule in rules] == [["security"]] * 3
    assert results[0]["message"] == {"text": "C++ {{0}}"}
    places = [r["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for r in results]
    assert places == ["a%20b.cc", "file:///usr/lib/x.cs", "file:///C:/src/x.c"]
