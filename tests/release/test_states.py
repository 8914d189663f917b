"""A resume loses no value of the state, although the release stored it in part."""

import pytest
from release import touched


@pytest.mark.parametrize("name", touched.VALUES)
def test_a_resumed_state_is_exact(name, recorded):
    recorded(f"touched/{name}-by-reduce/killed")
    scene = touched.SCENES[f"{name}-by-reduce"]()
    _, value = touched.VALUES[name]
    for _ in range(2):  # the second replays steps of both versions
        assert scene.resume().state.kept == value
