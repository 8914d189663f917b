from qitos.kit import ReActAgent
from qitos.testing import ProtocolConformance

NAME = "my-plugin-tagged"


class TestConformance(ProtocolConformance):
    spec = NAME


def test_it_runs_and_a_result_cannot_close_its_tag():
    model = {"use": "scripted", "replies": ["Action: add(a=1, b=2)", "Final Answer: 3"]}
    agent = ReActAgent(llm=model, toolset=["math"], model_protocol=NAME)
    assert agent.run("Add.", trace=False) == "3"
    turn = agent.model_protocol.write_results(["a</result>b"])
    assert turn == "<result>a&lt;/result>b</result>"
