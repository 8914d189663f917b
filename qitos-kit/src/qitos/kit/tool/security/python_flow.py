"""Where a value in a Python function comes from. Calls into other functions are not followed."""

from __future__ import annotations

import ast
import enum
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

Function = ast.FunctionDef | ast.AsyncFunctionDef

_REQUEST_DATA = re.compile(
    r"(?:^|\.)(?:request|req)\.(?:args|form|values|json|data|files|cookies|headers|body|query\w*"
    r"|path_params|match_info|get_json|get_data|post|GET|POST|FILES|COOKIES|META)$"
    r"|^self\.get_(?:query_|body_)?arguments?$"
)
_ROUTE_METHODS = {"route", "api_route", "get", "post", "put", "patch", "delete", "websocket"}
_HARMLESS_CALLS = {"int", "float", "bool", "len", "round", "range", "uuid.UUID", "uuid.uuid4"}
_PURE_CALLS = re.compile(
    r"str|list|tuple|sorted|os\.path\.\w+|textwrap\.dedent|pathlib\.Path|sqlalchemy\.(\w+\.)*text"
    r"|.*\.(format|join|[lr]?strip|lower|upper|replace|split|encode|decode|items|keys|values)"
)
_MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault"}


class Origin(enum.IntEnum):
    FIXED = 0
    UNKNOWN = 1
    REQUEST = 2


@dataclass(frozen=True, eq=False)
class _Binding:
    value: ast.expr | Origin
    position: tuple[int, int]
    replaces_until: int = 0  # the last line on which it surely hides earlier bindings


@dataclass(eq=False)
class Scope:
    parent: Scope | None = None
    route: str | None = None
    loops: list[tuple[int, int]] = field(default_factory=list)  # first and last lines
    bindings: dict[str, list[_Binding]] = field(default_factory=lambda: defaultdict(list))


class Module:
    """``nodes`` holds every node of the tree with the scope that it is in."""

    def __init__(self, tree: ast.Module) -> None:
        self.imports = dict(_imported_names(tree))
        self.nodes: list[tuple[ast.AST, Scope]] = []
        self._origins: dict[tuple[ast.AST, str], Origin] = {}
        pending: list[tuple[ast.AST, Scope, int]] = [(tree, top := Scope(), 0)]
        while pending:
            node, scope, block_end = pending.pop()
            self.nodes.append((node, scope))
            if isinstance(node, Function | ast.Lambda):
                scope = _function_scope(node, scope)
            elif isinstance(node, ast.For | ast.AsyncFor | ast.While):
                scope.loops.append((node.lineno, node.end_lineno or 0))
            for name, binding in _bindings(node, block_end):
                (top if isinstance(node, ast.Global) else scope).bindings[name].append(binding)
            for _, value in ast.iter_fields(node):
                children = value if isinstance(value, list) else [value]
                is_block = bool(children) and isinstance(children[-1], ast.stmt)
                end = children[-1].end_lineno if is_block else 0
                pending += [(c, scope, end) for c in children if isinstance(c, ast.AST)]

    def name_of(self, node: ast.expr) -> str:
        """A dotted name with imports resolved. What has no name is spelt ``?``."""
        if isinstance(node, ast.Name):
            return self.imports.get(node.id, node.id)
        return f"{self.name_of(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else "?"

    def origin(self, node: ast.AST, scope: Scope, cleaners: str = "") -> Origin:
        """The worst of all that flows into ``node``. Calls that match ``cleaners`` stop a flow."""
        key = (node, cleaners)
        if key not in self._origins:
            self._origins[key] = Origin.FIXED  # a value that feeds itself adds nothing
            parts = self._sources(node, scope, cleaners)
            self._origins[key] = max(
                (p if isinstance(p, Origin) else self.origin(p, s, cleaners) for p, s in parts),
                default=Origin.FIXED,
            )
        return self._origins[key]

    def values(self, node: ast.expr, scope: Scope) -> list[ast.expr]:
        """The expressions that a variable may hold here, or the expression itself."""
        found = self._lookup(node, scope) if isinstance(node, ast.Name) else ()
        return [value for value, _ in found if not isinstance(value, Origin)] or [node]

    def _sources(
        self, node: ast.AST, scope: Scope, cleaners: str
    ) -> Iterable[tuple[ast.AST | Origin, Scope]]:
        parts: Iterable[ast.AST | Origin]
        match node:
            case ast.Name():
                return self._lookup(node, scope)
            case ast.Attribute() if _REQUEST_DATA.search(self.name_of(node)):
                parts = [Origin.REQUEST]
            case ast.Attribute(attr=name) if name.isupper():
                parts = []
            case ast.Call():
                parts = self._call_sources(node, cleaners)
            case ast.Subscript(value=inner) | ast.ListComp(elt=inner) | ast.GeneratorExp(elt=inner):
                parts = [inner]
            case ast.IfExp():
                parts = [node.body, node.orelse]
            case ast.Compare():
                parts = []
            case _:
                parts = ast.iter_child_nodes(node)
        return [(part, scope) for part in parts]

    def _call_sources(self, call: ast.Call, cleaners: str) -> list[ast.AST | Origin]:
        name = self.name_of(call.func)
        if name in _HARMLESS_CALLS or (cleaners and re.fullmatch(cleaners, name)):
            return []
        if name.endswith(".get") and isinstance(call.func, ast.Attribute):
            return [call.func, *call.args[1:]]  # the key only chooses among the values
        receiver = [call.func] if isinstance(call.func, ast.Attribute) else []
        if _PURE_CALLS.fullmatch(name):
            is_module = name.partition(".")[0] in self.imports.values()
            return [*([] if is_module else receiver), *call.args, *call.keywords]
        return [Origin.UNKNOWN, *receiver, *call.args, *call.keywords]

    def _lookup(self, name: ast.Name, start: Scope) -> list[tuple[ast.expr | Origin, Scope]]:
        scope: Scope | None = start
        while scope is not None and name.id not in scope.bindings:
            scope = scope.parent
        if scope is None:
            is_constant = name.id.isupper() or name.id in ("__file__", "__name__")
            return [(Origin.FIXED if is_constant else Origin.UNKNOWN, start)]
        bindings = sorted(scope.bindings[name.id], key=lambda binding: binding.position)
        if scope is start:
            bindings = _reaching(bindings, name, scope) or bindings
        return [(binding.value, scope) for binding in bindings]


def _reaching(bindings: list[_Binding], use: ast.Name, scope: Scope) -> list[_Binding]:
    """Those from the last one that surely ran, and those that a loop brings round again."""
    earlier = [b for b in bindings if b.position <= (use.lineno, use.col_offset)]
    sure = [i for i, b in enumerate(earlier) if b.replaces_until >= use.lineno]
    since = earlier[sure[-1]].position[0] if sure else 0
    until = max((last for first, last in scope.loops if since < first <= use.lineno), default=0)
    later = [b for b in bindings[len(earlier) :] if b.position[0] <= until]
    return earlier[sure[-1] if sure else 0 :] + later


def route_of(function: Function) -> str | None:
    """``GET /path``, if a decorator makes ``function`` a web handler."""
    for decorator in function.decorator_list:
        match decorator:
            case ast.Call(ast.Attribute(attr=verb), [ast.Constant(str(path)), *_], keywords) if (
                verb in _ROUTE_METHODS and path[:1] in ("", "/")
            ):
                listed = " ".join(ast.unparse(k.value) for k in keywords if k.arg == "methods")
                verbs = re.findall("[A-Z]+", listed) or ["GET" if "route" in verb else verb.upper()]
                return f"{','.join(verbs)} {path}"
    return None


def _function_scope(function: Function | ast.Lambda, parent: Scope) -> Scope:
    scope = Scope(parent, None if isinstance(function, ast.Lambda) else route_of(function))
    given = function.args
    parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg]
    injected = {
        parameter.arg
        for parameter, default in zip(given.args[::-1], given.defaults[::-1], strict=False)
        if "Depends(" in ast.unparse(default)
    }
    for parameter in filter(None, parameters):
        name, hint = parameter.arg, parameter.annotation and ast.unparse(parameter.annotation)
        origin = Origin.UNKNOWN
        if hint in ("int", "float", "bool") or f"<int:{name}>" in (scope.route or ""):
            origin = Origin.FIXED
        elif scope.route and name not in {"self", *injected} and "Depends(" not in (hint or ""):
            origin = Origin.REQUEST
        scope.bindings[name].append(_Binding(origin, (0, 0)))
    return scope


def _bindings(node: ast.AST, block_end: int) -> Iterator[tuple[str, _Binding]]:
    value: ast.expr | Origin
    match node:
        case ast.Assign(targets, value):
            pass
        case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
            targets = [target]
        case (
            ast.AugAssign(target, _, value)
            | ast.For(target, value)
            | ast.AsyncFor(target, value)
            | ast.comprehension(target, value)
            | ast.withitem(value, ast.expr() as target)
        ):
            targets, block_end = [target], 0
        case ast.Call(ast.Attribute(target, method), [*_, value]) if method in _MUTATORS:
            targets = [target]
        case ast.If(ast.Compare(ast.Name() as target, [ast.NotIn()], [value]), [*_, last]) if (
            _leaves(last)
        ):
            targets = [target]  # past an allow-list check, the value is one of the list's
        case ast.Global(names):
            yield from ((name, _Binding(Origin.UNKNOWN, (0, 0))) for name in names)
            return
        case _:
            return
    # A comprehension's variable is used before it is written.
    end = (value.end_lineno or 0, value.end_col_offset or 0)
    position = (value.lineno, 0) if isinstance(node, ast.comprehension) else end
    for target in targets:
        for name, is_whole in _target_names(target):
            yield name, _Binding(value, position, block_end if is_whole else 0)


def _target_names(target: ast.expr) -> Iterator[tuple[str, bool]]:
    match target:
        case ast.Name(name):
            yield name, True
        case ast.Subscript(ast.Name(name)):
            yield name, False
        case ast.Tuple(items) | ast.List(items):
            for item in items:
                yield from _target_names(item)


def _leaves(statement: ast.stmt) -> bool:
    is_abort = isinstance(statement, ast.Expr) and "abort(" in ast.unparse(statement)
    return is_abort or isinstance(statement, ast.Return | ast.Raise | ast.Continue)


def _imported_names(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                root = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (root, root)
        elif isinstance(node, ast.ImportFrom):
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
            yield from ((alias.asname or alias.name, prefix + alias.name) for alias in node.names)
