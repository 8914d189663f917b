from my_plugin.history import HIDDEN

from qitos.kit import ReActAgent
from qitos.testing import HistoryConformance

NAME = "my-plugin-masking"


class TestConformance(HistoryConformance):
    spec = NAME


def test_only_the_latest_result_is_sent():
    replies = ["Action: add(a=1, b=1)", "Action: add(a=2, b=2)", "Final Answer: 4"]
    requests = []

    def model(messages):
        requests.append(messages)
        return replies[len(requests) - 1]

    agent = ReActAgent(llm=model, toolset=["math"], history={"use": NAME, "keep": 1})
    agent.run("Add twice.", trace=False)
    task, first, second = (m["content"] for m in requests[-1] if m["role"] == "user")
    assert (task, first) == ("Add twice.", HIDDEN)
    assert "4" in second
