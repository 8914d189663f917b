"""ReAct: think, call a tool, read the result, and go on until there is an answer."""

from qitos.core.errors import ConfigError
from qitos.kit import ReActAgent
from qitos.plugins import create

SCRIPT = [
    "Thought: First the product.\nAction: multiply(a=17, b=23)",
    "Thought: Now the sum.\nAction: add(a=391, b=9)",
    "Final Answer: 400",
]


def main() -> None:
    try:
        llm = create("model", "auto")
    except ConfigError:
        print("No model is configured, so a scripted one plays its part.")
        llm = {"use": "scripted", "replies": SCRIPT}
    agent = ReActAgent(llm=llm, toolset=["math"], history="compact")
    task = "What is 17 times 23, plus 9?"
    print(agent.run(task, critics=["react-self-reflection", "loop-guard"], render=True))


if __name__ == "__main__":
    main()
