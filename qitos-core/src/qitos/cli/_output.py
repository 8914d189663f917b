"""What the commands that run an agent have in common."""

from __future__ import annotations

import json
import re
import shlex
import sys
from typing import Any, NoReturn

import click

from qitos.core.data import as_text, printable, to_data
from qitos.core.state import StopReason
from qitos.engine._approval import ApprovalRequest
from qitos.engine.states import EngineResult
from qitos.plugins import catalog

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print only the outcome, as JSON."
)
set_option = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a config value, as in model.temperature=0.",
)

_LIBRARY = re.compile(r"/lib(?:64)?/python3|/dist-packages/|/src/qitos/")
_BUDGET_FLAGS = {
    StopReason.BUDGET_STEPS: "max_steps",
    StopReason.BUDGET_TIME: "max_runtime_seconds",
    StopReason.BUDGET_TOKENS: "max_tokens",
    StopReason.BUDGET_COST: "max_cost",
}


def print_json(data: Any) -> None:
    click.echo(json.dumps(to_data(data), indent=2))


def terminal_arguments(as_json: bool) -> dict[str, Any]:
    """Steps go to standard error, so that standard output holds only the answer."""
    arguments: dict[str, Any] = {"approve": ask_on_terminal}
    if not as_json and "claude-style" in catalog()["hook"]:
        arguments["render"] = {"use": "claude-style", "stderr": True, "show_answer": False}
    return arguments


def ask_on_terminal(request: ApprovalRequest) -> bool | None:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    call = f"{request.tool_name} {json.dumps(request.args, indent=2, ensure_ascii=False)}"
    try:
        return click.confirm(printable(f"Allow {call}?"), default=False, err=True)
    except click.Abort:
        return None


def finish(result: EngineResult[Any], as_json: bool, **more: Any) -> NoReturn:
    """Print a run's outcome, and exit with 0 if it has an answer and no error."""
    if as_json:
        outcome = {
            name: getattr(result, name) for name in ("run_dir", "final_result", "stop_reason")
        }
        print_json({**outcome, "steps": result.step_count, "error": result.error, **more})
    elif result.final_result is not None:
        click.echo(printable(as_text(to_data(result.final_result))))
    if place := _where_it_failed(result):
        click.echo(printable(f"It was raised in {place}."), err=True)
    if hint := _how_to_go_on(result):
        click.echo(
            f"To go on: qitos resume {shlex.quote(str(result.run_dir))}{hint.rstrip()}", err=True
        )
    has_failed = result.stop_reason == StopReason.UNRECOVERABLE_ERROR
    sys.exit(1 if has_failed or result.final_result is None else 0)


def _where_it_failed(result: EngineResult[Any]) -> str | None:
    """The last frame of the user's own code in a crash's traceback."""
    traceback = result.events[-1].get("traceback", "") if result.events else ""
    frames = re.findall(r'^  File "([^<].*)", line (\d+)', traceback, re.MULTILINE)
    own = [(file, line) for file, line in frames if not _LIBRARY.search(file)]
    return f"{own[-1][0]}, line {own[-1][1]}" if own else None


def _how_to_go_on(result: EngineResult[Any]) -> str | None:
    reason = StopReason(str(result.stop_reason))
    if reason in _BUDGET_FLAGS:
        return f" --set {_BUDGET_FLAGS[reason]}=MORE"
    if reason is StopReason.APPROVAL_REQUIRED:
        return " --approve (or --deny)"
    return " " if reason is StopReason.UNRECOVERABLE_ERROR else None
