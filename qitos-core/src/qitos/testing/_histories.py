"""What every history must do."""

from __future__ import annotations

from typing import Any

from qitos.core.action import Action
from qitos.core.history import HistoryMessage
from qitos.core.state import StateSchema
from qitos.engine._prompt.dialect import as_tool_call
from qitos.testing._runs import CALLS, TASK, ProbeAgent, assert_reruns, run_cleanly
from qitos.testing._stateful import STEPS, StatefulConformance

_ROOM = (None, 100_000, 600)  # in tokens. The last is less than three rounds take


class HistoryConformance(StatefulConformance):
    """The rules of ``History``, on rounds of calls, with room to spare and with too little."""

    kind = "history"

    def take_step(self, component: Any, step: int) -> list[HistoryMessage]:
        for message in _round(step):
            component.append(message)
        query = {"max_tokens": _ROOM[step % len(_ROOM)], "token_scale": 1.0}
        sent = list(component.retrieve(query, StateSchema(task=TASK, current_step=step), {}))
        evicted = component.evict()
        assert isinstance(evicted, int) and evicted >= 0, f"evict gave {evicted!r}, not a count."
        return sent

    def test_it_sends_the_task_and_the_latest_result(self) -> None:
        history = self._own_copy()
        for step in range(STEPS):
            sent = self.take_step(history, step)
            assert all(isinstance(m, HistoryMessage) for m in sent), "It gave no HistoryMessage."
            assert any(m.metadata.get("pinned") for m in sent), f"Step {step} lost the pinned task."
            latest = [m.tool_call_id for m in sent if m.role == "tool"][-1:]
            assert latest == [f"call_{step}"], f"Step {step} lost the latest result."

    def test_reset_forgets_everything(self) -> None:
        history = self.make()
        self._take_steps(history, range(STEPS))
        assert isinstance(history.summarize(max_items=2), str), "summarize gave no text."
        history.reset("another-run")
        assert not history.retrieve(), "Messages outlast a reset."

    def test_a_run_with_it_can_be_rerun(self) -> None:
        calls = [*CALLS] * 4
        limit: dict[str, Any] = {"history_policy": {"max_tokens": 200}}
        result = run_cleanly(ProbeAgent(calls, history=self.make()), **limit)
        assert_reruns(result, ProbeAgent(calls, history=self.make()), **limit)


def _round(step: int) -> list[HistoryMessage]:
    call_id = f"call_{step}"
    task = [] if step else [HistoryMessage("user", 0, TASK, metadata={"pinned": True})]
    return [
        *task,
        HistoryMessage("assistant", step, None, [as_tool_call(Action("read", {}, call_id))]),
        HistoryMessage("tool", step, f"A line of page {step}.\n" * 40, tool_call_id=call_id),
    ]
