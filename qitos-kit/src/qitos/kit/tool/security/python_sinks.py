"""Injection in Python: dangerous calls, judged by what reaches them in the syntax tree."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from qitos.kit.tool.security.finding import Hit
from qitos.kit.tool.security.python_flow import Module, Origin, Scope

_SQL = re.compile(
    r"\b(select\b.{0,999}\bfrom|insert\s+into|update\b.{0,200}\bset|delete\s+from|where|order\s+by"
    r"|(drop|alter|create)\s+table)\b",
    re.IGNORECASE | re.DOTALL,
)
_HTML = re.compile(r"</?[a-zA-Z][a-zA-Z0-9]*[\s>]")
_SHELLS = re.compile(r"(.*/)?(ba|z|da)?sh|cmd(\.exe)?|powershell")
_FIXED_START = re.compile(r"https?://[^/{}%]+/|/[^/\\{%]")
_ESCAPES = r"(.*\.)?(escape|clean|render_template|render|jsonify|format_html|url_for|quote)"


@dataclass(frozen=True)
class _Call:
    node: ast.Call
    scope: Scope
    module: Module

    def argument(self, keywords: str, position: int | None = None) -> ast.expr | None:
        if position is not None and position < len(self.node.args):
            return self.node.args[position]
        return next((k.value for k in self.node.keywords if k.arg in keywords.split()), None)

    def first(self) -> ast.expr | None:
        names = "args cmd command source sql query statement stream url file path location data"
        return self.argument(names, 0)


@dataclass(frozen=True)
class _Sink:
    """``pick`` gives the dangerous argument, or None if this call of ``callee`` is safe."""

    category: str
    title: str
    callee: str
    least: Origin = Origin.UNKNOWN
    pick: Callable[[_Call], ast.expr | None] = _Call.first
    cleaners: str = ""


def _shell_command(call: _Call) -> ast.expr | None:
    command, shell = call.first(), call.argument("shell")
    if shell is not None and not (isinstance(shell, ast.Constant) and not shell.value):
        return command
    for value in call.module.values(command, call.scope) if command else ():
        match value:
            case ast.List([ast.Constant(str(program)), ast.Constant("-c" | "/c"), script, *_]):
                return script if _SHELLS.fullmatch(program) else None
    return None


def _program(call: _Call) -> ast.expr | None:
    if (command := call.first()) is None:
        return None
    value = call.module.values(command, call.scope)[0]
    while isinstance(value, ast.BinOp):
        value = value.left
    return value.elts[0] if isinstance(value, ast.List | ast.Tuple) and value.elts else value


def _built_sql(call: _Call) -> ast.expr | None:
    """A statement that was merely handed in is its caller's concern."""
    if (query := call.first()) is None:
        return None
    is_direct = call.module.origin(query, call.scope) is Origin.REQUEST
    is_cursor = call.module.name_of(call.node.func).endswith(("cursor.execute", "cur.execute"))
    return query if _holds_text(_SQL, query, call) or (is_direct and is_cursor) else None


def _holds_text(pattern: re.Pattern[str], node: ast.expr, call: _Call) -> bool:
    """Whether ``node`` is a string put together from literal text that matches ``pattern``."""
    texts, pending, seen = [], [node], set()
    while pending:
        if (part := pending.pop()) in seen:
            continue
        seen.add(part)
        match part:
            case ast.Constant(str(text)):
                texts.append(text)
            case ast.Name():
                pending += call.module.values(part, call.scope)
            case ast.BinOp(left, ast.Add() | ast.Mod(), right):
                pending += [right, left]
            case ast.JoinedStr(parts) | ast.List(parts):
                pending += parts[::-1]
            case ast.Call(ast.Attribute(inner, "format" | "replace" | "strip")):
                pending.append(inner)
            case ast.Call(func, [inner, *_]) if call.module.name_of(func).endswith(
                ("text", "join")
            ):
                pending.append(inner)
    return pattern.search(" ".join(texts)) is not None


def _unsafe_yaml(call: _Call) -> ast.expr | None:
    loader = call.argument("Loader", 1)
    return None if loader and re.search("Safe|Base", ast.unparse(loader)) else call.first()


def _pickled_array(call: _Call) -> ast.expr | None:
    allowed = call.argument("allow_pickle")
    return call.first() if isinstance(allowed, ast.Constant) and allowed.value else None


def _open_url(call: _Call) -> ast.expr | None:
    """The URL, unless its literal start already fixes the host."""
    url = call.argument("url location", int(ast.unparse(call.node.func).endswith(".request")))
    for value in call.module.values(url, call.scope) if url else ():
        while isinstance(value, ast.BinOp):
            value = value.left
        start = value.values[0] if isinstance(value, ast.JoinedStr) and value.values else value
        if not (isinstance(start, ast.Constant) and _FIXED_START.match(str(start.value))):
            return url
    return None


def _html_text(call: _Call) -> ast.expr | None:
    body = call.first()
    return body if body and _holds_text(_HTML, body, call) else None


def _receiver(call: _Call) -> ast.expr | None:
    return call.node.func


_SUBPROCESS = r"subprocess\.(run|call|check_call|check_output|Popen)"
_QUOTED = r"(shlex|pipes)\.(quote|join)"
_SAFE_PATH = r"(.*\.)?(secure_filename|basename|safe_join|hexdigest)"
_SINKS = (
    _Sink(
        "command",
        "A shell command is built from {}",
        _SUBPROCESS,
        pick=_shell_command,
        cleaners=_QUOTED,
    ),
    _Sink(
        "command",
        "The program to run is chosen by {}",
        _SUBPROCESS,
        Origin.REQUEST,
        _program,
        _QUOTED,
    ),
    _Sink(
        "command",
        "A shell command is built from {}",
        r"os\.(system|popen)|subprocess\.get(status)?output|asyncio\.create_subprocess_shell"
        r"|.*\.exec_command",
        cleaners=_QUOTED,
    ),
    _Sink("code", "Code is evaluated from {}", r"(builtins\.)?(eval|exec)"),
    _Sink(
        "code", "A module is chosen by {}", r"__import__|importlib\.import_module", Origin.REQUEST
    ),
    _Sink(
        "sql",
        "SQL is built from {}",
        r".*\.(execute(many|script)?|exec_driver_sql|raw|RawSQL|read_sql(_query)?|fetch(row|val)?)"
        r"|sqlalchemy\.(\w+\.)*text",
        pick=_built_sql,
        cleaners=r".*\.(Identifier|Literal|quote_name)",
    ),
    _Sink(
        "deserialization",
        "Objects are unpickled from {}",
        r"(c?[pP]ickle|_pickle|dill|cloudpickle|marshal|joblib)\.(loads?|Unpickler)"
        r"|jsonpickle\.decode|pandas\.read_pickle|yaml\.unsafe_load(_all)?",
    ),
    _Sink(
        "deserialization",
        "Unsafe YAML is loaded from {}",
        r"yaml\.load(_all)?",
        Origin.FIXED,
        _unsafe_yaml,
    ),
    _Sink("deserialization", "Arrays are unpickled from {}", r"numpy\.load", pick=_pickled_array),
    _Sink(
        "template",
        "A template is built from {}",
        r"(.*\.)?render_template_string|(jinja2|mako\.template|django\.template)\.Template",
    ),
    _Sink("template", "A template is built from {}", r".*\.from_string", Origin.REQUEST),
    _Sink("xss", "Unescaped HTML is made from {}", r"(.*\.)?(Markup|mark_safe)", cleaners=_ESCAPES),
    _Sink(
        "xss",
        "Unescaped HTML is made from {}",
        r"(.*\.)?(make_response|(Http|HTML)?Response)",
        Origin.REQUEST,
        _html_text,
        _ESCAPES,
    ),
    _Sink(
        "path",
        "A file path is built from {}",
        r"(io\.|aiofiles\.)?open|os\.(remove|unlink|rename|listdir|rmdir)|shutil\.\w+"
        r"|(.*\.)?(send_file|FileResponse)",
        Origin.REQUEST,
        cleaners=_SAFE_PATH,
    ),
    _Sink(
        "path",
        "A file path is built from {}",
        r".*\.((read|write)_(text|bytes)|unlink)",
        Origin.REQUEST,
        _receiver,
        _SAFE_PATH,
    ),
    _Sink(
        "ssrf",
        "The server fetches a URL from {}",
        r"(requests|httpx2?)\.(get|post|put|patch|delete|head|request)"
        r"|urllib\.request\.(urlopen|urlretrieve)",
        Origin.REQUEST,
        _open_url,
    ),
    _Sink(
        "redirect",
        "A redirect goes to a URL from {}",
        r"(.*\.)?(redirect|HttpResponseRedirect|RedirectResponse)",
        Origin.REQUEST,
        _open_url,
        r"(.*\.)?(url_for|reverse)",
    ),
)
_ANY_SINK = re.compile("|".join(sink.callee for sink in _SINKS))


def injections(module: Module) -> Iterator[Hit]:
    for node, scope in module.nodes:
        if isinstance(node, ast.Call) and _ANY_SINK.fullmatch(name := module.name_of(node.func)):
            call = _Call(node, scope, module)
            for sink in _SINKS:
                if re.fullmatch(sink.callee, name) and (value := sink.pick(call)):
                    origin = module.origin(value, scope, sink.cleaners)
                    if origin >= sink.least:
                        yield _hit(node.lineno, sink.category, sink.title, origin)
        elif isinstance(node, ast.Return) and scope.route and node.value:
            page = _html_text(_Call(ast.Call(node.value, [node.value], []), scope, module))
            if page and module.origin(page, scope, _ESCAPES) is Origin.REQUEST:
                yield _hit(node.lineno, "xss", "Unescaped HTML is made from {}", Origin.REQUEST)


def _hit(line: int, category: str, title: str, origin: Origin) -> Hit:
    takes_over = category in ("command", "code", "sql", "deserialization", "template")
    if origin is Origin.REQUEST:
        severity = "critical" if takes_over else "medium" if category == "redirect" else "high"
        return line, category, title.format("request data"), severity, "high"
    return line, category, title.format("a variable"), "high" if takes_over else "medium", "medium"
