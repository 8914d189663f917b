"""Offers each component by name. A target is imported only when it is used."""

from qitos.sdk import Register, hookimpl

QITOS_PLUGIN_API = 1


@hookimpl
def qitos_register_parsers(register: Register) -> None:
    register(
        "my-plugin-shell-block",
        "my_plugin.parser:ShellBlockParser",
        summary="Reads ReAct, and takes a closing sh code block as a command.",
    )


@hookimpl
def qitos_register_toolsets(register: Register) -> None:
    register(
        "my-plugin-csv",
        "my_plugin.toolset:CsvTools",
        summary="Summarises a column of a CSV file.",
    )


@hookimpl
def qitos_register_envs(register: Register) -> None:
    register(
        "my-plugin-git",
        "my_plugin.env:GitEnv",
        summary="The host, with git status shown after each step.",
    )


@hookimpl
def qitos_register_models(register: Register) -> None:
    register(
        "my-plugin-fallback",
        "my_plugin.model:FallbackModel",
        summary="Asks the next model when one fails.",
    )


@hookimpl
def qitos_register_families(register: Register) -> None:
    register(
        "my-plugin-smollm2",
        "my_plugin.family:SMOLLM2",
        summary="Defaults for SmolLM2.",
    )


@hookimpl
def qitos_register_critics(register: Register) -> None:
    register(
        "my-plugin-answer-format",
        "my_plugin.critic:AnswerFormatCritic",
        summary="Sends back an answer that does not match a pattern.",
    )


@hookimpl
def qitos_register_histories(register: Register) -> None:
    register(
        "my-plugin-masking",
        "my_plugin.history:MaskingHistory",
        summary="Hides all but the latest tool results.",
    )


@hookimpl
def qitos_register_trace_processors(register: Register) -> None:
    register(
        "my-plugin-run-log",
        "my_plugin.trace_processor:RunLog",
        summary="Appends a line of figures for each run to a file.",
    )


@hookimpl
def qitos_register_protocols(register: Register) -> None:
    register(
        "my-plugin-tagged",
        "my_plugin.protocol:TaggedResultsProtocol",
        summary="ReAct, with each result in a tag.",
    )


@hookimpl
def qitos_register_memories(register: Register) -> None:
    register(
        "my-plugin-answers",
        "my_plugin.memory:AnswerMemory",
        summary="Remembers tasks and their answers.",
    )


@hookimpl
def qitos_register_searches(register: Register) -> None:
    register(
        "my-plugin-tabu",
        "my_plugin.search:TabuSearch",
        summary="Takes the best candidate not taken before.",
    )


@hookimpl
def qitos_register_branch_selectors(register: Register) -> None:
    register(
        "my-plugin-random",
        "my_plugin.branch_selector:RandomSelector",
        summary="Takes a candidate at random.",
    )


@hookimpl
def qitos_register_stop_criteria(register: Register) -> None:
    register(
        "my-plugin-metric",
        "my_plugin.stop_criteria:MetricReached",
        summary="Stops once a metric of the state is high enough.",
    )


@hookimpl
def qitos_register_hooks(register: Register) -> None:
    register(
        "my-plugin-calls",
        "my_plugin.hook:CallPrinter",
        summary="Prints a line for each tool call.",
    )


@hookimpl
def qitos_register_checkpoint_stores(register: Register) -> None:
    register(
        "my-plugin-pruning",
        "my_plugin.checkpoint_store:PruningStore",
        summary="Keeps only each thread's latest checkpoints.",
    )


@hookimpl
def qitos_register_embedders(register: Register) -> None:
    register(
        "my-plugin-trigrams",
        "my_plugin.embedder:TrigramEmbedder",
        summary="Matches runs of three letters.",
    )


@hookimpl
def qitos_register_agents(register: Register) -> None:
    register(
        "my-plugin-voting",
        "my_plugin.agent:VotingAgent",
        summary="Answers with what the model says most often.",
    )


@hookimpl
def qitos_register_benchmarks(register: Register) -> None:
    register(
        "my-plugin-products",
        "my_plugin.benchmark:Products",
        summary="Products of two numbers, made from a seed.",
    )


@hookimpl
def qitos_register_scorers(register: Register) -> None:
    register(
        "my-plugin-same-items",
        "my_plugin.scorer:SameItems",
        summary="The answer lists the expected items, in any order.",
    )


@hookimpl
def qitos_register_executors(register: Register) -> None:
    register(
        "my-plugin-backup",
        "my_plugin.executor:BackupExecutor",
        summary="Copies each finished trial to a second folder.",
    )


@hookimpl
def qitos_register_commands(register: Register) -> None:
    register(
        "my-plugin-stops",
        "my_plugin.command:stops",
        summary="Count runs by why they stopped.",
    )
