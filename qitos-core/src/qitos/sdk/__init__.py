"""All that a plugin needs from QitOS. The built-in plugins use nothing else."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    # Agents
    from qitos.agent._module import AgentModule as AgentModule
    from qitos.agent._team import AgentRegistry as AgentRegistry
    from qitos.agent._team import AgentSpec as AgentSpec
    from qitos.config._replay import fork as fork
    from qitos.config._replay import rerun as rerun
    from qitos.config._replay import resume as resume
    from qitos.core.action import Action as Action
    from qitos.core.decision import Decision as Decision
    from qitos.core.observation import Observation as Observation
    from qitos.core.observation import is_error as is_error
    from qitos.core.spec import BenchmarkRunResult as BenchmarkRunResult
    from qitos.core.spec import ExperimentSpec as ExperimentSpec
    from qitos.core.spec import RunSpec as RunSpec
    from qitos.core.state import StateSchema as StateSchema
    from qitos.core.state import StopReason as StopReason
    from qitos.core.task import Task as Task
    from qitos.core.task import TaskBudget as TaskBudget
    from qitos.core.task import TaskResource as TaskResource
    from qitos.engine._state_changes import overlay_for as overlay_for
    from qitos.engine._state_changes import set_field as set_field
    from qitos.engine._subagents.context_transfer import ContextStrategy as ContextStrategy
    from qitos.engine.critic import Critic as Critic
    from qitos.engine.critic import CriticResult as CriticResult
    from qitos.engine.engine import Engine as Engine
    from qitos.engine.hooks import EngineHook as EngineHook
    from qitos.engine.hooks import HookContext as HookContext
    from qitos.engine.hooks import ToolHookContext as ToolHookContext
    from qitos.engine.search import BranchSelector as BranchSelector
    from qitos.engine.search import Candidates as Candidates
    from qitos.engine.search import Search as Search
    from qitos.engine.states import EngineResult as EngineResult
    from qitos.engine.states import StepRecord as StepRecord
    from qitos.engine.stop_criteria import StopCriteria as StopCriteria

    # isort: split
    # The run
    from qitos.core.effects import cancellation_check as cancellation_check
    from qitos.core.effects import check_cancelled as check_cancelled
    from qitos.core.effects import effect as effect
    from qitos.core.effects import emit as emit
    from qitos.core.effects import parallel as parallel
    from qitos.core.effects import seconds_left as seconds_left
    from qitos.core.effects import sleep as sleep
    from qitos.core.effects import stream_text as stream_text
    from qitos.core.effects import token_counter as token_counter
    from qitos.core.effects import wants_stream as wants_stream
    from qitos.engine._journal.signals import signals_caught as signals_caught
    from qitos.engine._parts import RunContext as RunContext
    from qitos.engine._parts import current_run as current_run
    from qitos.engine._prompt.proposals import TriedStep as TriedStep
    from qitos.engine._run.explorer import Explorer as Explorer
    from qitos.engine._run.explorer import SavePoint as SavePoint
    from qitos.engine._run.explorer import explorer as explorer
    from qitos.engine._subagents.children import child_report as child_report
    from qitos.engine._subagents.children import run_agent as run_agent
    from qitos.engine._subagents.context_transfer import conversation_of as conversation_of

    # isort: split
    # Tools
    from qitos.core._aio import run_coroutine as run_coroutine
    from qitos.core.tool import BaseTool as BaseTool
    from qitos.core.tool import FunctionTool as FunctionTool
    from qitos.core.tool import ToolOptions as ToolOptions
    from qitos.core.tool import ToolPermission as ToolPermission
    from qitos.core.tool import ToolSpec as ToolSpec
    from qitos.core.tool import tool as tool
    from qitos.core.tool_registry import ToolRegistry as ToolRegistry
    from qitos.core.tool_registry import ToolSet as ToolSet
    from qitos.core.tool_registry import marked_methods as marked_methods

    # isort: split
    # Envs
    from qitos.core.browser import BrowserOps as BrowserOps
    from qitos.core.env import Env as Env
    from qitos.core.env import EnvObservation as EnvObservation
    from qitos.core.env import EnvSpec as EnvSpec
    from qitos.core.env import EnvStepResult as EnvStepResult
    from qitos.core.host import HostEnv as HostEnv
    from qitos.core.host._boundary import Boundary as Boundary
    from qitos.core.host._files import HostFileOps as HostFileOps
    from qitos.core.host._output import OutputBuffer as OutputBuffer
    from qitos.core.host._process import HostProcess as HostProcess
    from qitos.core.host._process import HostProcessOps as HostProcessOps
    from qitos.core.host._process_tree import kill_tree as kill_tree
    from qitos.core.host._process_tree import session_members as session_members
    from qitos.core.host._warden import Warden as Warden
    from qitos.core.host._warden import ending_commands as ending_commands
    from qitos.core.interactive import Button as Button
    from qitos.core.interactive import GuiAction as GuiAction
    from qitos.core.interactive import GuiOps as GuiOps
    from qitos.core.interactive import TerminalOps as TerminalOps
    from qitos.core.interactive import TerminalOutput as TerminalOutput
    from qitos.core.ops import CommandResult as CommandResult
    from qitos.core.ops import FileInfo as FileInfo
    from qitos.core.ops import FileOps as FileOps
    from qitos.core.ops import Process as Process
    from qitos.core.ops import ProcessOps as ProcessOps

    # isort: split
    # Models
    from qitos.core._endings import breakage_of as breakage_of
    from qitos.core._images import load_image as load_image
    from qitos.core._relay import ModelCall as ModelCall
    from qitos.core._relay import relaying_model_calls as relaying_model_calls
    from qitos.core._tokens import TokenCounter as TokenCounter
    from qitos.core.message import Message as Message
    from qitos.core.message import content_text as content_text
    from qitos.core.message import image_part as image_part
    from qitos.core.message import is_image_part as is_image_part
    from qitos.core.message import split_images as split_images
    from qitos.core.model import Messages as Messages
    from qitos.core.model import Model as Model
    from qitos.core.model import ModelProfile as ModelProfile
    from qitos.core.model import ModelResponse as ModelResponse
    from qitos.core.model import check_model_calls_allowed as check_model_calls_allowed

    # isort: split
    # Parsers
    from qitos.core._schema import Shape as Shape
    from qitos.core._schema import is_structure as is_structure
    from qitos.core._schema import read_json as read_json
    from qitos.core._schema import settle_numbers as settle_numbers
    from qitos.core._spelling import as_numbers as as_numbers
    from qitos.core._spelling import spelled as spelled
    from qitos.core.protocol import BaseParser as BaseParser
    from qitos.core.protocol import PromptProtocol as PromptProtocol
    from qitos.engine._prompt.reply import read_reply as read_reply

    # isort: split
    # Histories
    from qitos.core.history import History as History
    from qitos.core.history import HistoryMessage as HistoryMessage
    from qitos.core.history import check_counts as check_counts
    from qitos.core.memory import Memory as Memory
    from qitos.core.memory import MemoryRecord as MemoryRecord
    from qitos.engine._prompt.rounds import Transcript as Transcript
    from qitos.engine._prompt.shrinking import message_text as message_text
    from qitos.engine._prompt.shrinking import preview_message as preview_message
    from qitos.engine._prompt.shrinking import replaced_messages as replaced_messages
    from qitos.engine._prompt.shrinking import report_compaction as report_compaction
    from qitos.engine._prompt.shrinking import report_cut as report_cut
    from qitos.engine._prompt.shrinking import shorten_oversized as shorten_oversized
    from qitos.engine._prompt.shrinking import shrink_message as shrink_message
    from qitos.engine._prompt.shrinking import shrink_to_fit as shrink_to_fit
    from qitos.engine._prompt.shrinking import total_tokens as total_tokens
    from qitos.engine._subagents.context_transfer import describe_result as describe_result
    from qitos.engine._subagents.context_transfer import describe_steps as describe_steps

    # isort: split
    # Data
    from qitos.core._snapshot import clone as clone
    from qitos.core._unshared import open_folder as open_folder
    from qitos.core.data import MAX_IMAGE_CHARS as MAX_IMAGE_CHARS
    from qitos.core.data import MAX_RESULT_CHARS as MAX_RESULT_CHARS
    from qitos.core.data import as_text as as_text
    from qitos.core.data import clean_text as clean_text
    from qitos.core.data import dumps as dumps
    from qitos.core.data import printable as printable
    from qitos.core.data import shorten as shorten
    from qitos.core.data import to_data as to_data
    from qitos.engine._prompt.shrinking import one_line as one_line
    from qitos.engine._subagents.context_transfer import as_short_text as as_short_text
    from qitos.tracing._assets import write_atomically as write_atomically
    from qitos.tracing._files import PathLike as PathLike
    from qitos.tracing._notebook import html_table as html_table

    # isort: split
    # Secrets
    from qitos._web.fetch import register_header_secrets as register_header_secrets
    from qitos.core._known_secrets import cut_outside_secrets as cut_outside_secrets
    from qitos.core._known_secrets import register_named_secret as register_named_secret
    from qitos.core._known_secrets import secret_reach as secret_reach
    from qitos.core._known_secrets import start_of_unfinished_secret as start_of_unfinished_secret
    from qitos.core.secrets import REDACTED as REDACTED
    from qitos.core.secrets import is_secret_name as is_secret_name
    from qitos.core.secrets import redact as redact
    from qitos.core.secrets import register_secret as register_secret

    # isort: split
    # Errors
    from qitos.core.errors import ConfigError as ConfigError
    from qitos.core.errors import ContextOverflowError as ContextOverflowError
    from qitos.core.errors import CutOffError as CutOffError
    from qitos.core.errors import EnvError as EnvError
    from qitos.core.errors import ModelError as ModelError
    from qitos.core.errors import ModelFormatError as ModelFormatError
    from qitos.core.errors import QitosRuntimeError as QitosRuntimeError
    from qitos.core.errors import ToolError as ToolError
    from qitos.core.errors import ToolsRefusedError as ToolsRefusedError
    from qitos.core.errors import TraceError as TraceError
    from qitos.core.errors import describe_error as describe_error
    from qitos.core.errors import did_you_mean as did_you_mean
    from qitos.engine._journal.divergence import DivergenceError as DivergenceError

    # isort: split
    # Plugins and config
    from qitos._lazy import install_command as install_command
    from qitos._lazy import lazy_exports as lazy_exports
    from qitos.config._config import Config as Config
    from qitos.config._config import load_config as load_config
    from qitos.config._documents import parse_spec as parse_spec
    from qitos.config._documents import parse_yaml as parse_yaml
    from qitos.config._documents import read_document as read_document
    from qitos.config._documents import unique_keys as unique_keys
    from qitos.config._keys import CONFIG_KEYS as CONFIG_KEYS
    from qitos.config._keys import parse_override as parse_override
    from qitos.config._values import as_list as as_list
    from qitos.config._variables import expand_variables as expand_variables
    from qitos.config._variables import load_dotenv as load_dotenv
    from qitos.plugins._factory import accepts_option as accepts_option
    from qitos.plugins._factory import create as create
    from qitos.plugins._factory import find_component as find_component
    from qitos.plugins._factory import is_spec as is_spec
    from qitos.plugins._factory import split_spec as split_spec
    from qitos.plugins._folders import share_modules as share_modules
    from qitos.plugins._hookspecs import Register as Register
    from qitos.plugins._hookspecs import hookimpl as hookimpl
    from qitos.plugins._loader import catalog as catalog
    from qitos.plugins._loader import register as register
    from qitos.plugins._registry import Component as Component
    from qitos.plugins._registry import normalize_name as normalize_name

    # isort: split
    # Traces
    from qitos.checkpoint._store import Checkpoint as Checkpoint
    from qitos.checkpoint._store import CheckpointConfig as CheckpointConfig
    from qitos.checkpoint._store import CheckpointStore as CheckpointStore
    from qitos.checkpoint._store import CheckpointTuple as CheckpointTuple
    from qitos.tracing._delta import Change as Change
    from qitos.tracing._delta import changes_under as changes_under
    from qitos.tracing._delta import patch as patch
    from qitos.tracing._files import Event as Event
    from qitos.tracing._folder import RunFolder as RunFolder
    from qitos.tracing._items import unpack as unpack
    from qitos.tracing._trace import Trace as Trace
    from qitos.tracing._trace import are_parallel as are_parallel
    from qitos.tracing._writer import TraceWriter as TraceWriter
    from qitos.tracing.processor import Span as Span
    from qitos.tracing.processor import TraceInfo as TraceInfo
    from qitos.tracing.processor import TraceProcessor as TraceProcessor

    # isort: split
    # The web
    from qitos._web.addresses import AddressRules as AddressRules
    from qitos._web.fetch import USER_AGENT as USER_AGENT
    from qitos._web.fetch import Fetcher as Fetcher
    from qitos._web.limits import MAX_BYTES as MAX_BYTES
    from qitos._web.proxy import proxy_for as proxy_for
    from qitos._web.response import Response as Response
    from qitos._web.webpage import MAX_TAGS as MAX_TAGS
    from qitos._web.webpage import Page as Page
    from qitos._web.webpage import html_to_text as html_to_text
    from qitos._web.webpage import read_page as read_page
else:
    from qitos._lazy import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
