"""A long run on real llama.cpp, whose 2,048-token window the run has to find out for itself."""

from context.helpers import events

import qitos
from qitos import tool
from qitos.engine import Critic
from qitos.kit import ReActAgent
from qitos.models import OpenAICompatibleModel

EXAMPLES = [
    (f"What is {a} times {b}?", f"Action: multiply(a={a}, b={b})") for a, b in ((2, 3), (7, 4))
]


@tool(name="multiply")
def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


class Drill(ReActAgent):
    def prepare(self, state):
        question = f"What is {state.current_step + 11} times {state.current_step % 7 + 2}?"
        return f"{super().prepare(state)}\n{question}"


class NeverDone(Critic):
    def evaluate(self, state, decision, results):
        return {"action": "retry" if decision.mode == "final" else "continue"}


def test_sixty_steps_compact_three_times_and_rerun_offline(llama_url):
    def build(url):
        llm = OpenAICompatibleModel("smol", base_url=url, temperature=0, max_tokens=32, timeout=200)
        history = {"use": "compact", "keep_last_messages": 6}
        options = {"llm": llm, "toolset": [multiply], "history": history, "model_parser": "react"}
        return Drill(examples=EXAMPLES, **options)

    result = build(llama_url).run("Use the tool.", 60, True, critics=[NeverDone()])
    assert (result.error, result.step_count) == (None, 60)
    summaries = [event for event in events(result, "compaction") if event["stage"] == "summary"]
    assert len(summaries) >= 3 and {event["method"] for event in summaries} == {"model"}
    assert sum(bool(record.actions) for record in result.records) >= 30
    report = qitos.rerun(result.run_dir, build("http://127.0.0.1:9/v1"), critics=[NeverDone()])
    assert report.matched, report.divergence
