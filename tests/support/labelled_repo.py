"""Builds tests/audit/labelled_repo.txt on disk, and scores the audit against its labels."""

import random
import re
import string
from dataclasses import dataclass, field
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "audit" / "labelled_repo.txt"
SCANS = ("audit_sink_scan", "audit_secret_scan", "audit_config_scan")


def made_up_secrets():
    """Put together here, so that nothing that looks like a credential is committed."""
    chance = random.Random(7)

    def run(length, letters=string.ascii_letters + string.digits):
        return "".join(chance.choices(letters, k=length))

    return {
        "AWS": "AK" + "IA" + run(16, string.ascii_uppercase + "234567"),
        "GITHUB": "gh" + "p_" + run(36),
        "SLACK": "xo" + "xb-" + run(12, string.digits) + "-" + run(24),
        "RANDOM": run(40),
        "PASSWORD": run(10) + "7!",
        "WORD": "sun" + "flower",
        "PEM_BODY": run(64),
    }


@dataclass
class Labels:
    flaws: set = field(default_factory=set)  # of (file, line, category)
    look_alikes: int = 0


def build(root):
    values = made_up_secrets() | {"PEM_HEADER": "-----BEGIN RSA PRIVATE " + "KEY-----"}
    text = re.sub(r"@([A-Z_]+)@", lambda match: values[match[1]], SOURCE.read_text())
    labels = Labels()
    for section in text.split("\n=== ")[1:]:
        name, *lines = section.split("\n")
        parts = [line.partition("  <<") for line in lines]
        for number, (_, _, label) in enumerate(parts, 1):
            labels.look_alikes += label == "safe"
            if label not in ("", "safe"):
                labels.flaws.add((name, number, label))
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(code for code, _, _ in parts) + "\n")
    return labels


def reported(results):
    return {(f["file"], f["line"], f["category"]) for r in results for f in r["findings"]}
