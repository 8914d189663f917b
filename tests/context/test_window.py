"""What the engine does to fit a request, whatever the history."""

import hashlib

import pytest
from context.helpers import Reader, count, events, prefix_breaks, read, request_tokens

import qitos
from qitos import HistoryPolicy, tool
from qitos.core._tokens import choose_counter, count_images, recorded_counter
from qitos.core.errors import ConfigError, ContextOverflowError
from qitos.core.message import image_part
from qitos.engine import EngineHook
from qitos.kit import ReActAgent, WindowHistory


def run(llm, steps, task="Read on.", history=None, tools=(read,), **options):
    agent = ReActAgent(llm=llm, toolset=list(tools), history=history)
    return agent.run(task, steps, True, **options)


class Server(Reader):
    """Counts twice what we estimate, and refuses what passes its 2,000-token window."""

    def __init__(self, tells_usage=False, tells_window=False, **profile):
        super().__init__(**profile)
        self.tells_usage, self.tells_window, self.refusals = tells_usage, tells_window, 0

    def generate(self, messages, **options):
        tokens = 2 * request_tokens(messages, options)
        if tokens > 2000:
            self.refusals += 1
            raise ContextOverflowError("Too long.", *((2000, tokens) if self.tells_window else ()))
        reply = super().generate(messages, **options)
        reply.usage = {"prompt_tokens": tokens} if self.tells_usage else None
        return reply


def test_nothing_changes_below_the_limits():
    llm = Reader(context_window=100_000)
    result = run(llm, 30)
    assert len(llm.requests[-1]) == len(llm.requests[0]) + 2 * 29
    assert (prefix_breaks(llm.requests), events(result, "compaction")) == (0, [])


@pytest.mark.parametrize("native", [True, False])
def test_trimming_drops_in_batches_and_says_what_went(native):
    llm, heard = Reader(native=native), []

    class Listener(EngineHook):
        def on_before_compact(self, ctx, engine):
            heard.append("before")

        def on_after_compact(self, ctx, engine):
            heard.append("after")

    result = run(llm, 80, history_policy=HistoryPolicy(max_tokens=1500), hooks=[Listener()])
    trims = events(result, "compaction")
    assert 3 <= len(trims) == prefix_breaks(llm.requests) <= 8
    assert heard == ["before", "after"] * len(trims)
    first = trims[0]
    assert (
        first["stage"] == "trim" and first["tokens_before"] > 1500 > 2 * first["tokens_after"] - 50
    )
    assert len(first["messages"]) == first["dropped"] and "page 1:" in first["messages"][1]["text"]
    intents = [e for e in result.events if e["type"] == "intent" and e["kind"] == "model"]
    assert sum(intent["request"]["reused"] for intent in intents) / 80 > 0.8


def test_an_oversized_result_is_shortened_once_with_a_note():
    class OneLongPage(Reader):
        def reply(self, page):
            self.size = 20_000 if page == 2 else 20
            return super().reply(page)

    llm = OneLongPage()
    result = run(llm, 6, history_policy=HistoryPolicy(max_tokens=1000))
    assert "characters omitted" in llm.requests[2][-1]["content"]
    assert [event["stage"] for event in events(result, "compaction")] == ["shorten"]
    assert prefix_breaks(llm.requests) == 0


def test_step_window_and_max_messages_slide():
    by_step, by_count = Reader(), Reader()
    run(by_step, 8, history_policy=HistoryPolicy(step_window=2))
    run(by_count, 8, history_policy=HistoryPolicy(max_messages=6))
    for llm in (by_step, by_count):
        texts = [m["content"][:7] for m in llm.requests[-1] if m["role"] in ("user", "tool")]
        assert texts == ["Read on", "page 6:", "page 7:"]


def test_old_images_leave_first():
    @tool(name="read")
    def screenshot(page: int, size: int) -> dict:
        """Look."""
        return image_part(bytes([page]))

    llm = Reader()
    run(llm, 6, tools=[screenshot], history_policy=HistoryPolicy(max_images=2))
    turns = [m["content"] for m in llm.requests[-1] if isinstance(m["content"], list)]
    assert list(map(count_images, turns)) == [0, 0, 0, 1, 1]
    assert turns[0][-1]["text"] == "[image omitted]" and turns[-1][-1] == image_part(b"\5")


def test_an_output_limit_as_large_as_the_window_leaves_room_for_history():
    llm = Reader(context_window=2048, max_output_tokens=2048)
    run(llm, 40)
    assert 1000 < max(map(count, llm.requests)) < 1500


def test_reported_usage_corrects_the_count_before_any_overflow():
    llm = Server(tells_usage=True, context_window=2000, max_output_tokens=50)
    result = run(llm, 60)
    assert (result.error, llm.refusals) == (None, 0)
    assert prefix_breaks(llm.requests) == len(events(result, "compaction")) <= 12


def test_a_templates_own_tokens_are_not_taken_for_a_ratio():
    class Templated(Reader):
        def generate(self, messages, **options):
            reply = super().generate(messages, **options)
            reply.usage = {"prompt_tokens": request_tokens(messages, options) + 200}
            return reply

    result = run(Templated(size=16_000, context_window=8000), 2)
    assert (result.error, events(result, "compaction")) == (None, [])


@pytest.mark.parametrize("history", ["full", "compact"])
@pytest.mark.parametrize("tells_window", [True, False])
def test_an_overflow_compacts_retries_and_is_remembered(history, tells_window):
    llm = Server(tells_window=tells_window)
    if history == "compact":
        history = qitos.kit.CompactHistory()
    result = run(llm, 40, history=history)
    assert (result.error, result.step_count, llm.refusals) == (None, 40, 1)
    assert events(result, "compaction_warning")[0]["reason"] == "overflow"
    agent = ReActAgent(llm=Server(), toolset=[read], history=history)
    assert qitos.rerun(result.run_dir, agent).matched


def test_a_system_prompt_beyond_the_window_ends_with_the_servers_words():
    llm = Server(tells_window=True)
    result = ReActAgent("x" * 9000, llm=llm).run("Go.", return_state=True)
    assert (result.error, llm.refusals) == ("Too long.", 1)


@pytest.mark.parametrize("bad", [{"max_messages": 0}, {"max_tokens": "9"}, {"roles": "user"}])
def test_a_bad_policy_is_refused(bad):
    with pytest.raises(ConfigError, match=next(iter(bad))):
        HistoryPolicy(**bad)


def test_tiktoken_is_not_chosen_unless_its_file_is_whole(tmp_path, monkeypatch):
    url = "https://openaipublic.blob.core.windows.net/encodings/cl100k_base.tiktoken"
    (tmp_path / hashlib.sha1(url.encode()).hexdigest()).write_text("cut off")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    assert choose_counter().name == "estimate"
    assert choose_counter("cl100k_base").name == "cl100k_base"
    with pytest.raises(ConfigError, match='Did you mean "cl100k_base"'):
        choose_counter("cl100k")


def test_a_cached_encoding_is_used(tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    for ours, theirs in (("merges.txt", "vocab.bpe"), ("vocab.json", "encoder.json")):
        url = f"https://openaipublic.blob.core.windows.net/gpt-2/encodings/main/{theirs}"
        cached = tmp_path / hashlib.sha1(url.encode()).hexdigest()
        cached.symlink_to(hub.hf_hub_download("openai-community/gpt2", ours))
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    assert choose_counter().name == "gpt2"
    assert choose_counter().count("Hello wonderful world") == 3
    result = run(Reader(), 1)
    assert result.events[0]["settings"]["token_counter"] == "gpt2"


def test_a_recorded_encoding_that_is_not_cached_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    assert recorded_counter("estimate").name == "estimate"
    with pytest.raises(ConfigError, match=r'"gpt2", which is not in tiktoken.s cache'):
        recorded_counter("gpt2")


@pytest.mark.parametrize(
    "limits",
    [
        {"history": WindowHistory(5)},
        {"history_policy": HistoryPolicy(max_messages=5)},
        {"history_policy": HistoryPolicy(step_window=2)},
        {"history": WindowHistory(9), "history_policy": HistoryPolicy(max_messages=5)},
    ],
)
def test_a_sliding_window_says_what_it_forgot(limits):
    slides = events(run(Reader(), 12, **limits), "compaction")
    assert all(e["stage"] == "window" and e["tokens_after"] < e["tokens_before"] for e in slides)
    lost = [m["text"].split(":")[0] for e in slides for m in e["messages"] if m["role"] == "tool"]
    assert list(dict.fromkeys(lost))[:9] == [f"page {n}" for n in range(1, 10)]
    assert len(lost) <= 10 * len(limits)  # each limit tells of a message once
