"""How an agent organises its own work: a todo list, plan mode, and finding tools."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from qitos.kit.workspace.base import KitToolSet, Result, method_tool, success
from qitos.kit.workspace.ranking import rank
from qitos.sdk import ToolError, ToolRegistry, ToolSpec

_STATUSES = ("pending", "in_progress", "completed", "cancelled")
_OTHER_STATUS_NAMES = {"todo": "pending", "done": "completed", "complete": "completed"}
_TEXT_KEYS = ("content", "text", "title", "task", "description", "subject")


class WorkflowToolSet(KitToolSet):
    """Keeps ``todos`` and ``mode`` in ``state.metadata``, and changes nothing else."""

    name = "workflow"
    _only_takes_notes = True

    def guard(self, spec: ToolSpec, args: Mapping[str, Any], state: Any) -> str | None:
        if spec.read_only or state.metadata.get("mode") != "plan":
            return None
        return f"{spec.name} is blocked in plan mode. Call exit_plan_mode first."

    @method_tool(read_only=True)
    def todo_write(
        self, todos: list[dict[str, Any] | str], *, runtime_context: Mapping[str, Any]
    ) -> Result:
        """Replace your todo list.

        Args:
            todos: The whole list, as in [{"content": "Fix the bug", "status": "pending"}].
                A status is pending, in_progress, completed or cancelled.
        """
        checked = [_checked_todo(index, todo) for index, todo in enumerate(todos)]
        runtime_context["state"].metadata["todos"] = checked
        return success(todos=checked)

    @method_tool(read_only=True)
    def enter_plan_mode(self, reason: str = "", *, runtime_context: Mapping[str, Any]) -> Result:
        """Plan before acting: until exit_plan_mode, every tool that could write is blocked."""
        runtime_context["state"].metadata["mode"] = "plan"
        return success(current_mode="plan", reason=reason)

    @method_tool(read_only=True)
    def exit_plan_mode(self, *, runtime_context: Mapping[str, Any]) -> Result:
        """Leave plan mode, so that you can edit files and run commands again."""
        runtime_context["state"].metadata["mode"] = "work"
        return success(current_mode="work")

    @method_tool(read_only=True, concurrency_safe=True)
    def tool_search(self, query: str, *, runtime_context: Mapping[str, Any]) -> Result:
        """Find the tools that best fit what you want to do."""
        registry = runtime_context.get("registry") or ToolRegistry().include(self)
        specs = registry.specs
        documents = [f"{spec.name} {spec.name} {spec.description}" for spec in specs]
        exact = [i for i, spec in enumerate(specs) if spec.name.rpartition(".")[2] == query.strip()]
        best = [specs[i] for i in dict.fromkeys([*exact, *rank(query, documents)])][:8]
        return success(
            results=[
                {"name": spec.name, "usage": spec.signature(), "description": spec.description}
                for spec in best
            ]
        )


def _checked_todo(index: int, todo: dict[str, Any] | str) -> dict[str, Any]:
    fields = {"content": todo} if isinstance(todo, str) else dict(todo)
    key = next((key for key in _TEXT_KEYS if str(fields.get(key) or "").strip()), None)
    if key is None:
        raise ToolError(f'todos[{index}] needs a "content" that says what to do.')
    status = re.sub("[ -]", "_", str(fields.get("status") or "pending").lower())
    status = _OTHER_STATUS_NAMES.get(status, status)
    if status not in _STATUSES:
        raise ToolError(f"todos[{index}].status must be one of {', '.join(_STATUSES)}.")
    return {"content": str(fields.pop(key)), **fields, "status": status}
