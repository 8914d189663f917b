"""``qitos demo``: an agent fixes a bug in a small temporary repo."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from qitos.sdk import Config, HostEnv, catalog, load_config

_FILES = {
    "stats.py": '''\
def median(values):
    """The middle value, or the mean of the middle two."""
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
''',
    "test_stats.py": """\
import unittest

from stats import median


class MedianTest(unittest.TestCase):
    def test_odd(self):
        self.assertEqual(median([3, 1, 2]), 2)

    def test_even(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
""",
}
_TEST_COMMAND = (
    f"{'python3' if shutil.which('python3') else shlex.quote(sys.executable)} -B -m unittest"
)
_FIX = """\
    if len(ordered) % 2 == 0:
        return (ordered[middle - 1] + ordered[middle]) / 2
    return ordered[middle]"""
_SCRIPT = [
    f"Thought: First see what fails.\nAction: run_command(command={_TEST_COMMAND!r})",
    "Thought: The even case fails. Read the function.\nAction: view(path='stats.py')",
    "Thought: An even count needs the mean of the middle two.\n"
    f"Action: str_replace(path='stats.py', old_str='    return ordered[middle]', new_str={_FIX!r})",
    f"Thought: Check the fix.\nAction: run_command(command={_TEST_COMMAND!r})",
    "Final Answer: median() now averages the middle two values of an even count.",
]


def _choose_model() -> dict[str, Any]:
    """A key alone may be there for another program, so it is no request to spend money."""
    config = load_config(None)  # which reads .env
    if not (os.environ.get("QITOS_MODEL") or os.environ.get("OPENAI_BASE_URL")):
        click.echo(
            "No model is chosen, so a SCRIPTED one plays back fixed replies. The tools, the edit "
            "and the tests are real.\nTo use yours, set QITOS_MODEL, and its key or "
            "OPENAI_BASE_URL.\n"
        )
        return {"use": "scripted", "replies": _SCRIPT}
    name = config.build_model().profile.name
    click.echo(
        f"Using the model {name}. Its commands run on this machine, in a temporary folder.\n"
    )
    return {"use": "auto"}


@click.command()
@click.option(
    "--logdir", type=click.Path(file_okay=False), default="runs", help="Where the trace goes."
)
def demo(logdir: str) -> None:
    """Watch an agent fix a bug in a small temporary repo. Exits with 0 if its tests then pass."""
    prompt = "You fix bugs. Read before you edit, change little, and run the tests afterwards."
    config = Config(
        {
            "agent": {"use": "react", "system_prompt": prompt},
            "model": _choose_model(),
            "toolsets": ["editor", "shell"],
            "max_steps": 15,
        }
    )
    workspace = Path(tempfile.mkdtemp(prefix="qitos-demo-"))
    for name, text in _FILES.items():
        (workspace / name).write_text(text)
    task = f"A test of stats.py fails. Fix stats.py. Run the tests with: {_TEST_COMMAND}"
    result = config.run(
        task, workspace=workspace, trace_logdir=logdir, trace_prefix="demo", render=True
    )

    # The agent's word is no proof, and neither is a test that it has changed.
    (workspace / "test_stats.py").write_text(_FILES["test_stats.py"])
    passed = HostEnv(str(workspace)).get_ops("process").run(_TEST_COMMAND).returncode == 0
    click.echo(f"\nChecked again in {workspace}: the tests {'pass' if passed else 'still FAIL'}.")
    _suggest(Path(logdir, result.run_id))
    sys.exit(0 if passed else 1)


def _suggest(run_dir: Path) -> None:
    scripts = Path(sys.argv[0]).parent if Path(sys.argv[0]).name == "qitos" else None
    if scripts and shutil.which("qitos") != sys.argv[0]:
        if (scripts / "activate").exists():
            click.echo(f"\nFirst: source {shlex.quote(str(scripts / 'activate'))}")
        else:  # as after uv tool install
            click.echo(f"\nFirst: export PATH={shlex.quote(str(scripts.absolute()))}:$PATH")
    run, logdir = shlex.quote(str(run_dir)), shlex.quote(str(run_dir.parent))
    ideas = {
        f"qita board --logdir {logdir}": "look through the run in a browser",
        f"qitos rerun {run}": "run it again offline, from its journal",
        f"qitos rerun {run} --set agent.system_prompt=Hurry.": "see a changed prompt caught",
        "qitos init": "write a config for an agent of your own",
        "qitos plugins list": "see every part that you can choose",
    }
    click.echo("\nTry next:")
    for command, purpose in ideas.items():
        if not command.startswith("qita") or "bench" in catalog()["command"]:
            click.echo(f"  {command}\n      {purpose}")
