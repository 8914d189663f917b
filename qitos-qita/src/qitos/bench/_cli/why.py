"""``qitos why``. It imports what it needs when it runs, so that its help starts at once."""

from __future__ import annotations

import json
import logging
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qitos.bench._analysis.archive import archive_around
from qitos.bench._analysis.results import read_record
from qitos.bench._analysis.tables import count
from qitos.bench._cli.options import json_option, print_json
from qitos.sdk import parse_override, parse_spec, printable, write_atomically

if TYPE_CHECKING:
    from qitos.bench._why.allowance import Allowance
    from qitos.bench._why.diagnosis import Diagnosis
    from qitos.bench._why.outcomes import ScoredFork
    from qitos.bench._why.search import Search


def _folder(context: click.Context, argument: click.Parameter, path: str) -> Any:
    if archive := archive_around(Path(path)):
        command = shlex.join(["qitos", "bench", "unpack", str(archive)])
        raise click.BadParameter(f"Forks cannot be made inside an archive. First run: {command}")
    return click.Path(exists=True, file_okay=False).convert(path, argument, context)


@click.command()
@click.argument("path", metavar="RUN|DIR", type=click.Path(), callback=_folder)
@click.option("--scorer", metavar="SPEC", help="Judges the forks. A trial has its experiment's.")
@click.option("--expected", metavar="ANSWER", help="The right answer, for the scorer.")
@click.option(
    "--max-rollouts", type=click.IntRange(min=1), default=100, help="The most forks of one run."
)
@click.option(
    "--max-cost", type=click.FloatRange(min=0, min_open=True), help="The most to spend in all."
)
@click.option("--pairs", type=click.Path(dir_okay=False), help="Write preference pairs as JSONL.")
@click.option("--arm", "arms", multiple=True, help="For DIR: only this arm's failures.")
@click.option("--limit", type=click.IntRange(min=1), help="For DIR: only the first so many.")
@click.option(
    "--concurrency", type=click.IntRange(1, 1024), default=4, help="For DIR: runs at a time."
)
@click.option("--rebuild", is_flag=True, help="Repeat the run's commands despite a network.")
@click.option("--experiment", metavar="FILE", help="The experiment file, if it has moved.")
@click.option("--config", type=click.Path(dir_okay=False), help="In place of the recorded config.")
@click.option("--agent", metavar="MODULE:ATTR", help="The agent, if it was built in Python.")
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a config value in the forks, as in model.temperature=0.7.",
)
@json_option
def why(
    path: str,
    scorer: str | None,
    expected: str | None,
    max_rollouts: int,
    max_cost: float | None,
    pairs: str | None,
    arms: tuple[str, ...],
    limit: int | None,
    concurrency: int,
    rebuild: bool,
    experiment: str | None,
    config: str | None,
    agent: str | None,
    assignments: tuple[str, ...],
    as_json: bool,
) -> None:
    """Find the step that lost a failed RUN, or each failed trial of an experiment in DIR.

    It forks the run at several steps, and scores the forks. Ctrl-C loses only the fork in
    progress: run the command again to go on.
    """
    from qitos.bench._execution.trial import mute_failed_runs
    from qitos.bench._why import failures as experiments
    from qitos.bench._why.allowance import Allowance
    from qitos.bench._why.search import Search
    from qitos.bench._why.subject import Trials, subject_of

    mute_failed_runs()
    logging.getLogger("qitos").addFilter(_Once())
    allowance, spec = Allowance(max_rollouts, max_cost), scorer and parse_spec(scorer)
    given = {"config": config, "agent": agent, "overrides": dict(map(parse_override, assignments))}
    arguments = {name: value for name, value in (given | {"rebuild": rebuild}).items() if value}
    if read_record(Path(path)) is None:
        if arms or limit:
            raise click.UsageError("--arm and --limit are for an experiment's folder.")
        search = Search(subject_of(path, spec, expected, experiment, **arguments), allowance)
        _announce([search], allowance)
        found = search.run(_show)
        _write_pairs(pairs, [found])
        _print(vars(found) if as_json else str(found))
        return
    if expected is not None:
        raise click.UsageError("--expected is for one run. An experiment's tasks have their own.")
    trials = Trials(Path(path), experiment, spec)
    failures = experiments.failures_in(Path(path), allowance, arms, limit, trials, arguments)
    _announce([failure.search for failure in failures if failure.search], allowance)
    experiments.explain(failures, concurrency, _show)
    _write_pairs(pairs, [failure.diagnosis for failure in failures if failure.diagnosis])
    runs = [failure.to_dict() for failure in failures]
    report = {"runs": runs, "rollouts": sum(run["rollouts"] for run in runs)}
    _print(report | experiments.grouped(failures) if as_json else experiments.in_text(failures))
    sys.exit(1 if any(failure.error for failure in failures) else 0)


class _Once(logging.Filter):
    """Every fork would give the same warning."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = (message := record.getMessage()) not in self._seen
        self._seen.add(message)
        return is_new


def _announce(searches: list[Search], allowance: Allowance) -> None:
    forecasts = [search.forecast() for search in searches]
    costs = [cost for _, cost in forecasts if cost is not None]
    cost = f" and cost {sum(costs):.4f}" if costs and len(costs) == len(forecasts) else ""
    most = count(allowance.max_rollouts * len(searches), "fork")
    tokens = count(sum(tokens for tokens, _ in forecasts), "token")
    limit = f" It stops at a cost of {allowance.max_cost:g}." if allowance.max_cost else ""
    click.echo(
        f"At most {most} of {count(len(searches), 'run')}. Were each as long as its whole run, "
        f"they would take {tokens}{cost}.{limit}",
        err=True,
    )


def _show(fork: ScoredFork, number: int) -> None:
    outcome = {True: "succeeded", False: "failed", None: f"ended in error: {fork.error}"}
    run = Path(fork.run_dir).parents[2].name
    line = f"{run}: fork {number}, at step {fork.step}, {outcome[fork.success]}"
    click.echo(printable(line), err=True)


def _write_pairs(path: str | None, diagnoses: list[Diagnosis]) -> None:
    from qitos.bench._why.pairs import preference_pairs

    if path:
        lines = [f"{json.dumps(pair)}\n" for found in diagnoses for pair in preference_pairs(found)]
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(path), "".join(lines).encode())
        click.echo(f"Wrote {count(len(lines), 'preference pair')} to {path}.", err=True)


def _print(outcome: Any) -> None:
    if isinstance(outcome, str):
        click.echo(printable(outcome))
    else:
        print_json(outcome)
