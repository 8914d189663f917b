"""The base of toolsets that work in a folder."""

from __future__ import annotations

import copy
import inspect
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self, Unpack

from qitos.sdk import FunctionTool, StateSchema, ToolError, ToolOptions, ToolPermission, ToolSet

Result = dict[str, Any]

READS: ToolOptions = {
    "read_only": True,
    "concurrency_safe": True,
    "permissions": ToolPermission(filesystem_read=True),
}
EDITS: ToolOptions = {"permissions": ToolPermission(filesystem_read=True, filesystem_write=True)}
SETS: ToolOptions = {**EDITS, "idempotent": True}  # writes that are safe to repeat
RUNS: ToolOptions = {
    "permissions": ToolPermission(
        filesystem_read=True, filesystem_write=True, network=True, command=True
    )
}


def success(**fields: Any) -> Result:
    return {"status": "success", **fields}


class KitToolSet(ToolSet):
    _only_takes_notes = False  # if so, a redaction marker in its arguments stays a marker

    @cached_property
    def own_state(self) -> StateSchema:
        """Stands in for the run's state in calls made outside any run."""
        return StateSchema()


class WorkspaceToolSet(KitToolSet):
    workspace_root: str

    def __init__(self, workspace_root: str | os.PathLike[str] = ".") -> None:
        self.workspace_root = os.path.expanduser(workspace_root)


class MethodTool(FunctionTool):
    """A toolset's method. Called outside a run, it gets its ops and state all the same."""

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        if instance is None or not inspect.isfunction(self.function):
            return self
        bound = copy.copy(self)
        vars(bound).clear()  # forget what was cached about the unbound function
        FunctionTool.__init__(bound, self.function.__get__(instance), **self._overrides)
        return bound

    def run(self, /, *values: Any, **args: Any) -> Any:
        names = list(self.spec.parameters["properties"])
        if len(values) > len(names):
            raise TypeError(f"Too many arguments for {self.spec.signature()}.")
        args = dict(**dict(zip(names, values, strict=False)), **args)
        context = self.context_for(args.pop("runtime_context", None), self.workspace_root)
        if refusal := self._toolset.guard(self.spec, args, context["state"]):
            raise ToolError(refusal)
        return self.invoke(args, context)

    __call__ = run

    def context_for(self, given: Mapping[str, Any] | None, root: str | None) -> dict[str, Any]:
        return super().context_for({"state": self._toolset.own_state, **(given or {})}, root)

    @property
    def _toolset(self) -> KitToolSet:
        toolset: KitToolSet = self.function.__self__  # type: ignore[attr-defined]
        return toolset


def method_tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], MethodTool]:
    return lambda function: MethodTool(function, **options)


class SingleTool(MethodTool):
    """One tool of a toolset, standing alone or under another name."""

    def __init__(self, method: MethodTool, name: str | None = None) -> None:
        super().__init__(method.function, name, **method._overrides)
