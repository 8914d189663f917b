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
_NPM_ALIAS = re.compile(r"npm:(@?[^@]+)@?(.*)")
_MAX_PAGES = 100
_URGENCY = {"critical": 0, "high": 1}  # a finding has room for only some advisories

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
        if isinstance(value, dict):
            name = value.get("package", name)  # Cargo's way to rename
        if alias := _NPM_ALIAS.fullmatch(constraint):
            name, constraint = alias[1], alias[2]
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
    if not data.get("packages"):
        yield from _nested_npm_lock(data)
    for path, package in (data.get("packages") or {}).items():
        _, is_installed, folder = path.rpartition("node_modules/")  # else it is the project's own
        if is_installed and (version := package.get("version")):
            yield package.get("name", folder), version, version


def _nested_npm_lock(holder: dict[str, Any]) -> Iterator[Entry]:
    """Version 1 of the format."""
    for name, package in holder.get("dependencies", {}).items():
        yield from _table({name: package})
        yield from _nested_npm_lock(package)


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
_YARN_ALIAS = r'@?[^@\s"]+@npm:(?=@?[^@\s",]+@)'
_YARN_ENTRY = rf'^"?(?:{_YARN_ALIAS})?(@?[^@\s"]+)@.*:\n\s+version:? "?([^"\s]+)'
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
    "yarn.lock": ("npm", _listed(_YARN_ENTRY)),
    "go.mod": ("Go", _listed(r"^(?:require|\s)\s*([\w.-]+\.[\w./-]+) v(\S+)(?: //.*)?$")),
    "Cargo.toml": ("crates.io", _sections(tomllib.loads, "dependencies dev-dependencies", _PINNED)),
    "Cargo.lock": ("crates.io", _toml_lock),
    "Gemfile.lock": ("RubyGems", _listed(r"^    ([\w.-]+) \((\d[^)-]*)(?:-[^)]+)?\)$")),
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
            if not (answer.get("vulns") or answer.get("next_page_token")):
                continue
            if advisories := _advisories(osv_url, query) or answer.get("vulns"):
                yield _finding(dependency, advisories)


def _advisories(osv_url: str, query: dict[str, Any]) -> list[dict[str, Any]]:
    """From every page. One may hold nothing but the token of the next."""
    found: list[dict[str, Any]] = []
    for _ in range(_MAX_PAGES):
        page = _ask(f"{osv_url}/v1/query", query)
        found += page.get("vulns", ())
        if not (token := page.get("next_page_token")):
            return found
        query = query | {"page_token": token}
    name = query["package"]["name"]
    raise ToolError(f"The advisories on {name} have not ended after {_MAX_PAGES} pages.")


def _ask(url: str, body: dict[str, Any]) -> dict[str, Any]:
    response = Fetcher().fetch(url, "POST", json=body)
    if response.failure:
        raise ToolError(response.failure)
    try:
        return dict(json.loads(response.body))
    except (ValueError, TypeError):
        raise ToolError(f"{url} did not answer with a JSON object.") from None


def _rating(advisory: dict[str, Any]) -> str:
    return str(advisory.get("database_specific", {}).get("severity")).lower()


def _finding(dependency: Dependency, advisories: list[dict[str, Any]]) -> Finding:
    advisories = sorted(advisories, key=lambda a: _URGENCY.get(_rating(a), len(_URGENCY)))
    words = set(map(_rating, advisories))
    severity = next((w for w in ("critical", "high") if w in words), "medium")
    severity = "low" if words == {"low"} else severity
    listed = [f"{a.get('id')} {a.get('summary', '')}".strip() for a in advisories]
    title = f"{dependency.name} {dependency.version}: known vulnerabilities ({len(listed)})"
    place = (dependency.file, dependency.line)
    return Finding(*place, "dependency", title, severity, "high", "; ".join(listed[:10]))
