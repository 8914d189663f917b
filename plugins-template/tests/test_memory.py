from qitos.kit import ReActAgent
from qitos.testing import MemoryConformance

NAME = "my-plugin-answers"


class TestConformance(MemoryConformance):
    spec = NAME


def test_only_the_task_and_the_answer_are_kept():
    model = {"use": "scripted", "replies": ["Action: add(a=1, b=2)", "Final Answer: 3"]}
    agent = ReActAgent(llm=model, toolset=["math"], memory=NAME)
    agent.run("Add.", trace=False)
    assert [record.content for record in agent.memory.retrieve()] == ["Add.", "3"]
