"""Ready-made parts for agents. All of them attach to ``AgentModule`` and ``Engine``."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.envs import DesktopEnv as DesktopEnv
    from qitos.envs import ScreenshotEnv as ScreenshotEnv
    from qitos.envs import TextWebEnv as TextWebEnv
    from qitos.envs import TmuxEnv as TmuxEnv
    from qitos.kit._repo_env import RepoEnv as RepoEnv
    from qitos.kit.critic import PassThroughCritic as PassThroughCritic
    from qitos.kit.critic import ReActSelfReflectionCritic as ReActSelfReflectionCritic
    from qitos.kit.critic import SelfReflectionCritic as SelfReflectionCritic
    from qitos.kit.history import CompactConfig as CompactConfig
    from qitos.kit.history import CompactHistory as CompactHistory
    from qitos.kit.history import MessageGrouper as MessageGrouper
    from qitos.kit.history import TokenBudgetSummaryHistory as TokenBudgetSummaryHistory
    from qitos.kit.history import WindowHistory as WindowHistory
    from qitos.kit.memory import MarkdownFileMemory as MarkdownFileMemory
    from qitos.kit.memory import SummaryMemory as SummaryMemory
    from qitos.kit.memory import VectorMemory as VectorMemory
    from qitos.kit.memory import WindowMemory as WindowMemory
    from qitos.kit.memory import markdown_file_memory as markdown_file_memory
    from qitos.kit.memory import summary_memory as summary_memory
    from qitos.kit.memory import vector_memory as vector_memory
    from qitos.kit.memory import window_memory as window_memory
    from qitos.kit.parser import JsonDecisionParser as JsonDecisionParser
    from qitos.kit.parser import MiniMaxToolCallParser as MiniMaxToolCallParser
    from qitos.kit.parser import ReActTextParser as ReActTextParser
    from qitos.kit.parser import TerminusJsonParser as TerminusJsonParser
    from qitos.kit.parser import TerminusXmlParser as TerminusXmlParser
    from qitos.kit.parser import XmlDecisionParser as XmlDecisionParser
    from qitos.kit.planning import DynamicTreeSearch as DynamicTreeSearch
    from qitos.kit.planning import NumberedPlanBuilder as NumberedPlanBuilder
    from qitos.kit.planning import PlanCursor as PlanCursor
    from qitos.kit.planning import format_action as format_action
    from qitos.kit.prompts import JSON_DECISION_SYSTEM_PROMPT as JSON_DECISION_SYSTEM_PROMPT
    from qitos.kit.prompts import PLAN_DRAFT_PROMPT as PLAN_DRAFT_PROMPT
    from qitos.kit.prompts import PLAN_EXEC_SYSTEM_PROMPT as PLAN_EXEC_SYSTEM_PROMPT
    from qitos.kit.prompts import REACT_SYSTEM_PROMPT as REACT_SYSTEM_PROMPT
    from qitos.kit.prompts import TERMINUS_JSON_SYSTEM_PROMPT as TERMINUS_JSON_SYSTEM_PROMPT
    from qitos.kit.prompts import TERMINUS_XML_SYSTEM_PROMPT as TERMINUS_XML_SYSTEM_PROMPT
    from qitos.kit.prompts import XML_DECISION_SYSTEM_PROMPT as XML_DECISION_SYSTEM_PROMPT
    from qitos.kit.prompts import render_prompt as render_prompt
    from qitos.kit.react import ReActAgent as ReActAgent
    from qitos.kit.terminus import TerminusAgent as TerminusAgent
    from qitos.kit.tool.computer_use import ComputerUseToolSet as ComputerUseToolSet
    from qitos.kit.tool.cybench import SubmitAnswer as SubmitAnswer
    from qitos.kit.tool.epub import EpubToolSet as EpubToolSet
    from qitos.kit.tool.notebook import NotebookToolSet as NotebookToolSet
    from qitos.kit.tool.report import ReportToolSet as ReportToolSet
    from qitos.kit.tool.security import SecurityAuditToolSet as SecurityAuditToolSet
    from qitos.kit.tool.task import TaskToolSet as TaskToolSet
    from qitos.kit.tool.terminal import SendTerminalKeys as SendTerminalKeys
    from qitos.kit.tool.thinking import ThinkingToolSet as ThinkingToolSet
    from qitos.kit.tool.web import HTMLExtractText as HTMLExtractText
    from qitos.kit.tool.web import HTTPGet as HTTPGet
    from qitos.kit.tool.web import HTTPPost as HTTPPost
    from qitos.kit.toolset import AdvancedCodingToolSet as AdvancedCodingToolSet
    from qitos.kit.toolset import WebToolSet as WebToolSet
    from qitos.kit.toolset import advanced_coding_tools as advanced_coding_tools
    from qitos.kit.toolset import codebase_tools as codebase_tools
    from qitos.kit.toolset import coding_tools as coding_tools
    from qitos.kit.toolset import computer_use_tools as computer_use_tools
    from qitos.kit.toolset import editor_tools as editor_tools
    from qitos.kit.toolset import epub_tools as epub_tools
    from qitos.kit.toolset import math_tools as math_tools
    from qitos.kit.toolset import notebook_tools as notebook_tools
    from qitos.kit.toolset import report_tools as report_tools
    from qitos.kit.toolset import security_audit_tools as security_audit_tools
    from qitos.kit.toolset import task_tools as task_tools
    from qitos.kit.toolset import thinking_tools as thinking_tools
    from qitos.kit.toolset import web_tools as web_tools
    from qitos.kit.toolset.coding import CodingToolSet as CodingToolSet
    from qitos.sdk import HostEnv as HostEnv
else:
    from qitos.sdk import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
