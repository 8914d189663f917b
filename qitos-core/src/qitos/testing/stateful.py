"""What every component with snapshots must do, for runs to be shared, resumed and forked."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

from qitos.engine.progress import own_copy, restore_component, snapshot_component
from qitos.testing.base import Conformance, assert_is_data
from qitos.tracing.items import pack, unpack

STEPS = 12


class StatefulConformance(Conformance):
    def take_step(self, component: Any, step: int) -> Any:
        """Use ``component`` as a run would, and return what it did."""
        raise NotImplementedError

    def test_each_run_gets_a_copy_of_its_own(self) -> None:
        original = self.make()
        first, second = (self._take_steps(own_copy(original), range(STEPS)) for _ in range(2))
        assert first == second, (
            "A second run went another way. Keep what changes in attributes of JSON data, or "
            "override snapshot and restore."
        )

    def test_a_snapshot_is_data_that_later_steps_leave_alone(self) -> None:
        component = own_copy(self.make())
        for step in range(STEPS):
            snapshot = snapshot_component(component)
            assert_is_data(snapshot, "A snapshot", allow_items=True)
            before = copy.deepcopy(snapshot)
            self.take_step(component, step)
            assert snapshot == before, "A snapshot shares a list or dict with the component."

    def test_it_goes_on_from_any_snapshot_as_it_would_have(self) -> None:
        component, snapshots, deeds = own_copy(self.make()), [], []
        for step in range(STEPS):
            snapshots.append(pack(snapshot_component(component)))
            deeds += self._take_steps(component, [step])
        for step, snapshot in enumerate(snapshots):
            restored = own_copy(self.make())
            restore_component(restored, unpack(snapshot))
            assert self._take_steps(restored, range(step, STEPS)) == deeds[step:], (
                f"Restored at step {step}, it went another way. Its snapshot leaves something out."
            )

    def _take_steps(self, component: Any, steps: Iterable[int]) -> list[Any]:
        return [pack(self.take_step(component, step)) for step in steps]
