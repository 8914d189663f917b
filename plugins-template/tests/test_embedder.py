from qitos.sdk import MemoryRecord, create
from qitos.testing import EmbedderConformance

NAME = "my-plugin-trigrams"


class TestConformance(EmbedderConformance):
    spec = NAME


def test_a_misspelt_word_finds_its_record():
    memory = create("memory", {"use": "vector", "embedder": NAME, "top_k": 1})
    for text in ("temperature", "humidity"):
        memory.append(MemoryRecord("note", text))
    assert [record.content for record in memory.retrieve("temprature")] == ["temperature"]
