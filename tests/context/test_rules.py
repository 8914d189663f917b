"""The rules that hold for every history, over random conversations through the engine."""

import json
import random

import pytest
from context.helpers import Reader, call, count, read, request_tokens
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import qitos
from qitos import History, HistoryPolicy, ModelResponse
from qitos.core.history import HistoryMessage
from qitos.kit import CompactHistory, ReActAgent, TokenBudgetSummaryHistory, WindowHistory


class LastThree(History):
    """Careless: it forgets the task, and cuts through rounds."""

    def retrieve(self, query=None, state=None, observation=None):
        return self.messages[-3:]


class Sieve(History):
    """Careless: it loses marks and some of the messages, and moves a result out of its place."""

    def retrieve(self, query=None, state=None, observation=None):
        copies = [HistoryMessage.from_wire(m.wire, m.step_id) for m in self.messages]
        kept = [m for index, m in enumerate(copies[:-1]) if index % 5 != 3] + copies[-1:]
        if len(kept) > 6:
            kept[2], kept[4] = kept[4], kept[2]
        return kept


HISTORIES = {
    "full": lambda: "full",
    "window": lambda: WindowHistory(7),
    "token-budget-summary": lambda: "token-budget-summary",
    "compact": lambda: "compact",
    "extractive": lambda: CompactHistory(max_tokens=700),
    "extractive-summary": lambda: TokenBudgetSummaryHistory(max_tokens=700, keep_last=3),
    "last-three": LastThree,
    "sieve": Sieve,
}
POLICIES = st.builds(
    HistoryPolicy,
    roles=st.sampled_from([None, None, ["user", "assistant"], ["tool", "assistant"]]),
    max_messages=st.none() | st.integers(6, 12),
    step_window=st.none() | st.integers(1, 5),
    max_tokens=st.none() | st.integers(400, 1500),
)
SIZES = (5, 50, 200, 200, 600, 1500, 12_000)


class Rambler(Reader):
    def __init__(self, seed, **options):
        super().__init__(**options)
        self.random = random.Random(seed)

    def reply(self, page):
        pick = self.random.choice
        if not self.native:
            return f"Thought: {'é' * pick(SIZES)}\nAction: read(page={page}, size={pick(SIZES)})"
        calls = [
            call(page=page, size=pick(SIZES), note='"\n' * (pick(SIZES) // 4))
            for _ in range(pick([1, 1, 2, 3]))
        ]
        extra = pick([{}, {}, {"reasoning_content": "hm " * pick(SIZES)}])
        return ModelResponse(pick(["", "So."]), tool_calls=calls, extra=extra)


def assert_calls_are_answered(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting
        waiting = [c["id"] for c in message.get("tool_calls", ())]
        for each in message.get("tool_calls", ()):
            assert isinstance(json.loads(each["function"]["arguments"]), dict)
    assert not waiting


@pytest.mark.parametrize("name", HISTORIES)
@settings(max_examples=15, phases=[Phase.generate])  # shrinking a whole run takes minutes
@given(
    seed=st.integers(0, 10**6),
    native=st.booleans(),
    window=st.integers(1200, 5000),
    policy=POLICIES,
    task_sizes=st.lists(st.sampled_from([0, 0, 300, 30_000]), min_size=1, max_size=3),
)
def test_every_request_is_valid_and_fits(name, seed, native, window, policy, task_sizes):
    llm = Rambler(seed, native=native, context_window=window, max_output_tokens=200)
    agent = ReActAgent("Be brief.", llm=llm, toolset=[read], history=HISTORIES[name]())
    result = None
    for turn, size in enumerate(task_sizes):
        llm.requests, llm.options = [], []
        task = "x" * size + f"Task {turn}."
        result = agent.run(task, 9, True, trace=False, history_policy=policy, continue_from=result)
        assert (result.error, len(llm.requests)) == (None, 9)
        for (system, *sent), options in zip(llm.requests, llm.options, strict=True):
            assert system["role"] == "system" and system["content"].startswith("Be brief.")
            [sent_task] = [m for m in sent if str(m["content"]).endswith(f"Task {turn}.")]
            assert task in sent_task["content"] or "characters omitted" in sent_task["content"]
            assert_calls_are_answered(sent)
            assert request_tokens([system, *sent], options) + 200 <= window
            assert count(sent) <= (policy.max_tokens or window)
            assert len(sent) <= (policy.max_messages or len(sent))
            if name not in ("sieve", "last-three"):
                assert sent[0]["role"] == "user"
                if policy.roles is None:  # the newest result is there
                    assert sent[-1] is sent_task or "page " in sent[-1]["content"]


@pytest.mark.parametrize("name", HISTORIES)
def test_a_run_reruns_and_a_fork_sends_what_its_parent_sent(name):
    def build(llm):
        return ReActAgent(llm=llm, toolset=[read], history=HISTORIES[name]())

    llm = Reader(size=700, context_window=1200)
    result = build(llm).run("Read on.", 24, True)
    assert qitos.rerun(result.run_dir, build(Reader())).matched
    for step in (7, 16):
        again = Reader(size=700, context_window=1200)
        again.requests = llm.requests[:step]
        fork = qitos.fork(result.run_dir, build(again), step=step)
        assert again.requests == llm.requests
        assert qitos.rerun(fork.run_dir, build(Reader())).matched
