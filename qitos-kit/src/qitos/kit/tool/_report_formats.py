"""Findings as Markdown, JSON and SARIF. What a finding says never becomes markup."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any
from urllib.parse import quote

Finding = Mapping[str, Any]

FORMAT_VERSION = 1
SEVERITIES = ("critical", "high", "medium", "low", "info")

_SARIF_LEVELS = dict(zip(SEVERITIES, ("error", "error", "warning", "note", "note"), strict=True))
_SARIF_SCORES = dict(zip(SEVERITIES, ("9.5", "8.0", "5.5", "2.0", "0.0"), strict=True))
_RULE_ID_CHARS = 100
_INLINE_MARKUP = re.compile(r"[\\`*\[\]<>&|~#$]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[-+=:])")


def count_by_severity(findings: Sequence[Finding]) -> dict[str, int]:
    return {level: sum(f["severity"] == level for f in findings) for level in SEVERITIES}


def to_json(findings: Sequence[Finding], summary: Mapping[str, str]) -> str:
    counts = count_by_severity(findings)
    return _dumps({"version": FORMAT_VERSION, **summary, "counts": counts, "findings": findings})


def to_markdown(findings: Sequence[Finding], summary: Mapping[str, str]) -> str:
    blocks = [summary_markdown(findings, summary)] if summary else ["# Findings"]
    blocks += map(_finding_markdown, findings)
    return "\n\n".join(blocks if findings else [*blocks, "No findings were recorded."]) + "\n"


def summary_markdown(findings: Sequence[Finding], summary: Mapping[str, str]) -> str:
    labelled = [(key.capitalize(), summary.get(key)) for key in ("target", "scope", "assessor")]
    counts = [f"| {level} | {count} |" for level, count in count_by_severity(findings).items()]
    index = [f"- {f['id']} ({f['severity']}): {_inline(f['title'])}" for f in findings]
    blocks = [
        f"# {_inline(summary['title'])}",
        *(f"**{label}:** {_inline(value)}" for label, value in labelled if value),
        _prose(summary.get("overview", "")),
        "\n".join(["| Severity | Findings |", "|---|---|", *counts]),
        "\n".join(index),
    ]
    return "\n\n".join(filter(None, blocks))


def _finding_markdown(finding: Finding) -> str:
    place = ":".join(str(finding[key]) for key in ("file", "line") if key in finding)
    facts = [
        ("Severity", finding["severity"]),
        ("Location", place),
        ("Component", finding.get("affected_component")),
        ("CWE", finding.get("cwe")),
        ("CVE", finding.get("cve")),
        *(("Reference", reference) for reference in finding.get("references", ())),
    ]
    blocks = [
        f"## {finding['id']}: {_inline(finding['title'])}",
        "\n".join(f"- **{label}:** {_inline(value)}" for label, value in facts if value),
        _prose(finding.get("description", "")),
    ]
    if evidence := finding.get("evidence"):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", evidence))])
        blocks += ["**Evidence**", f"{fence}text\n{evidence}\n{fence}"]
    if remediation := finding.get("remediation"):
        blocks += ["**Remediation**", _prose(remediation)]
    return "\n\n".join(filter(None, blocks))


def _inline(text: str) -> str:
    return _INLINE_MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _prose(text: str) -> str:
    lines = (_BLOCK_START.sub(r"\1\\\2", _inline(line)) for line in text.splitlines())
    return "\n".join(lines).strip()


def to_sarif(findings: Sequence[Finding], summary: Mapping[str, str]) -> str:
    rules = {_rule_id(finding): _sarif_rule(finding) for finding in reversed(findings)}
    driver = {"name": "QitOS", "rules": [rules[name] for name in sorted(rules)]}
    run = {"tool": {"driver": driver}, "results": list(map(_sarif_result, findings))}
    return _dumps(
        {
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{**run, "properties": dict(summary)} if summary else run],
        }
    )


def _rule_id(finding: Finding) -> str:
    """From the title, so that it is the same in the next report and viewers can track it."""
    words = "-".join(re.findall(r"\w[\w+#]*", finding["title"].lower()))
    if len(words) > _RULE_ID_CHARS:
        return f"{words[:_RULE_ID_CHARS]}-{hashlib.sha256(words.encode()).hexdigest()[:8]}"
    return words or str(finding["id"])


def _sarif_message(text: str) -> dict[str, str]:
    """Even a plain message reads ``[text](target)`` as a link, and ``{0}`` as a placeholder."""
    text = re.sub(r"[\\\[\]]", r"\\\g<0>", text) if "](" in text else text
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", text)}


def _sarif_uri(file: str) -> str:
    """A relative reference must not start with a slash."""
    for path in (PureWindowsPath(file), PurePosixPath(file)):
        if path.is_absolute():
            return path.as_uri()
    return quote(file.replace("\\", "/").lstrip("/"), errors="replace")


def _sarif_rule(finding: Finding) -> dict[str, Any]:
    tags = list(dict.fromkeys(["security", finding.get("cwe", "security")]))
    return {
        "id": _rule_id(finding),
        "shortDescription": _sarif_message(finding["title"]),
        "properties": {"security-severity": _SARIF_SCORES[finding["severity"]], "tags": tags},
    }


def _sarif_result(finding: Finding) -> dict[str, Any]:
    text = "\n\n".join(filter(None, (finding["title"], finding.get("description"))))
    result: dict[str, Any] = {
        "ruleId": _rule_id(finding),
        "level": _SARIF_LEVELS[finding["severity"]],
        "message": _sarif_message(text),
        "properties": dict(finding),
    }
    if "file" in finding:
        region = {"region": {"startLine": finding["line"]}} if "line" in finding else {}
        uri = _sarif_uri(finding["file"])
        result["locations"] = [{"physicalLocation": {"artifactLocation": {"uri": uri}, **region}}]
    return result


def _dumps(data: Any) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"
