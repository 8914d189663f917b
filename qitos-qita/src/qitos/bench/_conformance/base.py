"""What the suites of benchmarks, scorers and executors share."""

from __future__ import annotations

import os
from typing import Any

from qitos.sdk import create
from qitos.testing import Conformance

QUESTION = "What is 1 + 2?"


class BenchConformance(Conformance):
    def make(self, **offered: Any) -> Any:
        """A new component. Override this if a spec cannot describe it."""
        return create(self.kind, self.spec, **{"base_dir": os.getcwd(), **offered})

    def _make_a(self, contract: type) -> Any:
        built = self.make()
        assert isinstance(built, contract), f"It must be a qitos.bench.{contract.__name__}."
        return built
