"""The scans of one file."""

from __future__ import annotations

import ast
import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

from qitos.kit.tool.security import rules
from qitos.kit.tool.security.finding import Finding
from qitos.kit.tool.security.python_flow import Function, Module, route_of
from qitos.kit.tool.security.python_settings import weak_settings
from qitos.kit.tool.security.python_sinks import injections
from qitos.kit.tool.security.secrets import evidence
from qitos.kit.tool.security.source import Source

_DECORATED = {
    "http": re.compile(r"(.*\.)?(api_view|require_(GET|POST|http_methods)|view_config)"),
    "cli": re.compile(r".*\.(command|group)"),
    "event": re.compile(r"(.*\.)?(task|shared_task|receiver)"),
}


def sinks(source: Source) -> Iterator[Finding]:
    if (tree := source.python_tree) is not None:
        try:
            hits = [*injections(Module(tree)), *weak_settings(source.text)]
        except RecursionError:
            source.problem = "nested too deeply to analyse, so only searched by pattern"
        else:
            for line, category, title, severity, confidence in hits:
                shown = evidence(source.lines[line - 1])
                yield Finding(source.path, line, category, title, severity, confidence, shown)
            return
    for finding in _by_pattern(source, rules.SINKS):
        is_direct = rules.REQUEST_DATA.search(source.lines[finding.line - 1])
        yield dataclasses.replace(finding, confidence="high") if is_direct else finding


def config(source: Source) -> Iterator[Finding]:
    for finding in _by_pattern(source, rules.CONFIG):
        later = source.lines[finding.line :]
        is_undone = finding.evidence.startswith("USER") and any(
            line.startswith(("USER ", "FROM ")) for line in later
        )
        if not is_undone:
            yield finding


def entrypoints(source: Source) -> Iterator[dict[str, Any]]:
    found = [(f.line, f.category, f.evidence) for f in _by_pattern(source, rules.ENTRYPOINTS)]
    if (tree := source.python_tree) is not None:
        try:
            found += _python_entrypoints(tree)
        except RecursionError:
            source.problem = "nested too deeply to analyse"
    for line, kind, name in sorted(found):
        yield {"file": source.path, "line": line, "kind": kind, "name": evidence(name)}


def _python_entrypoints(tree: ast.Module) -> Iterator[tuple[int, str, str]]:
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() if about := _handler(node):
                yield min([node.lineno, *(d.lineno for d in node.decorator_list)]), *about
            case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")])):
                yield node.lineno, "main", "__main__"
            case ast.Call(
                ast.Name("path" | "re_path") | ast.Attribute(_, "add_url_rule" | "add_api_route"),
                [ast.Constant(str(path)), view, *_],
            ):
                yield node.lineno, "http", f"{path} -> {ast.unparse(view)}"


def _handler(function: Function) -> tuple[str, str] | None:
    if route := route_of(function):
        return "http", f"{route} -> {function.name}"
    for decorator in function.decorator_list:
        name = ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)
        for kind, pattern in _DECORATED.items():
            if pattern.fullmatch(name):
                return kind, function.name
    if re.fullmatch("do_(GET|POST|PUT|PATCH|DELETE)", function.name):
        return "http", function.name
    is_lambda = [parameter.arg for parameter in function.args.args] == ["event", "context"]
    return ("event", function.name) if is_lambda else None


def _by_pattern(source: Source, table: Sequence[rules.Rule]) -> Iterator[Finding]:
    if source.language in ("", "prose"):
        return
    for rule in table:
        if rule.applies_to(source.language):
            search = re.compile(rule.pattern).search
            for number, code in source.code_lines:
                if search(code):
                    about = (rule.category, rule.title, rule.severity, "medium")
                    yield Finding(source.path, number, *about, evidence(source.lines[number - 1]))
