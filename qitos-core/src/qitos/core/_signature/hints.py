"""Annotations as types, wherever their names were defined."""

from __future__ import annotations

import ast
import inspect
import linecache
import re
import sys
import types
import typing
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any

from qitos.core._signature.callables import layers
from qitos.core.errors import describe_error

UNIONS = (typing.Union, types.UnionType)

_SCOPE = "__qitos_scope__"
_TYPING_MODULES = ("typing", "typing_extensions", "types")


class UnusableHint(Exception):
    """No check can be made from a parameter's annotation. The message says why."""


class HintForCheckers(UnusableHint):
    """The annotation is sound for a type checker, but has no value here, as a stub's has none."""


def remember_scope(function: Any) -> None:
    """Keep the local types that a nested function's annotations may name, while they exist."""
    function = layers(function)[-1]
    if not inspect.isfunction(function) or "<locals>" not in function.__code__.co_qualname:
        return
    unsettled = [hint for hint in function.__annotations__.values() if not isinstance(hint, type)]
    if not (mentioned := set(re.findall(r"\w+", repr(unsettled)))):
        return
    scope: dict[str, Any] = {}
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        encloses = function.__code__.co_qualname.startswith(f"{frame.f_code.co_qualname}.<locals>")
        if encloses and frame.f_globals is function.__globals__:
            found = frame.f_locals.items()
            scope = {k: v for k, v in found if k in mentioned or _is_type_or_module(v)} | scope
    setattr(function, _SCOPE, scope | getattr(function, _SCOPE, {}))


def _is_type_or_module(value: Any) -> bool:
    return issubclass(type(value), type | types.ModuleType) or (
        type(value).__module__ in _TYPING_MODULES
    )


class Namespace:
    """The names that one callable's annotations can use. ``owner`` is a method's class."""

    def __init__(self, function: Callable[..., Any], owner: type | None = None) -> None:
        remember_scope(function)
        found = layers(function)
        self._function = found[-1]
        holders = [getattr(layer, "__self__", layer) for layer in found]
        classes = [owner, *(h if inspect.isclass(h) else type(h) for h in holders)]
        self._classes = [base for cls in classes if cls for base in cls.__mro__]
        self._globals: dict[str, Any] = {}
        for layer in found:
            self._globals |= _module_names(layer) | getattr(layer, "__globals__", {})
        parameters = getattr(self._function, "__type_params__", ())
        self.locals = {p.__name__: p for p in parameters} | getattr(self._function, _SCOPE, {})

    def evaluate(self, annotation: Any, *, search: bool) -> Any:
        """With ``search``, a name that the function cannot see is sought where it was declared."""
        holder = types.SimpleNamespace(__annotations__={"hint": annotation})
        with self._explaining(annotation):
            return self._attempt(
                lambda names: typing.get_type_hints(holder, self._globals, names, True)["hint"],
                dict(self.locals),
                search,
            )

    def part_named(self, name: str, classes: Iterable[type]) -> Any:
        """A type that a hint needs further in: in a field of one of ``classes``, or in itself."""
        names = dict(self.locals)
        with self._explaining(name):
            for cls in classes:
                module = _module_names(cls)
                if statement := _declaration_of(name, module.get("__file__"), 0):
                    return self._attempt(partial(_run, statement, name, module), names, True)
            return self._globals[name] if name in self._globals else self._find(name, names)

    @contextmanager
    def _explaining(self, annotation: Any) -> Iterator[None]:
        try:
            yield
        except NameError as error:
            # With no source, as under python -c, what TYPE_CHECKING guards cannot be read.
            is_hidden = "TYPE_CHECKING" in self._globals and not linecache.getlines(self._path)
            raise (HintForCheckers if is_hidden else UnusableHint)(
                f'its type "{error.name}" is not defined at run time. Define or import it at the '
                "top of the module"
            ) from None
        except Exception as error:  # an annotation is an expression, and an import runs code
            raise HintForCheckers(
                f"its type {annotation} cannot be evaluated ({describe_error(error)}). Use a type "
                "that exists at run time"
            ) from error

    @property
    def _path(self) -> str:
        path: str = getattr(getattr(self._function, "__code__", None), "co_filename", "<string>")
        return self._globals.get("__file__", "") if path.startswith("<string") else path

    def _attempt(
        self, work: Callable[[dict[str, Any]], Any], names: dict[str, Any], search: bool
    ) -> Any:
        while True:
            try:
                return work(names)
            except NameError as error:
                if not search or not error.name or error.name in names:
                    raise
                names[error.name] = None  # so that a name which needs itself is not sought twice
                names[error.name] = self._find(error.name, names)

    def _find(self, name: str, names: dict[str, Any]) -> Any:
        code = getattr(self._function, "__code__", None)
        if code and name in code.co_freevars:
            with suppress(ValueError):  # the cell is still empty
                return self._function.__closure__[code.co_freevars.index(name)].cell_contents
        for cls in self._classes:
            if name == cls.__name__:
                return cls
            if _is_type_or_module(member := vars(cls).get(name)):
                return member
            if name in _module_names(cls):  # a dataclass inherits fields from other modules
                return _module_names(cls)[name]
        if statement := _declaration_of(name, self._path, code.co_firstlineno if code else 0):
            return self._attempt(partial(_run, statement, name, self._globals), names, True)
        if name in typing.__all__:  # a postponed annotation lets its import be forgotten
            return getattr(typing, name)
        raise NameError(name=name)


def _run(statement: ast.stmt, name: str, module: dict[str, Any], names: dict[str, Any]) -> Any:
    scope = module | {key: value for key, value in names.items() if key != name}
    exec(compile(ast.fix_missing_locations(ast.Module([statement], [])), "<hint>", "exec"), scope)
    if name not in scope:
        raise NameError(name=name)
    return scope[name]


def _declaration_of(name: str, path: str | None, line: int) -> ast.stmt | None:
    """The statement that binds ``name``, or else the imports of everything that may."""
    statements = list(_declarations(_parsed(path), line))
    if own := next(filter(None, (_declaring_only(name, s) for s in statements)), None):
        return own
    starred: list[ast.stmt] = [
        s for s in statements if isinstance(s, ast.ImportFrom) and s.names[0].name == "*"
    ]
    return ast.If(ast.Constant(True), starred, []) if starred else None


def _module_names(item: Any) -> dict[str, Any]:
    return getattr(sys.modules.get(getattr(item, "__module__", "")), "__dict__", {})


@lru_cache(maxsize=8)
def _parsed(path: str | None) -> ast.AST:
    return ast.parse("".join(linecache.getlines(path)) if path else "")


def _declarations(node: ast.AST, line: int, for_checkers: bool = False) -> Iterator[ast.stmt]:
    """The imports in sight of ``line``, and the aliases and classes under ``TYPE_CHECKING``."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom) or (
            for_checkers and isinstance(child, ast.Assign | ast.AnnAssign | ast.ClassDef)
        ):
            yield child
        elif isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            if child.lineno < line <= (child.end_lineno or 0):
                yield from _declarations(child, line)
        elif isinstance(child, ast.stmt):
            is_guard = isinstance(child, ast.If) and "TYPE_CHECKING" in ast.unparse(child.test)
            yield from _declarations(child, line, for_checkers or is_guard)


def _declaring_only(name: str, statement: ast.stmt) -> ast.stmt | None:
    """The part of ``statement`` that binds ``name``, if any does."""
    if isinstance(statement, ast.Import | ast.ImportFrom):
        own = [a for a in statement.names if (a.asname or a.name.partition(".")[0]) == name]
        if isinstance(statement, ast.Import):
            return ast.Import(own) if own else None
        return ast.ImportFrom(statement.module, own, statement.level) if own else None
    if isinstance(statement, ast.ClassDef):
        return statement if statement.name == name else None
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    return statement if any(getattr(target, "id", None) == name for target in targets) else None


def members_of(hint: Any) -> tuple[list[Any], list[Any]]:
    """The types that a hint's unions and aliases allow, and the metadata of its ``Annotated``."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        members, metadata = members_of(arguments[0])
        return members, [*metadata, *arguments[1:]]
    if origin in UNIONS:
        parts = [members_of(argument) for argument in arguments]
        return [m for part in parts for m in part[0]], [m for part in parts for m in part[1]]
    if isinstance(hint, typing.NewType):
        return members_of(hint.__supertype__)
    if type(hint).__name__ == "TypeAliasType":
        return members_of(hint.__value__)
    return [hint], []
