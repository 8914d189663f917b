"""Precision and recall of the security audit on a small model-labelled repository.

The repository is tests/audit/labelled_repo.txt. A finding is right only if its file, line and
category all match a label. The same model wrote the rules and the repository, so the figures are
an upper bound on what to expect elsewhere. Bandit, with all its tests, is scored on the Python
files beside it, more leniently: by file and line alone. The comparison still favours the audit,
since some labels are of kinds that Bandit does not look for.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from qitos.kit.toolset import security_audit_tools

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support import labelled_repo


def bandit_lines(root: str, *options: str) -> set[tuple[str, int]]:
    command = [sys.executable, "-m", "bandit", "-q", "-r", "-f", "json", *options, "."]
    output = subprocess.run(command, cwd=root, capture_output=True, check=False).stdout
    return {(r["filename"][2:], r["line_number"]) for r in json.loads(output)["results"]}


def row(name: str, found: set, flaws: set) -> str:
    right = len(found & flaws)
    precision = f"{right / len(found):.0%} ({right}/{len(found)})"
    return f"| {name} | {precision} | {right / len(flaws):.0%} ({right}/{len(flaws)}) |"


def python_lines(findings: set) -> set[tuple[str, int]]:
    return {(file, line) for file, line, _ in findings if file.endswith(".py")}


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        labels = labelled_repo.build(root)
        found = labelled_repo.reported(map(security_audit_tools(root).call, labelled_repo.SCANS))
        in_python = python_lines(labels.flaws)
        print("| Scanner | Precision | Recall |\n|---|---|---|")
        print(row("Audit, all files", found, labels.flaws))
        print(row("Audit, Python files", python_lines(found), in_python))
        print(row("Bandit alone, Python files", bandit_lines(root), in_python))
        print(row("Bandit alone, medium and high", bandit_lines(root, "-ll"), in_python))
    print(f"\n{len(labels.flaws)} flaws and {labels.look_alikes} safe look-alikes.")
    print("Missed:", sorted(labels.flaws - found))
    print("Wrongly reported:", sorted(found - labels.flaws))


if __name__ == "__main__":
    main()
