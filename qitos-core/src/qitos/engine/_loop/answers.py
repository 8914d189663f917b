"""Holds a run's answer to its ``output_type``.

Until the run ends, the state has the answer as it was written. So no record or snapshot depends on
the user's class, and a replay makes the value anew.
"""

from __future__ import annotations

from qitos.core._output_type import WrongOutput
from qitos.core.data import to_data
from qitos.core.state import StopReason
from qitos.engine._loop.critics import heed
from qitos.engine._loop.stopping import Stop, stop_for
from qitos.engine._run.run import Run
from qitos.engine.critic import CriticResult
from qitos.engine.states import StepRecord

_CRITIC_NAME = "OutputCheck"


def check_answer(run: Run, record: StepRecord) -> None:
    """Send an answer of the wrong type back, as a critic would."""
    at, output = run.position, run.setup.output
    if output is None or at.state.final_result is None or at.critic_action:
        return
    try:
        output.check(at.state.final_result)
    except WrongOutput as problem:
        at.carried.wrong_answers += 1
        reason = to_data(f"It does not fit the JSON Schema: {problem}")
        heed(run, record, [(_CRITIC_NAME, CriticResult("retry", reason))])
    else:
        at.carried.wrong_answers = 0


def settle_answer(run: Run, stop: Stop) -> Stop:
    """Leave a value of the type as the final result, or nothing."""
    state, output = run.position.state, run.setup.output
    if output is None or (written := state.final_result) is None:
        return stop
    state.final_result = None
    try:
        state.final_result = output.check(written)
    except Exception as error:  # a validator may raise anything, and the run must still close
        if stop.reason in (StopReason.FINAL, StopReason.SUCCESS):
            return stop_for(run, error)
    return stop
