"""ReAct: think, call a tool, read the result, and go on until there is an answer."""

from qitos.kit import ReActAgent

SCRIPT = [
    "Thought: First the product.\nAction: multiply(a=17, b=23)",
    "Thought: Now the sum.\nAction: add(a=391, b=9)",
    "Final Answer: 400",
]


def main(llm) -> None:
    agent = ReActAgent(llm=llm, toolset=["math"], history="compact")
    task = "What is 17 times 23, plus 9?"
    print(agent.run(task, critics=["react-self-reflection", "loop-guard"], render=True))


if __name__ == "__main__":
    from _model import configured_or

    main(configured_or({"use": "scripted", "replies": SCRIPT}))
