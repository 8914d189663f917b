"""Tools: plain functions with a schema and a few facts about their side effects."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from functools import cached_property
from typing import Any, TypedDict, TypeVar, Unpack, overload

from qitos.core._results import finished
from qitos.core._root_union import as_one_object
from qitos.core._signature.callables import layers, name_of
from qitos.core._signature.hints import remember_scope
from qitos.core._signature.parameters import ToolSignature
from qitos.core._type_text import description_of
from qitos.core._type_text import type_text as type_text
from qitos.core.errors import ConfigError, ToolError, did_you_mean

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = "__qitos_tool__"


@dataclass(frozen=True)
class ToolPermission:
    """What a tool says that it may touch: files, the network or commands."""

    filesystem_read: bool = False
    filesystem_write: bool = False
    network: bool = False
    command: bool = False


@dataclass(frozen=True)
class ToolPermissionSpec:
    name: str
    permissions: ToolPermission
    needs_approval: bool
    read_only: bool
    concurrency_safe: bool
    required_ops: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


@dataclass(frozen=True)
class ToolSpec:
    """A tool's name, description, schema and options. ``parameters`` is a JSON schema.

    After a crash, a call of unknown outcome is repeated only if its tool is ``read_only`` or
    ``idempotent``. A ``composite`` tool has no effect of its own: it only calls models, tools or
    agents, so a replay enters it again.

    ``required`` adds to the schema's list. With it, ``parameters`` may be just the properties.
    """

    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})
    timeout_s: float | None = None
    max_retries: int = 0
    permissions: ToolPermission = ToolPermission()
    required_ops: tuple[str, ...] = ()
    read_only: bool = False
    concurrency_safe: bool = False
    needs_approval: bool = False
    idempotent: bool = False
    composite: bool = False
    toolset: str | None = None
    required: InitVar[Sequence[str] | None] = None

    def __post_init__(self, required: Sequence[str] | None) -> None:
        if required is None:
            return
        schema = self.parameters
        if not isinstance(schema.get("type"), str) and "properties" not in schema:
            schema = {"type": "object", "properties": schema}
        for name in set(required) - set(schema.get("properties", ())):
            raise ConfigError(f'The tool "{self.name}" requires "{name}", which is no parameter.')
        names = list(dict.fromkeys([*schema.get("required", ()), *required]))
        object.__setattr__(self, "parameters", {**schema, "required": names})

    def to_openai(self) -> dict[str, Any]:
        description, parameters = as_one_object(self.description, self.parameters)
        function = {"name": self.name, "description": description, "parameters": parameters}
        return {"type": "function", "function": function}

    def signature(self) -> str:
        """The call in brief: ``add(a: integer, b?: integer)``."""
        root = as_one_object("", self.parameters)[1]
        parameters = (
            f"{name}{'' if name in root.get('required', ()) else '?'}: {type_text(schema, root)}"
            for name, schema in root.get("properties", {}).items()
        )
        return f"{self.name}({', '.join(parameters)})"

    def describe(self) -> str:
        """The tool as a system prompt lists it."""
        about, root = as_one_object(self.description, self.parameters)
        lines = [f"- {self.signature()}: {about}".rstrip(": ")]
        for name, schema in root.get("properties", {}).items():
            if description := description_of(schema):
                lines.append(f"    {name}: {description}")
        return "\n".join(lines)


class ToolOptions(TypedDict, total=False):
    """The keywords of ``@tool``.

    ``parameters`` replaces the schema made from type hints, for a ``**kwargs`` tool.
    """

    timeout_s: float | None
    max_retries: int
    permissions: ToolPermission
    required_ops: Sequence[str]
    read_only: bool
    concurrency_safe: bool
    needs_approval: bool
    idempotent: bool
    composite: bool
    parameters: dict[str, Any]


@overload
def tool(name: F, /) -> F: ...
@overload
def tool(
    name: str | None = None,
    description: str | None = None,
    *in_order: Any,
    **options: Unpack[ToolOptions],
) -> Callable[[F], F]: ...
def tool(name: Any = None, description: str | None = None, *in_order: Any, **options: Any) -> Any:
    """Mark a function or method as a tool. Calling it directly works as before."""
    if callable(name):
        return tool()(name)
    settings = _settings(name, description, _named(in_order) | options)

    def mark(function: F) -> F:
        remember_scope(function)
        setattr(function, _OPTIONS, settings)
        return function

    return mark


def is_tool(item: Any) -> bool:
    return isinstance(item, BaseTool) or isinstance(getattr(item, _OPTIONS, None), dict)


def _named(in_order: tuple[Any, ...]) -> dict[str, Any]:
    return dict(zip(list(ToolOptions.__annotations__)[: len(in_order)], in_order, strict=True))


def _settings(name: str | None, description: str | None, options: Any) -> dict[str, Any]:
    known = ToolOptions.__annotations__
    for option in options.keys() - known.keys():
        raise ConfigError(f'A tool has no option "{option}".{did_you_mean(option, known)}')
    given = {"name": name, "description": description, **options}
    return {key: value for key, value in given.items() if value is not None}


def _without(schema: dict[str, Any], names: set[str]) -> dict[str, Any]:
    if not names:
        return schema
    properties = {k: v for k, v in schema.get("properties", {}).items() if k not in names}
    required = [name for name in schema.get("required", ()) if name not in names]
    return schema | {"properties": properties, "required": required}


class BaseTool:
    """A tool as a class: override ``run`` with typed parameters, and mark it with ``@tool``.

    Parameters named ``runtime_context``, ``env``, ``ops``, ``file_ops``, ``process_ops`` or
    ``<group>_ops`` for a group in ``required_ops`` are filled in and hidden from the model.
    """

    workspace_root: str | None = None
    """Confines the tool's ops to this folder. In a run with no env, it is the workspace."""
    gives_way = False
    """It is a preset's default, which another tool of the same name replaces without a clash."""

    def __init__(self, spec: ToolSpec | None = None) -> None:
        if spec is not None:
            self.spec = spec

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must override run().")

    @property
    def name(self) -> str:
        return self.spec.name

    @cached_property
    def spec(self) -> ToolSpec:
        signature, settings = self._signature, self._settings()
        given = settings.get("parameters")
        defaults = {"name": self._default_name(), "description": signature.description}
        derived = {
            "parameters": _without(given, signature.bound) if given else signature.schema(),
            "required_ops": signature.required_ops,
        }
        return ToolSpec(**{**defaults, **settings, **derived})

    def convert(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """Check ``args`` against the schema and convert them, or raise ``ToolError``."""
        try:
            return self._signature.convert(args, self.spec.parameters)
        except ValueError as error:
            usage = self.spec.signature()
            raise ToolError(f"Wrong arguments: {error}. Usage: {usage}") from None

    def invoke(self, args: Mapping[str, Any], context: Mapping[str, Any]) -> Any:
        """Convert ``args``, add what the function asks for from ``context``, and call it."""
        values = self.convert(args) | self._signature.inject(context)
        positional, keywords = self._signature.arrange(values)
        return finished(self._function()(*positional, **keywords))

    def context_for(self, given: Mapping[str, Any] | None, root: str | None) -> dict[str, Any]:
        """The runtime context of a call made outside any run."""
        from qitos.core.state import StateSchema

        context = {"env": None, "state": StateSchema(), **(given or {})}
        groups = self.spec.required_ops
        if context["env"] is None and groups and "ops" not in context:
            from qitos.core.host import HostEnv

            context["env"] = HostEnv(root or ".")
        offered = context.get("ops") or {g: context["env"].get_ops(g) for g in groups}
        for group in groups:
            if offered.get(group) is None:
                raise ToolError(f'The tool "{self.name}" needs an env with "{group}" ops.')
        return {**context, "ops": {group: offered[group] for group in groups}}

    @property
    def sees_state(self) -> bool:
        return "runtime_context" in self._signature.injected

    def _function(self) -> Callable[..., Any]:
        return self.run

    def _default_name(self) -> str:
        name = name_of(self._function())
        return type(self).__name__ if name == "run" and type(self) is not FunctionTool else name

    def _settings(self) -> dict[str, Any]:
        """The outermost marks, so that a partial of a tool needs the same approval."""
        for layer in layers(self._function()):
            if isinstance(layer, FunctionTool):
                return {"name": layer._default_name(), **layer._settings()}
            if isinstance(marks := getattr(layer, _OPTIONS, None), dict):
                return dict(marks)
        return {}

    @cached_property
    def _signature(self) -> ToolSignature:
        given = vars(self).get("spec")
        declared = given.required_ops if given else self._settings().get("required_ops", ())
        return ToolSignature.of(self._function(), tuple(declared))


class FunctionTool(BaseTool):
    """A function as a tool. ``run`` checks and converts its arguments first."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        description: str | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
        remember_scope(function)
        self.function = function
        if type(self).__call__ is FunctionTool.__call__:
            self.__wrapped__ = function  # so that a partial of the tool has its parameters
        self.workspace_root = getattr(getattr(function, "__self__", None), "workspace_root", None)
        self._overrides = _settings(name, description, options)

    def run(self, /, runtime_context: Mapping[str, Any] | None = None, **args: Any) -> Any:
        return self.invoke(args, self.context_for(runtime_context, self.workspace_root))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> FunctionTool:
        """Used on a method, the tool binds to the instance as the method would."""
        if instance is None or not inspect.isfunction(self.function):
            return self
        return FunctionTool(self.function.__get__(instance), **self._overrides)

    def _function(self) -> Callable[..., Any]:
        return self.function

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | self._overrides


@overload
def function_tool(function: Callable[..., Any], /) -> FunctionTool: ...
@overload
def function_tool(
    name: str | None = None,
    description: str | None = None,
    *in_order: Any,
    **options: Unpack[ToolOptions],
) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def function_tool(
    name: Any = None, description: str | None = None, *in_order: Any, **options: Any
) -> Any:
    """Turn a function into a ``FunctionTool``, its schema made from type hints and docstring."""
    options = _named(in_order) | options
    if callable(name):
        return FunctionTool(name, None, description, **options)
    return lambda function: FunctionTool(function, name, description, **options)
