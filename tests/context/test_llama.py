"""A long run on real llama.cpp, whose 2,048-token window the run has to find out for itself.

Writing is what costs the small model time, so its calls are as short as they can be.
"""

import itertools

import pytest
from context.helpers import events

import qitos
from qitos import tool
from qitos.core.model import FORBID_VARIABLE
from qitos.engine import Critic
from qitos.kit import ReActAgent
from qitos.models import OpenAICompatibleModel

TASK = "Read the next page."
PAGE = "The ship sailed on through the night, and the crew kept watch for land. " * 5


class KeepsReading(ReActAgent):
    def prepare(self, state):
        turn = super().prepare(state)
        return turn if state.current_step == 0 else f"{turn}\n{TASK}"


class NeverDone(Critic):
    def evaluate(self, state, decision, results):
        return {"action": "retry" if decision.mode == "final" else "continue"}


@pytest.mark.timeout(1200)
def test_sixty_steps_compact_three_times_and_rerun_offline(llama_url, monkeypatch):
    numbers = itertools.count(1)

    @tool(name="read")
    def read() -> str:
        """Read the next page."""
        return f"Page {next(numbers)}. {PAGE}"

    brief = {"stop": ["."]}  # short replies keep it quick, but a summary must be whole
    agent = KeepsReading(
        examples=[(TASK, "Action: read()")] * 3,
        llm=OpenAICompatibleModel(
            "smol", None, llama_url, temperature=0, max_tokens=60, timeout=200, extra_body=brief
        ),
        toolset=[read],
        history={"use": "compact", "keep_last_messages": 4},
        model_parser="react",
    )
    result = agent.run(TASK, 60, True, critics=[NeverDone()])
    assert (result.error, result.step_count) == (None, 60)
    assert sum(bool(record.actions) for record in result.records) >= 50
    summaries = [event for event in events(result, "compaction") if event["stage"] == "summary"]
    assert len(summaries) >= 3 and {event["method"] for event in summaries} == {"model"}
    monkeypatch.setenv(FORBID_VARIABLE, "1")
    report = qitos.rerun(result.run_dir, agent, critics=[NeverDone()])
    assert report.matched, report.divergence
