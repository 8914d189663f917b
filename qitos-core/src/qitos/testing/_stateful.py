"""What every component with snapshots must do, for runs to be shared, resumed and forked."""

from __future__ import annotations

import copy
import random
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import pytest

from qitos.core._snapshot import Snapshotting
from qitos.core.data import to_data
from qitos.core.errors import ConfigError
from qitos.core.history import History
from qitos.core.state import StateSchema
from qitos.engine._run.components import Part, own_copy, restore_component, snapshot_component
from qitos.testing._base import Conformance
from qitos.testing._runs import CALLS, TASK, ProbeAgent, assert_reruns, run_cleanly

STEPS = 12


class StatefulConformance(Conformance):
    def take_step(self, component: Any, step: int) -> Any:
        """Use ``component`` as a run would, and return what it did."""
        raise NotImplementedError

    def test_each_run_gets_a_copy_of_its_own(self) -> None:
        original = self.make()
        first, second = (self._take_steps(own_copy(original), range(STEPS)) for _ in range(2))
        assert first == second or self._varies_by_itself(), (
            "A second run went another way. Keep what changes in attributes of JSON data, or "
            "override snapshot and restore."
        )

    def test_a_snapshot_is_data_that_later_steps_leave_alone(self) -> None:
        def refuse(place: str, node: dict[str, Any]) -> None:
            raise AssertionError(f"A snapshot must hold what a state may, and {place} is not that.")

        component = self._own_copy()
        part = Part(component, refuse)
        for step in range(STEPS):
            snapshot = snapshot_component(component)
            part.changes(snapshot)
            before = to_data(snapshot)
            self.take_step(component, step)
            assert to_data(snapshot) == before, (
                "A snapshot must share no list or dict that the component goes on changing."
            )

    def test_it_goes_on_from_any_snapshot_as_it_would_have(self) -> None:
        component, snapshots, deeds = self._own_copy(), [], []
        for step in range(STEPS):
            snapshots.append(copy.deepcopy(_stored(component)))
            deeds += self._take_steps(component, [step])
        for step, snapshot in enumerate(snapshots):
            restore_component(restored := self._own_copy(), snapshot)
            is_alike = self._take_steps(restored, range(step, STEPS)) == deeds[step:]
            assert is_alike or self._varies_by_itself(), (
                f"Restored at step {step}, it went another way. Its snapshot leaves something out."
            )

    def _own_copy(self) -> Any:
        return own_copy(self.make())

    def _varies_by_itself(self) -> bool:
        """As it may through ``effect``, which only the test of a rerun can tell from a fault."""
        first, second = (self._take_steps(self._own_copy(), range(STEPS)) for _ in range(2))
        return first != second

    def _take_steps(self, component: Any, steps: Iterable[int]) -> list[Any]:
        deeds, dice = [], random.getstate()
        try:
            for step in steps:
                random.seed(step)
                deeds.append(to_data(self.take_step(component, step)))
        finally:
            random.setstate(dice)
        return deeds


def _stored(component: Any) -> dict[str, Any]:
    """A run also stores the containers that the default snapshot passes over."""
    snapshot = snapshot_component(component)
    method = getattr(type(component), "snapshot", Snapshotting.snapshot)
    if method not in (Snapshotting.snapshot, History.snapshot):
        return snapshot
    attributes = getattr(component, "__dict__", {})
    return {k: v for k, v in attributes.items() if isinstance(v, Collection)} | snapshot


class SteeringConformance(StatefulConformance):
    """For the kinds that read the agent's state to steer a run."""

    _agent_class: ClassVar[type[ProbeAgent]] = ProbeAgent

    def make_state(self) -> StateSchema:
        """Override this for a component that works only with one agent's state."""
        return StateSchema(task=TASK, max_steps=STEPS + 1)

    def test_a_run_with_it_can_be_rerun(self) -> None:
        with unless_refused():
            result = run_cleanly(self._agent(), **self._run_arguments())
        assert_reruns(result, self._agent(), **self._run_arguments())

    def _run_arguments(self) -> dict[str, Any]:
        """The arguments that put a new component in a run."""
        raise NotImplementedError

    def _state_at(self, step: int) -> StateSchema:
        state = self.make_state()
        state.current_step = step
        return state

    def _agent(self) -> ProbeAgent:
        return self._agent_class([*CALLS] * 3, make_state=self.make_state)


@contextmanager
def unless_refused() -> Iterator[None]:
    """A component may say that it needs another agent. A wrong verdict is a ConfigError too."""
    try:
        yield
    except ConfigError as error:
        if str(error).startswith("A critic's action"):
            raise
        pytest.skip(f"It refuses the suite's agent, so a test must override make_state: {error}")
