from pathlib import Path

import pytest
from context.helpers import Reader, count, events, prefix_breaks, read

import qitos
from qitos import HistoryPolicy, tool
from qitos.core.errors import ConfigError
from qitos.core.history import HistoryMessage
from qitos.kit import CompactConfig, CompactHistory, MessageGrouper, ReActAgent, WindowHistory
from qitos.plugins import create


def run(llm, history, steps=30, **options):
    agent = ReActAgent(llm=llm, toolset=[read], history=history)
    return agent.run("Read on.", steps, True, **options)


def stages(result):
    kinds = ("compaction_warning", "compaction")
    return [e["data"].get("stage", "warning") for e in result.events if e["type"] in kinds]


def test_the_stages_come_in_order_and_each_says_what_it_saved():
    llm = Reader(size=1200)
    result = run(llm, {"use": "compact", "max_tokens": 2000}, 40)
    assert list(dict.fromkeys(stages(result))) == ["warning", "micro", "summary"]
    for event in events(result, "compaction"):
        assert event["tokens_after"] < event["tokens_before"]
        assert event["dropped"] == len(event["messages"]) > 0
    summary = next(e for e in events(result, "compaction") if e["stage"] == "summary")
    assert (summary["summary"], summary["method"]) == ("Pages were read.", "model")
    task, sent = [m for m in llm.requests[-1] if m["role"] == "user"]
    assert task["content"] == "Read on." and sent["content"].endswith("Pages were read.")
    assert prefix_breaks(llm.requests) <= 15


def test_each_summary_is_written_from_the_one_before_within_the_budget():
    asked = []

    def summariser(messages):
        asked.append(messages)
        return f"<think>Hm.</think>Summary {len(asked)}."

    run(Reader(size=600), CompactHistory(summariser, max_tokens=800))
    assert "page 1:" in asked[0][-1]["content"] and "Summary 1." in asked[1][-1]["content"]
    assert "Hm." not in asked[1][-1]["content"]
    assert max(map(count, asked)) <= 810


def broken(messages):
    raise OSError("no route")


@pytest.mark.parametrize(
    ("summariser", "error"),
    [(None, None), (broken, "OSError: no route"), (lambda messages: " ", "The reply was empty.")],
)
def test_without_a_working_model_the_summary_is_extractive(summariser, error):
    history = CompactHistory(summariser, max_tokens=1500)
    result = run(Reader(), history, 60)
    last = events(result, "compaction")[-1]
    assert (result.error, last["method"], last.get("error")) == (None, "extractive", error)
    assert "page 1:" in last["summary"] and last["messages"][-1]["text"][:8] in last["summary"]
    assert history.messages == []  # the run had its own copy
    agent = ReActAgent(llm=Reader(), toolset=[read], history=history)
    assert qitos.rerun(result.run_dir, agent).matched


def test_the_lessons_settings_keep_the_summary_through_the_policy():
    llm = Reader(size=400, native=False)
    config = CompactConfig(max_tokens=2800, keep_last_messages=10, keep_last_rounds=4)
    policy = HistoryPolicy(max_messages=16, max_tokens=2800)
    run(llm, CompactHistory(llm=llm, config=config), 38, history_policy=policy)
    _, *sent = llm.requests[-1]
    assert len(sent) == 16 and sent[1]["content"].endswith("Pages were read.")


def test_a_long_task_stays_whole_and_is_whole_again_after_a_large_round():
    class OneLongPage(Reader):
        def reply(self, page):
            self.size = 3000 if page == 5 else 100
            return super().reply(page)

    llm, task = OneLongPage(), "Read on. " * 260
    ReActAgent(llm=llm, toolset=[read], history=CompactHistory(max_tokens=1000)).run(task, 30)
    is_whole = [any(m["content"] == task for m in request) for request in llm.requests]
    assert is_whole == [step != 5 for step in range(30)]
    assert max(count(m for m in r if m["role"] != "system") for r in llm.requests) <= 1000


def test_the_last_messages_stay_as_they_are():
    llm = Reader(size=100)
    result = run(llm, {"use": "token-budget-summary", "max_tokens": 1000, "keep_last": 6})
    assert set(stages(result)) == {"warning", "summary"}
    pairs = zip(llm.requests, llm.requests[1:], strict=False)
    before, after = next((old, new) for old, new in pairs if len(new) < len(old))
    assert after[-6:-2] == before[-4:] and after[-7]["content"].startswith("Summary")


def test_without_auto_compact_it_only_warns_until_asked():
    history = create(
        "history", {"use": "compact", "config": {"max_tokens": 300}, "auto_compact": False}
    )
    assert stages(run(Reader(), history, 10)) == ["warning"]
    for step in range(20):
        history.append(HistoryMessage("assistant" if step % 2 else "user", step, f"{step} " * 40))
    assert len(history.retrieve()) == 20
    history.compact()
    assert count(m.wire for m in history.retrieve()) <= 300
    assert history.retrieve()[0].step_id == 0 and "Summary" in history.summarize(1)


def test_the_window_slides_by_whole_rounds():
    llm = Reader()
    run(llm, WindowHistory(6), 9)
    roles = [m["role"] for m in llm.requests[-1] if m["role"] != "system"]
    assert roles == ["user", "assistant", "tool", "assistant", "tool"]


@pytest.mark.parametrize("history", ["window", CompactHistory(max_tokens=600)])
def test_the_trace_grows_in_step_with_the_run(history):
    @tool(name="read")
    def short(page: int, size: int) -> int:
        """Read."""
        return page

    def size(steps):
        agent = ReActAgent(llm=Reader(), toolset=[short], history=history, memory="summary")
        return Path(agent.run("Go.", steps, True).run_dir, "events.jsonl").stat().st_size

    assert size(400) < 2.2 * size(200)


def test_grouping_prefers_steps_and_falls_back_to_replies():
    roles = ["user", "assistant", "tool", "user", "assistant", "tool"]

    def sizes(steps):
        return list(map(len, MessageGrouper().group(map(HistoryMessage, roles, steps))))

    assert sizes([0, 0, 0, 1, 1, 2]) == [3, 3]
    assert sizes([0] * 6) == [1, 3, 2]
    assert sizes([]) == []


@pytest.mark.parametrize(
    "spec",
    [
        {"use": "window", "window_size": 0},
        {"use": "compact", "max_tokens": -1},
        {"use": "compact", "warning_ratio": 80},
        {"use": "token-budget-summary", "keep_last": -1},
    ],
)
def test_bad_settings_are_named(spec):
    with pytest.raises(ConfigError, match=list(spec)[1]):
        create("history", spec)
