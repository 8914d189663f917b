"""The packages that manifests and lock files name, and what OSV knows about them."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from qitos.kit.tool.security.finding import Finding
from qitos.kit.tool.security.secrets import evidence
from qitos.kit.tool.security.source import Source
from qitos.sdk import Fetcher, ToolError

OSV_URL = "https://api.osv.dev"

_OSV_BATCH = 500
_EXACT = re.compile(r"=?v?(\d+\.\d+\.\d+[\w.+-]*)")

Entry = tuple[str, str, str | None]  # name, constraint, and the version if it allows only one


@dataclass(frozen=True)
class Dependency:
    name: str
    constraint: str
    version: str | None
    ecosystem: str
    file: str
    line: int


def is_manifest(path: str) -> bool:
    return _reader_for(path) is not None


def declared_in(source: Source) -> list[Dependency]:
    if (reader := _reader_for(source.path)) is None:
        return []
    ecosystem, read = reader
    try:
        entries = list(dict.fromkeys(read(source.text)))
    except (ValueError, TypeError, AttributeError, KeyError, RecursionError, SyntaxError) as error:
        source.problem = f"not a valid manifest ({evidence(str(error))})"
        return []
    lines: dict[str, int] = {}
    for number, text in source.code_lines:
        for word in re.findall(r"[\w@][\w@./-]*", text):
            lines.setdefault(word.rpartition("node_modules/")[2], number)
    return [
        Dependency(
            evidence(name) if "://" in name else name,
            evidence(constraint),
            version,
            ecosystem,
            source.path,
            lines.get(name.rpartition(":")[2], 1),
        )
        for name, constraint, version in entries
    ]


def _requirement(text: str) -> Entry:
    try:
        parsed = Requirement(text)
    except InvalidRequirement:
        return text, "", None  # a path, a URL or a typing error: listed as it stands
    exact = [s.version for s in parsed.specifier if s.operator in ("==", "===")]
    version = exact[0] if exact and "*" not in exact[0] else None
    return parsed.name, parsed.url or str(parsed.specifier), version


def _requirements_txt(text: str) -> Iterator[Entry]:
    for line in text.replace("\\\n", " ").splitlines():
        line = re.split(r"(?:^|\s)(?:#|--hash)", line)[0].strip().removeprefix("-e ")
        if line and not line.startswith("-"):
            yield _requirement(line)


def _table(table: dict[str, Any], exact: re.Pattern[str] = _EXACT) -> Iterator[Entry]:
    for name, value in table.items():
        constraint = str(value.get("version", "") if isinstance(value, dict) else value)
        match = exact.fullmatch(constraint)
        yield name, constraint, match[1] if match else None


def _pyproject(text: str) -> Iterator[Entry]:
    data = tomllib.loads(text)
    project, poetry = data.get("project", {}), data.get("tool", {}).get("poetry", {})
    groups = [*project.get("optional-dependencies", {}).values()]
    groups += data.get("dependency-groups", {}).values()
    for group in (project.get("dependencies", ()), *groups):
        yield from (_requirement(item) for item in group if isinstance(item, str))
    for section in (poetry, *poetry.get("group", {}).values()):
        yield from (e for e in _table(section.get("dependencies", {})) if e[0] != "python")


def _sections(
    parse: Callable[[str], Any], names: str, exact: re.Pattern[str] = _EXACT
) -> Callable[[str], Iterator[Entry]]:
    def read(text: str) -> Iterator[Entry]:
        data = parse(text)
        for name in names.split():
            yield from _table(data.get(name, {}), exact)

    return read


def _toml_lock(text: str) -> Iterator[Entry]:
    for package in tomllib.loads(text).get("package", ()):
        yield package["name"], package.get("version", ""), package.get("version")


def _npm_lock(text: str) -> Iterator[Entry]:
    data = json.loads(text)
    for path, package in (data.get("packages") or data.get("dependencies", {})).items():
        if path and (version := package.get("version")):
            yield path.rpartition("node_modules/")[2], version, version


def _listed(pattern: str) -> Callable[[str], Iterator[Entry]]:
    return lambda text: ((n, v, v) for n, v in re.findall(pattern, text, re.MULTILINE))


def _pom(text: str) -> Iterator[Entry]:
    from defusedxml.ElementTree import fromstring

    for item in fromstring(text).iterfind(".//{*}dependency"):
        group, name, version = (
            item.findtext(f"{{*}}{tag}", "").strip() for tag in ("groupId", "artifactId", "version")
        )
        yield f"{group}:{name}", version, version if version[:1].isdigit() else None


_PINNED = re.compile(r"==?\s*(\d[\w.+-]*)")
_NPM_SECTIONS = "dependencies devDependencies optionalDependencies"
_READERS: dict[str, tuple[str, Callable[[str], Iterable[Entry]]]] = {
    "*requirements*.txt": ("PyPI", _requirements_txt),
    "pyproject.toml": ("PyPI", _pyproject),
    "Pipfile": ("PyPI", _sections(tomllib.loads, "packages dev-packages", _PINNED)),
    "Pipfile.lock": ("PyPI", _sections(json.loads, "default develop", _PINNED)),
    "poetry.lock": ("PyPI", _toml_lock),
    "uv.lock": ("PyPI", _toml_lock),
    "package.json": ("npm", _sections(json.loads, _NPM_SECTIONS)),
    "package-lock.json": ("npm", _npm_lock),
    "yarn.lock": ("npm", _listed(r'^"?(@?[^@\s"]+)@.*:\n\s+version:? "?([^"\s]+)')),
    "go.mod": ("Go", _listed(r"^(?:require|\s)\s*([\w.-]+\.[\w./-]+) v(\S+)(?: //.*)?$")),
    "Cargo.toml": ("crates.io", _sections(tomllib.loads, "dependencies dev-dependencies", _PINNED)),
    "Cargo.lock": ("crates.io", _toml_lock),
    "Gemfile.lock": ("RubyGems", _listed(r"^    ([\w.-]+) \((\d[^)]*)\)$")),
    "composer.json": ("Packagist", _sections(json.loads, "require require-dev")),
    "pom.xml": ("Maven", _pom),
}


def _reader_for(path: str) -> tuple[str, Callable[[str], Iterable[Entry]]] | None:
    name = path.replace("requirements/", "requirements-").rpartition("/")[2]
    return next((reader for glob, reader in _READERS.items() if fnmatchcase(name, glob)), None)


def known_vulnerabilities(pinned: Sequence[Dependency], osv_url: str) -> Iterator[Finding]:
    """Ask OSV about all in batches, then for the details of those that it knows."""
    for start in range(0, len(pinned), _OSV_BATCH):
        batch = pinned[start : start + _OSV_BATCH]
        queries = [
            {"package": {"name": d.name, "ecosystem": d.ecosystem}, "version": d.version}
            for d in batch
        ]
        answers = _ask(f"{osv_url}/v1/querybatch", {"queries": queries}).get("results", ())
        if len(answers) != len(batch):
            raise ToolError("The vulnerability database did not answer for every package.")
        for dependency, query, answer in zip(batch, queries, answers, strict=True):
            if answer.get("vulns"):
                details = _ask(f"{osv_url}/v1/query", query).get("vulns") or answer["vulns"]
                yield _finding(dependency, details)


def _ask(url: str, body: dict[str, Any]) -> dict[str, Any]:
    response = Fetcher().fetch(url, "POST", json=body)
    if response.failure:
        raise ToolError(response.failure)
    try:
        return dict(json.loads(response.body))
    except (ValueError, TypeError):
        raise ToolError(f"{url} did not answer with a JSON object.") from None


def _finding(dependency: Dependency, advisories: list[dict[str, Any]]) -> Finding:
    words = {str(a.get("database_specific", {}).get("severity")).lower() for a in advisories}
    severity = next((w for w in ("critical", "high") if w in words), "medium")
    severity = "low" if words == {"low"} else severity
    listed = [f"{a.get('id')} {a.get('summary', '')}".strip() for a in advisories]
    title = f"{dependency.name} {dependency.version}: known vulnerabilities ({len(listed)})"
    place = (dependency.file, dependency.line)
    return Finding(*place, "dependency", title, severity, "high", "; ".join(listed[:10]))
