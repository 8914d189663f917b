"""Offers each component by name. A target is imported only when it is used."""

from qitos.plugins import Register, hookimpl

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
