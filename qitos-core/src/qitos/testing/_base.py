"""What every component must do, whatever its kind."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, ClassVar

import pytest

from qitos.plugins import create
from qitos.plugins._factory import find_component, is_spec, split_spec
from qitos.testing._contacts import refusing_connections, watching_programs
from qitos.testing._runs import side_model


class Conformance:
    """The base of every conformance suite: pytest tests of one component against its kind's rules.

    Subclass a suite under a name that starts with ``Test``, and set ``spec``.
    Each test runs in an empty folder, which is also the workspace.
    """

    kind: ClassVar[str]
    spec: Any
    """The component's name, ``module:attr``, class, or ``{use: name, ...options}``."""

    def make(self, **offered: Any) -> Any:
        """A new component. Override this if a spec cannot describe it."""
        offered = {"llm": side_model, "workspace_root": str(Path.cwd()), **offered}
        return create(self.kind, self.spec, **offered)

    @pytest.fixture(autouse=True)
    def _in_empty_folder(self, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
        monkeypatch.chdir(tmp_path)

    @pytest.fixture
    def live(self) -> None:
        """Marks a test that may call a server, which ``plugins check`` runs only on request."""

    def _works_offline(self) -> bool:
        """Whether the ``live`` tests are known to call no server."""
        return False

    def test_the_constructor_starts_and_writes_nothing(self) -> None:
        spec: Any = getattr(self, "spec", None)
        if is_spec(spec):
            find_component(
                self.kind, split_spec(self.kind, spec)[0]
            ).load()  # an import may start programs
        before = set(Path().rglob("*"))
        with refusing_connections() as addresses, watching_programs() as programs:
            self.make()
        commands = [program.args for program in programs]
        written = [str(path) for path in set(Path().rglob("*")) - before]
        for deed, things in (("called", addresses), ("started", commands), ("wrote", written)):
            assert not things, (
                f"The constructor {deed} {things[0]}. A rerun builds components and never uses "
                "them, so wait for the first use."
            )


def assert_is_data(value: Any, what: str) -> None:
    def refuse(part: Any) -> None:
        raise AssertionError(f"{what} must be JSON data, and holds a {type(part).__name__}.")

    json.dumps(value, default=refuse)
