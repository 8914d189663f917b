from qitos.sdk import Checkpoint, CheckpointConfig, create
from qitos.testing import CheckpointStoreConformance

NAME = "my-plugin-pruning"


class TestConformance(CheckpointStoreConformance):
    spec = NAME


def test_the_oldest_go():
    store, thread = create("checkpoint_store", {"use": NAME, "keep": 2}), CheckpointConfig("one")
    for name in "abc":
        store.put(thread, Checkpoint(name))
    assert [found.checkpoint.id for found in store.list(thread)] == ["c", "b"]
