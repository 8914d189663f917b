"""The audit's tools."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from qitos.kit.tool.security import dependencies, rules, scans, secrets
from qitos.kit.tool.security.finding import Finding, hotspots, ranked
from qitos.kit.tool.security.source import Repository, Source
from qitos.kit.workspace.base import READS, Result, WorkspaceToolSet, method_tool
from qitos.sdk import ConfigError, FileOps, ToolError, ToolOptions, ToolPermission, ToolRegistry

SINK_CATEGORIES = sorted({"template", *(rule.category for rule in rules.SINKS)})

_OTHER_NAMES = {"shell": "command", "eval": "code", "sqli": "sql", "ssti": "template"}
_ASKING: ToolOptions = {
    **READS,
    "permissions": ToolPermission(filesystem_read=True, network=True),
}


class SecurityAuditToolSet(WorkspaceToolSet):
    """Find entry points, dangerous calls, secrets, risky settings and dependencies.

    Args:
        include_external: Add `audit_dependency_audit`, which sends package versions to OSV.
        max_matches: The most entries in one result. The worst come first.
        osv_url: Where the OSV API is.
    """

    name = "security-audit"

    def __init__(
        self,
        workspace_root: str = ".",
        include_external: bool = False,
        max_matches: int = 80,
        osv_url: str = dependencies.OSV_URL,
    ) -> None:
        if max_matches < 1:
            raise ConfigError(f"max_matches must be at least 1, not {max_matches}.")
        super().__init__(workspace_root)
        self.include_external = include_external
        self.max_matches = max_matches
        self.osv_url = osv_url.rstrip("/")

    def tools(self) -> list[Any]:
        offered = super().tools()
        return [t for t in offered if self.include_external or not t.spec.permissions.network]

    @method_tool(**READS)
    def audit_inventory(self, *, file_ops: FileOps) -> Result:
        """Start here: the repository's languages, folders, manifests and settings files."""
        files = [Source(entry.path, "") for entry in Repository(file_ops).files()]
        languages = Counter(file.language or "other" for file in files)
        folders = Counter(f.path.partition("/")[0] if "/" in f.path else "." for f in files)
        manifests = [file.path for file in files if dependencies.is_manifest(file.path)]
        kinds = ("env", "yaml", "ini", "dockerfile", "terraform")
        settings = [f.path for f in files if f.language in kinds and f.path not in manifests]
        return {
            "status": "success",
            "file_count": len(files),
            "languages": dict(languages.most_common()),
            "folders": dict(folders.most_common(self.max_matches)),
            "manifests": manifests[: self.max_matches],
            "config_files": settings[: self.max_matches],
            "truncated": max(map(len, (folders, manifests, settings))) > self.max_matches,
        }

    @method_tool(**READS)
    def audit_entrypoints(self, *, file_ops: FileOps) -> Result:
        """List where outside input comes in: HTTP routes, commands and event handlers."""
        repository = Repository(file_ops)
        found = [entry for source in repository for entry in scans.entrypoints(source)]
        found.sort(key=lambda entry: entry["kind"] != "http")
        return self._result("entrypoints", found, repository)

    @method_tool(**READS)
    def audit_sink_scan(self, category: str = "all", *, file_ops: FileOps) -> Result:
        """Find dangerous calls that outside input may reach. Read the code before you report one.

        Args:
            category: all, code, command, crypto, deserialization, memory, path, redirect, sql,
                ssrf, template, tls or xss.
        """
        wanted = _categories(category)
        return self._scan(file_ops, lambda s: (f for f in scans.sinks(s) if f.category in wanted))

    @method_tool(**READS)
    def audit_secret_scan(self, *, file_ops: FileOps) -> Result:
        """Find keys, tokens and passwords in the files. Their values are masked."""
        return self._scan(file_ops, secrets.scan)

    @method_tool(**READS)
    def audit_config_scan(self, *, file_ops: FileOps) -> Result:
        """Find risky settings: debug modes, open CORS, unverified TLS, containers and CI."""
        return self._scan(file_ops, scans.config)

    @method_tool(**READS)
    def audit_dependency_inventory(self, *, file_ops: FileOps) -> Result:
        """List the declared packages. `version` is null where it is not pinned."""
        found, repository = _dependencies(file_ops)
        unpinned = sum(dependency.version is None for dependency in found)
        return {**self._result("dependencies", found, repository), "unpinned": unpinned}

    @method_tool(**_ASKING)
    def audit_dependency_audit(self, *, file_ops: FileOps) -> Result:
        """Look the pinned packages up in the OSV database of known vulnerabilities."""
        found, repository = _dependencies(file_ops)
        pinned = {(d.ecosystem, d.name, d.version): d for d in reversed(found) if d.version}
        known = dependencies.known_vulnerabilities([*pinned.values()][::-1], self.osv_url)
        worst_first = sorted(known, key=lambda finding: -finding.weight)
        counts = {"checked": len(pinned), "unchecked": sum(d.version is None for d in found)}
        return {**self._result("findings", worst_first, repository), **counts}

    @method_tool(**READS)
    def audit_hotspots(self, findings: list[Finding] | None = None, *, file_ops: FileOps) -> Result:
        """Rank the files to review first, each with the line of its worst finding.

        Args:
            findings: Leave this out to rank what the sink, secret and config scans find.
        """
        repository, found, exposed = Repository(file_ops), list(findings or ()), set()
        named = {finding.file for finding in found}
        for source in repository.sources(lambda path: findings is None or path in named):
            if findings is None:
                found += [*scans.sinks(source), *secrets.scan(source), *scans.config(source)]
            if any(entry["kind"] in ("http", "event") for entry in scans.entrypoints(source)):
                exposed.add(source.path)
        return self._result("hotspots", hotspots(found, exposed), repository)

    def _scan(
        self, file_ops: FileOps, scan: Callable[[Source], Iterable[Finding]]
    ) -> dict[str, Any]:
        repository = Repository(file_ops)
        found = ranked(finding for source in repository for finding in scan(source))
        return self._result("findings", found, repository)

    def _result(self, key: str, found: Sequence[Any], repository: Repository) -> dict[str, Any]:
        shown = [
            x if isinstance(x, dict) else dataclasses.asdict(x) for x in found[: self.max_matches]
        ]
        result = {key: shown, "total": len(found), "truncated": len(found) > len(shown)}
        if gaps := repository.gaps:
            result |= {"not_fully_read": gaps[:20], "not_fully_read_total": len(gaps)}
        return {"status": "success", **result}


def security_audit_tools(workspace_root: str = ".", **options: Any) -> ToolRegistry:
    """The tools of ``SecurityAuditToolSet(workspace_root, **options)``."""
    return ToolRegistry().include(SecurityAuditToolSet(workspace_root, **options))


def _categories(text: str) -> list[str]:
    """Models say ``sql_injection`` or ``Command execution`` as readily as our own words."""
    words = [
        _OTHER_NAMES.get(w, w) for w in text.lower().replace("_", " ").replace("-", " ").split()
    ]
    if words in ([], ["all"]):
        return SINK_CATEGORIES
    if named := [category for category in SINK_CATEGORIES if category in words]:
        return named
    raise ToolError(f'There is no category "{text[:40]}". Use: all, {", ".join(SINK_CATEGORIES)}.')


def _dependencies(file_ops: FileOps) -> tuple[list[dependencies.Dependency], Repository]:
    """Those that people declared come before those that a lock file adds."""
    repository = Repository(file_ops)
    found = [
        (source.is_lock_file, dependency)
        for source in repository.sources(dependencies.is_manifest)
        for dependency in dependencies.declared_in(source)
    ]
    return [dependency for _, dependency in sorted(found, key=lambda pair: pair[0])], repository
