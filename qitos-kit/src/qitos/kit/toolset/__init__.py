"""Presets: each function returns a ``ToolRegistry`` whose tools have bare names."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.kit.tool.codebase import codebase_tools as codebase_tools
    from qitos.kit.tool.computer_use import computer_use_tools as computer_use_tools
    from qitos.kit.tool.editor import editor_tools as editor_tools
    from qitos.kit.tool.epub import epub_tools as epub_tools
    from qitos.kit.tool.math import math_tools as math_tools
    from qitos.kit.tool.notebook import notebook_tools as notebook_tools
    from qitos.kit.tool.report import report_tools as report_tools
    from qitos.kit.tool.security import security_audit_tools as security_audit_tools
    from qitos.kit.tool.task import task_tools as task_tools
    from qitos.kit.tool.thinking import thinking_tools as thinking_tools
    from qitos.kit.tool.web import WebToolSet as WebToolSet
    from qitos.kit.tool.web import web_tools as web_tools
    from qitos.kit.toolset.coding import AdvancedCodingToolSet as AdvancedCodingToolSet
    from qitos.kit.toolset.coding import CodingToolSet as CodingToolSet
    from qitos.kit.toolset.coding import advanced_coding_tools as advanced_coding_tools
    from qitos.kit.toolset.coding import coding_tools as coding_tools
else:
    from qitos.sdk import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
