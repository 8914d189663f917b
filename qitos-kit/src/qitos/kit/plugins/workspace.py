"""Registers the toolsets and the env for a folder of files, and a few toolsets that need none."""

from qitos.sdk import Register, hookimpl

_TOOLSETS = (
    ("editor", "tool.editor:EditorToolSet", "Views and edits text files."),
    ("codebase", "tool.codebase:CodebaseToolSet", "Reads, writes, globs and greps files."),
    ("shell", "tool.shell:ShellToolSet", "Runs shell commands."),
    ("coding", "toolset.coding:CodingToolSet", "Files, shell, todos, plan mode and more."),
    (
        "advanced-coding",
        "toolset.coding:AdvancedCodingToolSet",
        "Coding, with background commands, sub-agents and questions to the user.",
    ),
    ("task", "tool.task:TaskToolSet", "A task board that agents and processes share."),
    ("thinking", "tool.thinking:ThinkingToolSet", "Records numbered thoughts."),
    ("math", "tool.math:MathToolSet", "Adds and multiplies."),
    ("submit-answer", "tool.cybench:SubmitAnswer", "Hands over the final answer by a tool call."),
)


@hookimpl
def qitos_register_toolsets(register: Register) -> None:
    for name, target, summary in _TOOLSETS:
        register(name, f"qitos.kit.{target}", summary)


@hookimpl
def qitos_register_envs(register: Register) -> None:
    register("repo", "qitos.kit._repo_env:RepoEnv", "The host env, showing a list of its files.")
