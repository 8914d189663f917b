"""Searching transcripts, from the command line and through the server."""

import json
import random
import shutil

import pytest
from click.testing import CliRunner
from qita import scenes
from qita.serving import serving

from qitos import SimulatedUser, function_tool
from qitos.kit import ReActAgent
from qitos.qita.cli import main
from support.cli import scripted


def search(*arguments, exit_code=0):
    result = CliRunner().invoke(main, ["search", *map(str, arguments)], color=True)
    assert result.exit_code == exit_code, result.output
    return result


def places(phrase, folder):
    hits = map(json.loads, search(phrase, folder, "--json").stdout.splitlines())
    return [(h["run_dir"].removeprefix(f"{folder}/"), h["step"], h["where"]) for h in hits]


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("even LENGTH", [("fix", None, "task"), ("fix", 1, "thought"), ("no-fix", None, "task")]),
        ("middle - 1]) ", []),
        ("2 checks passed", [("fix", 3, "result")]),
        ("returncode 1", [("no-fix", 2, "result")]),  # a name and its value, as a page shows them
        ("path  tests.py", [("no-fix", 4, "call")]),
        ("have not been run", [("fix", 2, "critic")]),
        ("think about this some more", [("no-fix", 3, "reply")]),
        ("division by zero", [("legacy", 0, "result")]),
        ("5 for lead", [("team", 1, "result"), ("team/children/1_decide_agent.0", 1, "answer")]),
        ("Keep changes small", []),  # a system prompt, which every run of an agent has
        ("priced", []),  # the journal's own words
    ],
)
def test_each_part_of_a_transcript_is_searched_once(logdir, phrase, expected):
    if expected:
        assert places(phrase, logdir) == expected
    else:
        assert "Nothing matches." in search(phrase, logdir, exit_code=1).stderr


def test_any_piece_of_an_argument_or_a_result_is_found(tmp_path):
    text = 'He said "so\\so"\n\tthen: ΟΔΟΣ Привет Émile 你好 😀 a\u2028b <x> 50% (c.*) \x7f end'

    @function_tool
    def echo(words: str) -> dict:
        return {"lines": ["x" * 40_000 + words]}

    llm = scripted({"tool_calls": [{"name": "echo", "args": {"words": text}}]}, "ok")
    scenes.run(tmp_path, "odd", ReActAgent(llm=llm, toolset=[echo]), "Go.")
    draw = random.Random(0)
    pieces = [
        text[(n := draw.randrange(len(text) - 4)) : n + draw.randint(4, 20)] for _ in range(40)
    ]
    for piece in (*pieces, "οδος", "пРИВЕТ", "éMILE", '"', "\\"):
        found = places(piece.swapcase(), tmp_path)
        assert found == [("odd", 0, "call"), ("odd", 0, "result")], piece


def test_each_turn_of_a_conversation_is_found_once(tmp_path):
    user = SimulatedUser(scripted("A table, please.", "###STOP###"), greeting="A table?")
    agent = ReActAgent(llm=scripted("Final Answer: The table is yours."))
    scenes.run(tmp_path, "talk", agent, "Serve.", user=user)
    assert [where for *_, where in places("table", tmp_path)] == ["greeting", "user", "answer"]


def test_the_page_and_the_command_line_agree(site):
    found = site.api("search", q="middle")
    shown = [(run["id"], hit["step"], hit["where"]) for run in found["runs"] for hit in run["hits"]]
    told = places("middle", site.logdir)
    assert found["total"] == 2 and set(shown) < set(told) and found["runs"][0]["has_more"]
    own = site.api("hits", id="fix", q="middle")["hits"]
    assert [("fix", hit["step"], hit["where"]) for hit in own] == told[: len(own)]
    assert search("middle", "--logdir", site.logdir, "-l").stdout.split() == [
        str(site.logdir / name) for name in ("fix", "no-fix")
    ]


def test_bad_searches_and_damaged_runs_are_named(logdir, tmp_path):
    assert "nothing to search for" in search(" ", logdir, exit_code=1).output
    assert "at most 500 characters" in search("x" * 501, logdir, exit_code=1).output
    assert "runs is not a folder" in search("x", exit_code=1).output
    assert not set(search("script", logdir).output) & set("\x1b\x07\x9b")
    for name in ("cut", "linked", "sound"):
        shutil.copytree(logdir / "sums", tmp_path / name)
    events = tmp_path / "cut" / "events.jsonl"
    events.write_text(events.read_text().replace('Next is 1."', "Next is 1."))
    (tmp_path / "linked" / "events.jsonl").unlink()
    (tmp_path / "linked" / "events.jsonl").symlink_to(logdir / "sums" / "events.jsonl")
    assert "cut: events.jsonl:" in search("next is 1", tmp_path).stderr
    with serving(tmp_path) as site:
        found = site.api("search", q="next is 3")
        assert [run["id"] for run in found["runs"]] == ["cut", "sound"]
        assert site.get("/search", q="next", **{"in": ".."}).status == 404
