import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from context.helpers import Reader, read
from hypothesis import given, settings
from hypothesis import strategies as st

import qitos
from qitos import tool
from qitos.core.effects import parallel
from qitos.core.errors import ConfigError
from qitos.core.memory import MemoryRecord
from qitos.kit import ReActAgent, WindowHistory
from qitos.kit.memory import (
    MarkdownFileMemory,
    VectorMemory,
    markdown_file_memory,
    summary_memory,
    vector_memory,
    window_memory,
)
from qitos.plugins import create
from support.http import serve

SAMPLE = Path(__file__).with_name("memory_v1.md")
MEMORIES = ["window", "summary", "vector", "markdown-file"]
FACTS = [
    "The physician prescribed antibiotics.",
    "Our automobile broke down near Lyon.",
    "Quarterly revenue rose sharply.",
    "北京的天气很冷",
]


def fill(memory, contents):
    for step, content in enumerate(contents):
        memory.append(MemoryRecord("note", content, step))
    return memory


def contents(records):
    return [record.content for record in records]


def test_the_window_keeps_the_latest():
    memory = fill(window_memory(window_size=3), range(5))
    assert (contents(memory.retrieve()), memory.evict(), memory.evict()) == ([2, 3, 4], 2, 0)
    assert contents(memory.retrieve({"max_items": 2})) == [3, 4]
    assert memory.retrieve({"max_items": 0}) == memory.retrieve({"roles": ["task"]}) == []


def test_older_records_become_a_summary():
    memory = fill(summary_memory(keep_last=2), "abcde")
    assert (memory.evict(), contents(memory.retrieve())) == (3, ["d", "e"])
    assert memory.summarize() == "a | b | c"
    assert contents(memory.retrieve({"text": "any", "max_items": 2})) == ["a | b | c", "e"]


@pytest.mark.parametrize("name", MEMORIES)
def test_threads_share_a_memory_and_reset_empties_it(name):
    memory = create("memory", name)
    parallel(lambda n: (fill(memory, [f"item {n}"]), memory.retrieve("item")), range(8))
    assert sorted(contents(memory.retrieve({"max_items": 99}))) == [f"item {n}" for n in range(8)]
    memory.reset()
    assert (memory.retrieve(), memory.summarize()) == ([], "")


@pytest.mark.parametrize("name", MEMORIES)
def test_the_engine_feeds_it_and_a_later_run_recalls(name):
    memory, llm = create("memory", name), Reader(size=10)
    agent = ReActAgent(llm=llm, toolset=[read], memory=memory)
    agent.run("Read the manual.", 2)
    assert "From your memory" not in str(llm.requests)  # it was all in sight
    second = agent.run("What was on each page?", 1, True)
    assert "-> page 2: word" in llm.requests[-1][-1]["content"]
    stored = memory.retrieve({"max_items": 99})
    assert qitos.rerun(second.run_dir, agent).matched
    assert memory.retrieve({"max_items": 99}) == stored


def test_what_the_history_forgot_is_recalled_when_it_matters():
    pages = {1: "The vault code is 4711.", 12: "You reach the vault. Enter its code."}

    @tool(name="read")
    def story(page: int, size: int) -> str:
        """Read a page."""
        return pages.get(page, "Nothing happens.")

    llm = Reader()
    agent = ReActAgent(llm=llm, toolset=[story], history=WindowHistory(5), memory=vector_memory())
    agent.run("Play.", 13)
    assert "4711" not in str(llm.requests[-2]) and "4711" in llm.requests[-1][-1]["content"]


def test_lexical_search_matches_words_only():
    memory = fill(VectorMemory(top_k=1), FACTS)
    assert contents(memory.retrieve("Which ANTIBIOTIC was it?")) == [FACTS[0]]
    assert contents(memory.retrieve("天气")) == [FACTS[3]]
    assert memory.retrieve({"text": "My car stopped working", "min_score": 0.2}) == []
    assert contents(memory.retrieve()) == [FACTS[3]]


def test_minilm_recalls_a_paraphrase_that_shares_no_word():
    pytest.importorskip("fastembed")
    memory = fill(VectorMemory(top_k=1, embedder="fastembed"), FACTS)
    paraphrases = ["A doctor gave me medicine", "My car stopped working", "Sales went up a lot"]
    for paraphrase, fact in zip(paraphrases, FACTS, strict=False):
        assert not set(paraphrase.lower().split()) & set(re.findall(r"\w+", fact.lower()))
        assert contents(memory.retrieve(paraphrase)) == [fact]


def test_a_server_embeds_each_record_once_and_a_rerun_needs_no_server():
    def answer(request):
        rows = [[float("Lyon" in text or "France" in text), 0.1] for text in request.json["input"]]
        return {"data": [{"index": i, "embedding": row} for i, row in enumerate(rows)]}

    with serve(answer) as server:
        memory = fill(VectorMemory(1, {"use": "openai-compatible", "base_url": server.url}), FACTS)
        llm = Reader()
        agent = ReActAgent(llm=llm, toolset=[read], memory=memory)
        result = agent.run("What happened in France?", 2, True)
    assert FACTS[1] in llm.requests[0][-1]["content"]
    assert sum(request.json["input"].count(FACTS[0]) for request in server.requests) == 1
    assert qitos.rerun(result.run_dir, agent).matched


MARKUP = ["```", "````text", "## Step 1 · task", "- format: json", "<!-- qitos-memory 9 -->", "1"]
TEXTS = st.lists(st.sampled_from([*MARKUP, "\n", "\r\n", "\r", "\0"]) | st.text()).map("".join)
VALUES = TEXTS | st.none() | st.integers() | st.dictionaries(TEXTS, TEXTS, max_size=2)
RECORDS = st.builds(
    MemoryRecord, TEXTS, VALUES, st.integers(-5, 10**6), st.dictionaries(TEXTS, TEXTS, max_size=1)
)


@settings(max_examples=60)
@given(st.lists(RECORDS, max_size=3))
def test_any_content_comes_back_from_the_file_as_it_was(records):
    path = Path(tempfile.mkdtemp(dir="."), "notes", "memory.md")
    for record in records:
        MarkdownFileMemory(path).append(record)
    assert MarkdownFileMemory(path).retrieve() == records


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: ("# My notes\n\n" + text.rstrip()).encode(),
    ],
)
def test_the_first_format_opens_however_it_was_saved(save):
    Path("memory.md").write_bytes(save(SAMPLE.read_text(encoding="utf-8")))
    fill(markdown_file_memory(), ["new"])
    assert markdown_file_memory().retrieve() == [
        MemoryRecord("task", "Explain this café:\n```python\nprint(1)\n```"),
        MemoryRecord("observation", {"result": 1}, 3, {"source": "shell"}),
        MemoryRecord("note", "new"),
    ]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"<!-- qitos-memory 2 -->\n", "version 2"),
        (b"# Notes\r\rMore", "with CR"),
        ("## Step".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_and_left_alone(data, problem):
    Path("memory.md").write_bytes(data)
    with pytest.raises(ConfigError, match=problem):
        fill(MarkdownFileMemory(), ["new"])
    assert Path("memory.md").read_bytes() == data


def test_a_crash_at_any_byte_costs_no_other_record():
    fill(MarkdownFileMemory(), ["first"])
    start = len(Path("memory.md").read_bytes())
    fill(MarkdownFileMemory(), [{"torn": "é```"}])
    whole = Path("memory.md").read_bytes()
    for end in range(start, len(whole)):
        Path("memory.md").write_bytes(whole[:end])
        found = contents(fill(MarkdownFileMemory(), ["last"]).retrieve())
        assert (found[0], found[-1]) == ("first", "last"), end


def test_edits_are_reloaded_and_old_records_stay_on_disk():
    memory = fill(MarkdownFileMemory(max_in_memory=2), ["one", "two", "three"])
    assert (contents(memory.retrieve()), memory.evict()) == (["two", "three"], 1)
    Path("memory.md").write_text(Path("memory.md").read_text().replace("two", "a longer two"))
    assert contents(memory.retrieve()) == ["a longer two", "three"]
    assert len(MarkdownFileMemory().retrieve()) == 3


def test_two_processes_write_at_once():
    program = (
        "import sys; from qitos.core.memory import MemoryRecord as R\n"
        "from qitos.kit import MarkdownFileMemory as M\n"
        "memory = M(); print(flush=True); sys.stdin.read()\n"
        "for n in range(60): memory.append(R(sys.argv[1], 'line\\n' * 3000, n))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", program, "a"], **pipes) as one,
        subprocess.Popen([sys.executable, "-c", program, "b"], **pipes) as two,
    ):
        one.stdout.readline(), two.stdout.readline()
        one.stdin.close(), two.stdin.close()
    records = MarkdownFileMemory().retrieve()
    assert set(contents(records)) == {"line\n" * 3000}
    for role in "ab":
        assert [r.step_id for r in records if r.role == role] == list(range(60))


@pytest.mark.parametrize("name", MEMORIES)
def test_an_unknown_key_of_a_query_is_named_once(name, caplog):
    memory, typo = create("memory", name), f"max_item{MEMORIES.index(name)}"
    memory.append(MemoryRecord("note", "Tea at five."))
    for _ in range(2):
        assert memory.retrieve({"text": "tea", "top_k": 3, typo: 0})
    [message] = caplog.messages
    assert typo in message and 'Did you mean "max_items"?' in message
