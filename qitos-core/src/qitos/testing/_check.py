"""Runs one component's suites in this process, through pytest."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, chdir, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from qitos import testing
from qitos.core.errors import ConfigError, EnvError, describe_error
from qitos.core.model import FORBID_VARIABLE
from qitos.plugins import Component, options_of
from qitos.testing._base import Conformance
from qitos.testing._contacts import refusing_connections
from qitos.testing._envs import EnvConformance

FAILED = "FAILED"

_ASK_FOR_LIVE = "Add --live to allow that."


class _CannotCheck(Exception):
    """The component may be sound, but it lacks something here."""


@dataclass
class CheckReport:
    tests: int = 0
    passed: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    obstacles: list[str] = field(default_factory=list)

    @property
    def outcome(self) -> str:
        if self.failures:
            return FAILED
        if self.obstacles:
            return "partly checked" if self.passed else "not checked"
        return "passed"

    @property
    def notes(self) -> list[str]:
        failures = [f"{step}: {problem}" for step, problem in self.failures.items()]
        return [*failures, *dict.fromkeys(self.obstacles)]


def check_component(component: Component, options: dict[str, Any], live: bool) -> CheckReport:
    with _isolated(live) as attempts:
        try:
            _load(component)
            test_class = _test_class(component, options)
            may_use = live or test_class()._works_offline()
        except _CannotCheck as obstacle:
            return CheckReport(obstacles=[_needs_server(attempts) if attempts else str(obstacle)])
        except (Exception, SystemExit) as error:  # somebody else's code has run
            return CheckReport(failures={"loading": describe_error(error)})
        return _Session(test_class, attempts, live, may_use).run()


@contextmanager
def _isolated(live: bool) -> Iterator[list[str]]:
    """An empty folder, and none of the user's pytest settings. Gives the connections refused."""
    with ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(prefix="qitos_check_", ignore_cleanup_errors=True)
        stack.enter_context(chdir(stack.enter_context(folder)))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
            patch.delenv(name, raising=False)
        if not live:
            patch.setenv(FORBID_VARIABLE, "1")
        yield [] if live else stack.enter_context(refusing_connections())


def _needs_server(attempts: list[str]) -> str:
    return f"It connects to {attempts[0]}. {_ASK_FOR_LIVE}"


def _full_name(component: Component) -> str:
    return f"{component.distribution}/{component.name}"


def _load(component: Component) -> None:
    status, problem = component.status()
    if problem:
        raise (ConfigError if status == "broken" else _CannotCheck)(problem)
    options_of(component.kind, _full_name(component))  # imports it, and reads its signature


def suite_for(kind: str) -> type[Conformance]:
    name = "BasicEnv" if kind == "env" else kind.title().replace("_", "")
    suite: type[Conformance] = getattr(testing, f"{name}Conformance")
    return suite


def _test_class(component: Component, options: dict[str, Any]) -> type:
    bases: list[type] = [suite_for(component.kind)]
    attributes = {"spec": {"use": _full_name(component), **options}}
    built = _build(type("Suite", tuple(bases), attributes)(), component, bool(options))
    if component.kind == "env" and _starts_with_workspace_ops(built):
        bases.append(EnvConformance)
    return type("TestComponent", tuple(bases), attributes)


def _build(suite: Conformance, component: Component, has_options: bool) -> Any:
    try:
        return suite.make()
    except ConfigError as error:
        if has_options or not isinstance(error.__cause__, ValueError | None):
            raise
        flag = f"--set {component.kind}.{component.name}.OPTION=VALUE"
        reason = str(error).partition('": ')[2].partition(" See: ")[0]
        raise _CannotCheck(f"It needs options, given as {flag}: {reason}") from error


def _starts_with_workspace_ops(env: Any) -> bool:
    try:
        with closing(env):
            env.reset(workspace=os.getcwd())
            return bool(env.has_ops("file") and env.has_ops("process"))
    except (EnvError, PermissionError) as error:
        raise _CannotCheck(f"It cannot start here: {error}") from error


class _Session:
    """A pytest plugin that runs one class of tests and keeps the outcomes."""

    def __init__(self, test_class: type, attempts: list[str], live: bool, may_use: bool) -> None:
        self._may_use = may_use
        self._test_class, self._attempts, self._live = test_class, attempts, live
        self._report = CheckReport()

    def run(self) -> CheckReport:
        module = Path(f"test_{Path.cwd().name}.py")  # a new name, since modules are cached
        module.touch()
        Path("pytest.ini").touch()
        plugins = ("terminal", "cacheprovider", "faulthandler")
        arguments = [f"-pno:{plugin}" for plugin in plugins]
        arguments += ["--noconftest", "--assert=plain", "--import-mode=importlib", "--basetemp=tmp"]
        code = pytest.main([*arguments, str(module)], plugins=[self])
        if code == pytest.ExitCode.INTERRUPTED:
            raise KeyboardInterrupt
        if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            self._report.failures["pytest"] = f"It could not run the suite: {code!r}"
        return self._report

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module):
            collector.obj.TestComponent = self._test_class

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Function) -> None:
        self._report.tests += 1
        self._attempts.clear()
        if "live" in item.fixturenames and not self._may_use:
            pytest.skip(f"The other tests use it, which may call a server. {_ASK_FOR_LIVE}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        verdict, problem = self._report, _describe(call.excinfo)
        if self._attempts:  # even if the test passed, since the component may hide the refusal
            verdict.obstacles.append(_needs_server(self._attempts))
        elif report.skipped:
            verdict.obstacles.append(problem)
        elif report.failed and not self._live and f"{FORBID_VARIABLE} is set" in problem:
            verdict.obstacles.append(f"It calls a real model. {_ASK_FOR_LIVE}")
        elif report.failed:
            verdict.failures.setdefault(item.name, problem)
        elif call.when == "call":
            verdict.passed += 1
        return report


def _describe(failure: pytest.ExceptionInfo[BaseException] | None) -> str:
    if failure is None:
        return ""
    error, place = failure.value, failure.traceback[-1]
    if isinstance(error, AssertionError | pytest.skip.Exception):
        return str(error) or str(place.statement).strip()
    return f"{describe_error(error)} ({Path(place.path).name}, line {place.lineno + 1})"
