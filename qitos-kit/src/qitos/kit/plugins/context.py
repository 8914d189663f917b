"""Registers the histories, memories, embedders, critics and searches by name."""

from qitos.sdk import Register, hookimpl


@hookimpl
def qitos_register_histories(register: Register) -> None:
    for name, target, summary in (
        ("window", "WindowHistory", "Keeps the task and the latest messages."),
        ("token-budget-summary", "TokenBudgetSummaryHistory", "Summarises what does not fit."),
        ("compact", "CompactHistory", "Warns, shortens large old messages, then summarises."),
    ):
        register(name, f"qitos.kit.history:{target}", summary)


@hookimpl
def qitos_register_memories(register: Register) -> None:
    for name, target, summary in (
        ("window", "WindowMemory", "Keeps the latest records."),
        ("summary", "SummaryMemory", "Keeps the latest records, and a line on each older one."),
        ("markdown-file", "MarkdownFileMemory", "Appends to a Markdown file, and reads it back."),
        ("vector", "VectorMemory", "Finds the records most like a query."),
    ):
        register(name, f"qitos.kit.memory:{target}", summary)


@hookimpl
def qitos_register_embedders(register: Register) -> None:
    register("lexical", "qitos.kit.embedder:LexicalEmbedder", "Matches words. Needs no download.")
    register(
        "fastembed",
        "qitos.kit.embedder:FastEmbedEmbedder",
        "Matches meaning, with MiniLM or another local ONNX model.",
        requires=["fastembed"],
        extra="fastembed",
    )


@hookimpl
def qitos_register_critics(register: Register) -> None:
    for name, target, summary in (
        ("self-reflection", "SelfReflectionCritic", "Asks for another try when a call fails."),
        ("react-self-reflection", "ReActSelfReflectionCritic", "Self-reflection in ReAct's words."),
        ("pass-through", "PassThroughCritic", "Always continues."),
        ("judge", "JudgeCritic", "Has a model grade each answer, and sends a poor one back."),
        ("loop-guard", "LoopGuardCritic", "Warns, then stops, an agent that repeats itself."),
    ):
        register(name, f"qitos.kit.critic:{target}", summary)


@hookimpl
def qitos_register_searches(register: Register) -> None:
    register("greedy", "qitos.kit.planning:GreedySearch", "Takes the best candidate at each step.")
    register(
        "dynamic-tree", "qitos.kit.planning:DynamicTreeSearch", "Best-first, with backtracking."
    )
