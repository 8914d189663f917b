"""What a scan reports, and how findings add up to hotspots."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from qitos.kit.tool.security.source import is_test_path

_SEVERITY = {"critical": 15.0, "high": 8.0, "medium": 4.0, "low": 1.5, "info": 0.5}
_CONFIDENCE = {"high": 1.0, "medium": 0.6, "low": 0.3}

Hit = tuple[int, str, str, str, str]  # line, category, title, severity, confidence


@dataclass(frozen=True)
class Finding:
    file: str
    line: int = 1
    category: str = "other"
    title: str = ""
    severity: str = "medium"
    confidence: str = "medium"
    evidence: str = ""

    @property
    def weight(self) -> float:
        """A word that a model made up counts as medium."""
        severity = _SEVERITY.get(self.severity.lower(), _SEVERITY["medium"])
        confidence = _CONFIDENCE.get(self.confidence.lower(), _CONFIDENCE["medium"])
        return severity * confidence * (0.3 if is_test_path(self.file) else 1)


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """Worst first, and one finding of a category for each line."""
    unique: dict[tuple[str, int, str], Finding] = {}
    for finding in sorted(findings, key=lambda f: (-f.weight, f.file, f.line)):
        unique.setdefault((finding.file, finding.line, finding.category), finding)
    return list(unique.values())


def hotspots(findings: Iterable[Finding], exposed: Collection[str]) -> list[dict[str, Any]]:
    """Files, worst first. Each further finding counts half, so many small ones stay small."""
    by_file = defaultdict(list)
    for finding in ranked(findings):
        by_file[finding.file].append(finding)
    spots: list[dict[str, Any]] = []
    for file, own in by_file.items():
        score = sum(finding.weight * 0.5**place for place, finding in enumerate(own))
        spots.append(
            {
                "file": file,
                "line": own[0].line,
                "score": round(score * (1.5 if file in exposed else 1), 1),
                "severity": own[0].severity,
                "has_entrypoint": file in exposed,
                "finding_count": len(own),
                "reasons": [f"line {f.line}: {f.title or f.category}" for f in own[:5]],
            }
        )
    return sorted(spots, key=lambda spot: (-spot["score"], spot["file"]))
