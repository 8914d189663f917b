"""Where a component goes on with something other than what it asked for, the user is told."""

from pathlib import Path

import pytest

from qitos.core.errors import ModelFormatError
from qitos.core.memory import MemoryRecord
from qitos.kit.critic import JudgeCritic
from qitos.kit.history import CompactHistory
from qitos.kit.memory import MarkdownFileMemory
from qitos.recipes import LATSAgent, MagenticOneOrchestrator, SelfRefineAgent
from support.agents import Recorder, react, run


def warnings_of(result):
    return " | ".join(e["data"]["message"] for e in result.events if e["type"] == "warning")


@pytest.mark.parametrize(
    ("verdict", "warning"),
    [
        ("Looks fine to me.", "The judge gave no score, so the answer stands: Looks fine to me."),
        ("Score: 8", "The judge's score 8 is taken to be out of 10."),
        ("Score: 4/5", ""),
        ("Score: 0.9", ""),
    ],
)
def test_a_judge_whose_score_is_missing_or_on_no_known_scale(verdict, warning):
    result = run(react("Final Answer: 3"), critics=[JudgeCritic(Recorder(verdict))])
    assert (result.final_result, warnings_of(result)) == ("3", warning)


def test_a_summary_that_the_model_did_not_write():
    calls = [f"Thought: {'so ' * 150}\nAction: add(a={n}, b=1)" for n in range(12)]
    history = CompactHistory(llm=Recorder(RuntimeError("quota spent")), max_tokens=400)
    result = run(react(*calls, "Final Answer: 3", history=history), max_steps=20)
    assert result.final_result == "3"
    assert "an extract stands in. RuntimeError: quota spent" in warnings_of(result)


def test_a_draft_with_no_score_and_a_reply_that_the_server_could_not_parse():
    llm = Recorder("Final Answer: a draft", ModelFormatError("bad tool call"))
    said = warnings_of(run(SelfRefineAgent(llm=llm, evaluator="self", max_refinements=0)))
    assert "counts as empty: bad tool call" in said and "the draft counts as 0" in said


def test_samples_that_are_left_out():
    agent = LATSAgent(llm=Recorder(ModelFormatError("bad")), toolset=["math"], max_simulations=1)
    assert "samples held no action or answer" in warnings_of(run(agent))


def test_a_ledger_that_cannot_be_read():
    result = run(MagenticOneOrchestrator(llm=Recorder("1. Think.")), max_steps=3)
    assert "The progress ledger could not be read" in warnings_of(result)


def test_a_memory_file_that_an_edit_has_damaged(caplog):
    MarkdownFileMemory("memory.md").append(MemoryRecord("note", {"city": "Orléans"}, 0))
    assert MarkdownFileMemory("memory.md").retrieve() and not caplog.text
    path = Path("memory.md")
    path.write_bytes(path.read_bytes().replace('éans"}'.encode(), b"\xe9ans"))
    assert len(MarkdownFileMemory("memory.md").retrieve()) == 1
    assert "memory.md is not all UTF-8" in caplog.text
    assert 'under "## Step 0 · note": what should be JSON' in caplog.text
