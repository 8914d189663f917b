"""Weak settings in Python, such as old ciphers, as Bandit finds them."""

from __future__ import annotations

import functools
import io
from collections.abc import Iterator
from typing import Any

from qitos.kit.tool.security.finding import Hit

_BANDIT_TESTS = {
    "crypto": ("Weak cryptography", "B303 B304 B305 B324 B505"),
    "tls": ("The peer is not verified, or TLS is weak", "B323 B501 B502 B503 B507"),
    "xss": ("Templates are not escaped", "B701"),
    "path": ("Unsafe temporary file, archive extraction or file mode", "B103 B202 B306"),
    "deserialization": ("A model file is loaded with pickle", "B614"),
}


def weak_settings(text: str) -> Iterator[Hit]:
    """Bandit's findings. ``# nosec`` is not honoured: the code under review does not get a say."""
    from bandit.core.meta_ast import BanditMetaAst
    from bandit.core.metrics import Metrics
    from bandit.core.node_visitor import BanditNodeVisitor

    visitor = BanditNodeVisitor(
        "./audited.py", io.BytesIO(), BanditMetaAst(), _bandit_tests(), False, {}, Metrics()
    )
    visitor.process(text)
    for issue in visitor.tester.results:
        for category, (title, tests) in _BANDIT_TESTS.items():
            if issue.test_id in tests.split() and issue.severity != "LOW":
                label = f"{title} (Bandit {issue.test_id})"
                yield issue.lineno, category, label, "medium", issue.confidence.lower()


@functools.cache
def _bandit_tests() -> Any:
    from bandit.core.config import BanditConfig
    from bandit.core.test_set import BanditTestSet

    wanted = [test for _, tests in _BANDIT_TESTS.values() for test in tests.split()]
    return BanditTestSet(BanditConfig(), {"include": wanted})
