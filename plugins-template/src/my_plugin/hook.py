"""A hook watches a run, and cannot steer it. Each method takes the engine last."""

import sys

from qitos import Engine
from qitos.sdk import EngineHook, ToolHookContext


class CallPrinter(EngineHook):
    """Prints a line on standard error for each tool call."""

    def on_before_tool_use(self, ctx: ToolHookContext, engine: Engine) -> None:
        print(f"step {ctx.step_id}: {ctx.tool_name}", file=sys.stderr)
