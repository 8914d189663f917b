"""Tools and toolsets."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.kit.tool.browser import ArchiveSearch as ArchiveSearch
    from qitos.kit.tool.browser import FindInPage as FindInPage
    from qitos.kit.tool.browser import FindNext as FindNext
    from qitos.kit.tool.browser import PageDown as PageDown
    from qitos.kit.tool.browser import PageUp as PageUp
    from qitos.kit.tool.browser import VisitURL as VisitURL
    from qitos.kit.tool.browser import WebSearch as WebSearch
    from qitos.kit.tool.codebase import CodebaseToolSet as CodebaseToolSet
    from qitos.kit.tool.codebase import ListFiles as ListFiles
    from qitos.kit.tool.codebase import ReadFile as ReadFile
    from qitos.kit.tool.codebase import WriteFile as WriteFile
    from qitos.kit.tool.editor import EditorToolSet as EditorToolSet
    from qitos.kit.tool.editor import editor_tools as editor_tools
    from qitos.kit.tool.epub import EpubToolSet as EpubToolSet
    from qitos.kit.tool.library import BaseToolLibrary as BaseToolLibrary
    from qitos.kit.tool.library import InMemoryToolLibrary as InMemoryToolLibrary
    from qitos.kit.tool.library import ToolArtifact as ToolArtifact
    from qitos.kit.tool.math import math_tools as math_tools
    from qitos.kit.tool.shell import RunCommand as RunCommand
    from qitos.kit.tool.terminal import SendTerminalKeys as SendTerminalKeys
    from qitos.kit.tool.thinking import ThinkingToolSet as ThinkingToolSet
    from qitos.kit.tool.thinking import ThoughtData as ThoughtData
    from qitos.kit.tool.web import HTMLExtractText as HTMLExtractText
    from qitos.kit.tool.web import HTTPGet as HTTPGet
    from qitos.kit.tool.web import HTTPPost as HTTPPost
    from qitos.kit.tool.web import HTTPRequest as HTTPRequest
else:
    from qitos.sdk import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
