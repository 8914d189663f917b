"""Everything that an agent needs to work on a repository."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from qitos.kit.tool.ask import Ask, AskToolSet
from qitos.kit.tool.background import BackgroundToolSet
from qitos.kit.tool.codebase import CodebaseToolSet
from qitos.kit.tool.editor import EditorToolSet
from qitos.kit.tool.lsp import LspToolSet
from qitos.kit.tool.shell import ShellToolSet
from qitos.kit.tool.workflow import WorkflowToolSet
from qitos.kit.workspace.base import SingleTool
from qitos.sdk import ConfigError, FunctionTool, ToolRegistry

_MODERN_NAMES = {
    "Read": "read_file",
    "Edit": "str_replace",
    "Write": "write_file",
    "Glob": "glob_files",
    "Grep": "grep_files",
    "Bash": "run_command",
}
_PROFILES = {"codebase": CodebaseToolSet, "editor": EditorToolSet, "shell": ShellToolSet}


class CodingToolSet(WorkflowToolSet, ShellToolSet, CodebaseToolSet, EditorToolSet):
    """The editor, codebase and shell tools, a todo list, plan mode and tool search.

    Args:
        workspace_root: The folder that file tools cannot leave, and in which commands start.
        shell_timeout: Seconds after which a command is killed.
        include_notebook: Add the notebook tools.
        enable_lsp: Add lsp_query.
        enable_tasks: Add the task board.
        enable_web: Add web_fetch.
        expose_modern_names: Add Read, Edit, Write, Glob, Grep and Bash as other names.
        pass_env: Names of secret variables that commands may inherit.
        lsp_servers: A language server's command for each file suffix. Python has a default.
        profile: Offer only the tools of the toolset with this name.
        expose_legacy_aliases: If false, Read, Edit and the like replace their lower-case names.
    """

    name = "coding"
    _only_takes_notes = False  # unlike its first base

    def __init__(
        self,
        workspace_root: str | os.PathLike[str] = ".",
        shell_timeout: float = 30,
        include_notebook: bool = True,
        enable_lsp: bool = True,
        enable_tasks: bool = True,
        enable_web: bool = True,
        expose_modern_names: bool = False,
        pass_env: Sequence[str] = (),
        lsp_servers: Mapping[str, Sequence[str]] | None = None,
        *,
        profile: Literal["full", "codebase", "editor", "shell"] = "full",
        expose_legacy_aliases: bool = True,
    ) -> None:
        if profile != "full" and profile not in _PROFILES:
            raise ConfigError(f'profile is full or one of {", ".join(_PROFILES)}, not "{profile}".')
        ShellToolSet.__init__(self, workspace_root, shell_timeout, pass_env)
        self.include_notebook = include_notebook
        self.enable_lsp = enable_lsp
        self.enable_tasks = enable_tasks
        self.enable_web = enable_web
        self.expose_modern_names = expose_modern_names
        self.lsp_servers = lsp_servers
        self.profile = profile
        self.expose_legacy_aliases = expose_legacy_aliases

    def tools(self) -> list[Any]:
        own = list(super().tools())
        if part := _PROFILES.get(self.profile):
            own = [tool for tool in own if hasattr(part, _name(tool))]
        optional = [*(() if part else self._optional_tools()), *self._modern_tools(own)]
        if not self.expose_legacy_aliases:
            own = [tool for tool in own if _name(tool) not in _MODERN_NAMES.values()]
        for tool in optional:
            tool.gives_way = True  # so that `[coding, {use: web, timeout: 10}]` is no clash
        return [*own, *optional]

    def _optional_tools(self) -> Iterator[Any]:
        if self.include_notebook:
            from qitos.kit.tool.notebook import NotebookToolSet

            yield from NotebookToolSet(self.workspace_root).tools()
        if self.enable_tasks:
            from qitos.kit.tool.task import TaskToolSet

            yield from TaskToolSet(self.workspace_root).tools()
        if self.enable_web:
            from qitos.kit.tool.web import WebToolSet

            yield FunctionTool(WebToolSet().web_fetch)
        if self.enable_lsp:
            yield LspToolSet(self.workspace_root, self.lsp_servers).lsp_query

    def _modern_tools(self, offered: list[Any]) -> Iterator[Any]:
        if self.expose_modern_names or not self.expose_legacy_aliases:
            names = set(map(_name, offered))
            for alias, name in _MODERN_NAMES.items():
                if name in names:
                    yield SingleTool(getattr(self, name), alias)


class AdvancedCodingToolSet(CodingToolSet, BackgroundToolSet):
    """The coding tools, with background commands, sub-agents and questions to the user.

    Args:
        workspace_root: The folder that file tools cannot leave, and in which commands start.
        shell_timeout: Seconds after which a command is killed.
        include_notebook: Add the notebook tools.
        enable_lsp: Add lsp_query.
        enable_tasks: Add the task board.
        enable_web: Add web_fetch.
        expose_modern_names: Add Read, Edit, Write, Glob, Grep and Bash as other names.
        pass_env: Names of secret variables that commands may inherit.
        lsp_servers: A language server's command for each file suffix. Python has a default.
        ask: Answers ask_user_choice, given a question and its options. By default, the terminal.
    """

    name = "advanced-coding"

    def __init__(
        self,
        workspace_root: str | os.PathLike[str] = ".",
        shell_timeout: float = 30,
        include_notebook: bool = True,
        enable_lsp: bool = True,
        enable_tasks: bool = True,
        enable_web: bool = True,
        expose_modern_names: bool = False,
        pass_env: Sequence[str] = (),
        lsp_servers: Mapping[str, Sequence[str]] | None = None,
        ask: Ask | None = None,
    ) -> None:
        flags = (include_notebook, enable_lsp, enable_tasks, enable_web, expose_modern_names)
        super().__init__(workspace_root, shell_timeout, *flags, pass_env, lsp_servers)
        self.ask = ask

    def tools(self) -> list[Any]:
        from qitos.kit.tool.spawn import agent_spawn  # it imports the whole engine

        return [*super().tools(), agent_spawn, AskToolSet(self.ask).ask_user_choice]


def _name(tool: Any) -> str:
    """A subclass's tools may be plain methods."""
    return str(getattr(tool, "name", None) or tool.__name__)


def coding_tools(
    workspace_root: str | os.PathLike[str] = ".", *args: Any, **options: Any
) -> ToolRegistry:
    """The tools of a ``CodingToolSet``, which takes the same arguments."""
    return ToolRegistry().include(CodingToolSet(workspace_root, *args, **options))


def advanced_coding_tools(
    workspace_root: str | os.PathLike[str] = ".", *args: Any, **options: Any
) -> ToolRegistry:
    """The tools of an ``AdvancedCodingToolSet``, which takes the same arguments."""
    return ToolRegistry().include(AdvancedCodingToolSet(workspace_root, *args, **options))
