"""Findings, kept in ``state.metadata["report"]``, and the reports written from them."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from qitos.kit.tool import _report_formats as formats
from qitos.kit.workspace.base import Result, WorkspaceToolSet, method_tool
from qitos.sdk import FileOps, ToolError, ToolPermission, ToolRegistry, clean_text

DEFAULT_TITLE = "Assessment report"

_ALIASES = {"md": "markdown", "informational": "info", "moderate": "medium"}
_WRITERS = {"markdown": formats.to_markdown, "json": formats.to_json, "sarif": formats.to_sarif}
_WRITE = ToolPermission(filesystem_write=True)


def _normalized(word: Any) -> Any:
    word = word.strip().lower() if isinstance(word, str) else word
    return _ALIASES.get(word, word) if isinstance(word, str) else word


Severity = Annotated[
    Literal["critical", "high", "medium", "low", "info"], BeforeValidator(_normalized)
]
Format = Annotated[Literal["markdown", "json", "sarif"], BeforeValidator(_normalized)]


class ReportToolSet(WorkspaceToolSet):
    """Record findings, and write them as Markdown, JSON or SARIF."""

    name = "report"
    _only_takes_notes = True

    @method_tool(idempotent=True)
    def finding_add(
        self,
        title: str,
        severity: Severity = "medium",
        description: str = "",
        evidence: str = "",
        remediation: str = "",
        file: str = "",
        line: Annotated[int, Field(ge=1)] | None = None,
        affected_component: str = "",
        cwe: str = "",
        cve: str = "",
        references: list[str] | None = None,
        *,
        runtime_context: Mapping[str, Any],
    ) -> Result:
        """Record one finding for the report.

        Args:
            evidence: The code or output that shows it. Do not include whole secrets.
            file: The path in the workspace where it is.
        """
        if not title.strip():
            raise ToolError("A finding needs a title.")
        texts = {"description": description, "evidence": evidence, "remediation": remediation}
        place = {"file": file, "line": line, "affected_component": affected_component}
        given = {**texts, **place, "cwe": cwe, "cve": cve, "references": references}
        fields = {"title": title, "severity": severity, **{k: v for k, v in given.items() if v}}
        findings = _report(runtime_context).setdefault("findings", [])
        finding = next((f for f in findings if f == {"id": f["id"], **fields}), None)
        if finding is None:
            findings.append(finding := {"id": f"F-{len(findings) + 1:03}", **fields})
        return {"status": "success", "id": finding["id"], "total_findings": len(findings)}

    @method_tool(idempotent=True)
    def summary_generate(
        self,
        title: str = DEFAULT_TITLE,
        target: str = "",
        scope: str = "",
        assessor: str = "",
        overview: str = "",
        *,
        runtime_context: Mapping[str, Any],
    ) -> Result:
        """Set the report's title and overview, and get a summary of the findings by severity."""
        given = {"target": target, "scope": scope, "assessor": assessor, "overview": overview}
        report = _report(runtime_context)
        report["summary"] = {"title": title, **{k: v for k, v in given.items() if v}}
        findings = _ranked(report)
        content = formats.summary_markdown(findings, report["summary"])
        return {"status": "success", **_totals(findings), "content": content}

    @method_tool(permissions=_WRITE, idempotent=True)
    def finding_export(
        self,
        format: Format = "json",
        output_file: str = "",
        *,
        runtime_context: Mapping[str, Any],
        file_ops: FileOps,
    ) -> Result:
        """Write the findings alone, worst first. Without output_file, get them as text."""
        return _write(_ranked(_report(runtime_context)), {}, format, output_file, file_ops)

    @method_tool(permissions=_WRITE, idempotent=True)
    def generate_report(
        self,
        format: Format = "markdown",
        output_file: str = "",
        *,
        runtime_context: Mapping[str, Any],
        file_ops: FileOps,
    ) -> Result:
        """Write the summary and all findings, worst first. Without output_file, get it as text."""
        report = _report(runtime_context)
        summary = report.get("summary", {"title": DEFAULT_TITLE})
        return _write(_ranked(report), summary, format, output_file, file_ops)


def report_tools(workspace_root: str = ".") -> ToolRegistry:
    """The tools of a ``ReportToolSet``."""
    return ToolRegistry().include(ReportToolSet(workspace_root))


def _report(context: Mapping[str, Any]) -> dict[str, Any]:
    report: dict[str, Any] = context["state"].metadata.setdefault("report", {})
    return report


def _ranked(report: Mapping[str, Any]) -> list[formats.Finding]:
    return sorted(report.get("findings", ()), key=lambda f: formats.SEVERITIES.index(f["severity"]))


def _totals(findings: list[formats.Finding]) -> dict[str, Any]:
    return {"total_findings": len(findings), "counts": formats.count_by_severity(findings)}


def _in_workspace(finding: formats.Finding, file_ops: FileOps) -> formats.Finding:
    """A viewer finds a file by its path in the repository."""
    if finding.get("file", "").startswith("/"):
        with suppress(ToolError):  # a file elsewhere keeps its whole path
            return {**finding, "file": file_ops.relative(finding["file"])}
    return finding


def _write(
    findings: list[formats.Finding],
    summary: Mapping[str, str],
    format: str,
    output_file: str,
    file_ops: FileOps,
) -> dict[str, Any]:
    if format == "sarif":
        findings = [_in_workspace(finding, file_ops) for finding in findings]
    text = clean_text(_WRITERS[format](findings, summary))
    result = {"status": "success", "format": format, **_totals(findings)}
    if not output_file:
        return {**result, "content": text}
    file_ops.write(output_file, text.encode())
    return {**result, "output_file": file_ops.relative(output_file)}
