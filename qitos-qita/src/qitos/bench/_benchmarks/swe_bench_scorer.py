"""The ``swe-bench`` scorer: the agent's patch, tested in a new container and graded by swebench."""

from __future__ import annotations

import base64
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from qitos.bench._contracts import Sample, Score, Scorer, Script, Submission
from qitos.sdk import (
    CommandResult,
    Env,
    EnvError,
    create,
    redact,
    shorten,
    split_spec,
    write_atomically,
)

REPOSITORY = "/testbed"
PATCH, _LOG = "patch.diff", "test_output.txt"

_MAX_CHARS, _MAX_EXPLANATION = 100_000_000, 2000
_GIT_SECONDS = 600
# The files as they are, in an index of our own. An image may come with uncommitted changes, and
# an agent may commit, so HEAD is neither end of the patch.
_SNAPSHOT = """
set -e
index=$(git rev-parse --git-path index)
cp -p "$index" "$index.qitos"
export GIT_INDEX_FILE="$index.qitos"
git add --all
tree=$(git write-tree)
rm "$GIT_INDEX_FILE"
"""
_DIFF = f"""{_SNAPSHOT}
git diff-tree -p --binary refs/qitos/start "$tree" >"$index.diff"
base64 <"$index.diff"
"""
_AS_BINARY = """
attributes=$(git rev-parse --git-path info/attributes)
mkdir -p "${attributes%/*}" && echo '* -diff' >>"$attributes"
"""
MARK_START = Script(f'{_SNAPSHOT}git update-ref refs/qitos/start "$tree"')


class SWEBenchScorer(Scorer):
    """The instance is resolved, as swebench reads the log of its tests.

    Args:
        timeout: Seconds for the tests. An instance that takes longer is not resolved.
        network: Whether the tests have the network, if that is not as it is for the agent.
    """

    needs_live_env = True
    expects_answer = False

    def __init__(self, timeout: float = 1800, network: bool | None = None) -> None:
        self.timeout, self.network = timeout, network

    def check(self, sample: Sample) -> None:
        from swebench.harness.constants import EvalType
        from swebench.harness.log_parsers import PARSER_REGISTRY

        if not (isinstance(sample.expected, dict) and "eval_script" in sample.expected):
            raise ValueError("the swe-bench scorer is for the tasks of the swe-bench benchmark")
        EvalType(sample.expected["eval_type"])
        if (parser := sample.expected["log_parser"]) not in PARSER_REGISTRY:
            raise ValueError(f'swebench has no log_parser "{parser}". Try a later swebench')

    def score(self, submission: Submission) -> Score:
        from swebench.harness.utils import make_test_spec

        assert submission.live_env is not None
        patch, spec = _patch_of(submission.live_env), make_test_spec(submission.sample.expected)
        if submission.run_dir:
            write_atomically(Path(submission.run_dir, PATCH), patch.encode())
        if not patch:
            return Score(False, "The patch is empty.")
        tested = self._test(patch, spec.eval_script, submission.env)
        if submission.run_dir:
            write_atomically(Path(submission.run_dir, _LOG), redact(tested.stdout).encode())
        if tested.timed_out:
            return Score(False, f"The tests took over {self.timeout:g} seconds.")
        if tested.truncated:
            raise EnvError(f"The tests printed over {_MAX_CHARS:,} characters.")
        return _graded(spec, patch, tested.stdout)

    def _test(self, patch: str, script: str, env_spec: Any) -> CommandResult:
        """As in the official harness, nothing of the agent's counts but its patch."""
        name, options = split_spec("env", env_spec)
        while "inside" in options:
            name, options = split_spec("env", options["inside"])
        variables = {k: v for k, v in options.get("variables", {}).items() if k != "BASH_ENV"}
        container = {"use": name, **options, "variables": variables}
        container |= {} if self.network is None else {"network": self.network}
        apply = Script(f"git apply /tmp/{PATCH}", {PATCH: patch, "eval.sh": script}, "/tmp")
        with (
            tempfile.TemporaryDirectory(prefix="qitos-swe-") as empty,
            closing(create("env", container, workspace_root=empty)) as env,
        ):
            env.reset()
            if failure := apply.failure(apply.run(env)):
                raise EnvError(f"Applying the agent's patch {failure}")
            command = ["sh", "-c", "exec /bin/bash /tmp/eval.sh 2>&1"]
            done: CommandResult = env.get_ops("process").run(
                command, timeout=self.timeout, max_output=_MAX_CHARS
            )
        return done


def _patch_of(env: Env) -> str:
    """A prediction is text, so changes that are not UTF-8 need git's form for binary files."""
    try:
        return _diff(env, _DIFF).decode()
    except UnicodeDecodeError:
        return _diff(env, _AS_BINARY + _DIFF).decode()


def _diff(env: Env, script: str) -> bytes:
    commands = env.get_ops("process")
    done = commands.run(["sh", "-c", script], timeout=_GIT_SECONDS, max_output=_MAX_CHARS)
    if done.returncode != 0 or done.truncated:
        reason = "It is too large." if done.truncated else done.stderr
        raise EnvError(f"git could not make a patch of the agent's changes. {reason}".strip())
    return base64.b64decode(done.stdout)


def _graded(spec: Any, patch: str, output: str) -> Score:
    from swebench.harness.constants import START_TEST_OUTPUT
    from swebench.harness.grading import get_eval_report

    prediction = {"instance_id": spec.instance_id, "model_patch": patch}
    with tempfile.NamedTemporaryFile("w", errors="replace") as log:  # in swebench's encoding
        log.write(output)
        log.flush()
        report = get_eval_report(spec, prediction, log.name, True)[spec.instance_id]
    ending = shorten(output, _MAX_EXPLANATION)
    if report["infra_failure"] or START_TEST_OUTPUT not in output:
        reason = report.get("infra_failure_reason", "the eval script ended before them")
        raise EnvError(f"The tests could not run: {reason}.\n{ending}")
    if "tests_status" not in report:
        return Score(False, f"The tests gave no results.\n{ending}")
    notes = []
    for name in ("FAIL_TO_PASS", "PASS_TO_PASS"):
        passed, failed = (report["tests_status"][name][key] for key in ("success", "failure"))
        notes.append(f"{name}: {len(passed)} of {len(passed) + len(failed)} pass.")
        notes += [f"Failed: {', '.join(failed)}."] if failed else []
    return Score(report["resolved"], " ".join(notes))
