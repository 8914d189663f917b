"""``qitos bench``. Each command imports what it needs, so that a report starts at once."""

from __future__ import annotations

import dataclasses
import gc
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from qitos.bench._analysis.results import read_results
from qitos.bench._analysis.tables import count
from qitos.bench._cli import exporting, latex, packing, planning, plotting, rendering
from qitos.bench._cli.options import (
    concurrency_option,
    epochs_option,
    group_option,
    json_option,
    latex_option,
    print_json,
    scorer_option,
    share_option,
    stop_option,
    task_options,
)
from qitos.bench._cli.selection import compare_sources, comparisons_within, read_grouped
from qitos.sdk import parse_spec, printable


def _spec(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    return text and parse_spec(text)


@click.group()
def bench() -> None:
    """Run experiments, and report and compare their results."""


bench.add_command(planning.plan)
bench.add_command(packing.pack)
bench.add_command(packing.unpack)
bench.add_command(exporting.export)


@bench.command()
@click.argument("experiment")
@click.option("--output", "-o", required=True, metavar="DIR", help="Where results and traces go.")
@task_options
@epochs_option
@concurrency_option
@click.option("--executor", metavar="SPEC", callback=_spec, help="threads, processes or ray.")
@click.option("--retries", type=int, help="How often to retry after an infrastructure failure.")
@click.option("--requests-per-minute", type=float, help="A limit that all trials share.")
@click.option("--max-total-cost", type=float, help="Start no trial that would pass this total.")
@share_option
@stop_option
@click.option(
    "--allow-code-changes", is_flag=True, help="Go on although an arm's Python code was edited."
)
@json_option
def run(experiment: str, output: str, as_json: bool, **settings: Any) -> None:
    """Run the trials of EXPERIMENT that DIR lacks, and print the report.

    Exits with 1 if a trial ended in error or was left undone.
    """
    from qitos.bench._cli.progress import showing_progress
    from qitos.bench._execution.runner import run_experiment
    from qitos.bench._execution.trial import mute_failed_runs

    mute_failed_runs()
    try:
        with showing_progress() as show, _with_cheap_collection():
            tally = run_experiment(experiment, output, on_progress=show, **settings)
    except KeyboardInterrupt:
        _notice("Interrupted. Run the same command to go on.")
        raise
    finally:
        mute_failed_runs(False)
    _print_report(output, "json" if as_json else "markdown")
    if tally.stopped and tally.done < tally.total:
        _notice(f"Stopped with {count(tally.total - tally.done, 'trial')} to go: {tally.stopped}.")
    if tally.skipped:
        _notice(f"Stopping early saved {count(tally.skipped, 'trial')}.")
    if tally.errors:
        _notice(f"{count(tally.errors, 'trial')} ended in error. Run the same command to retry.")
    sys.exit(1 if tally.errors or tally.done < tally.total else 0)


@contextmanager
def _with_cheap_collection() -> Iterator[None]:
    """Spare the collector the imported modules, so that it can often free finished runs cheaply."""
    thresholds = gc.get_threshold()
    gc.set_threshold(5_000, 3, 1)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*thresholds)


@bench.command()
@click.argument("results")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@latex_option
@group_option
@scorer_option
def report(
    results: str,
    as_json: bool,
    as_csv: bool,
    as_latex: bool,
    group_by: str | None,
    scorer: str | None,
) -> None:
    """Report each arm of RESULTS, a results file or an experiment's folder, in Markdown.

    It may also be an Inspect log or a Harbor job's folder.
    """
    _print_report(results, _form(json=as_json, csv=as_csv, latex=as_latex), group_by, scorer)


@bench.command()
@click.argument("sources", nargs=-1, required=True, metavar="A [B]...")
@json_option
@latex_option
@group_option
@scorer_option
def compare(
    sources: tuple[str, ...],
    as_json: bool,
    as_latex: bool,
    group_by: str | None,
    scorer: str | None,
) -> None:
    """Compare B with A, paired by task. Each is a results file or folder, or PATH:ARM.

    With A alone, its other arms are compared with its first, or with the one named.
    """
    form = _form(json=as_json, latex=as_latex)
    comparisons = compare_sources(sources, group_by, scorer)
    if form == "latex":
        click.echo(latex.comparisons_latex(comparisons))
    elif form == "json":
        data = [dataclasses.asdict(comparison) for comparison in comparisons]
        print_json(data[0] if len(data) == 1 and not group_by else {"comparisons": data})
    else:
        click.echo(rendering.comparisons_markdown(comparisons))


@bench.command()
@click.argument("results")
@click.option("--output", "-o", required=True, metavar="FILE", help="A .pdf, .svg or .png file.")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(plotting.KINDS),
    help="Default: all that apply.",
)
@click.option("--score", metavar="NAME", help="A named score, in place of the main one.")
@scorer_option
def plot(
    results: str, output: str, kinds: tuple[str, ...], score: str | None, scorer: str | None
) -> None:
    """Draw the intervals, the paired differences and the score against cost of RESULTS.

    Differences are from the first arm, or from the one named as in PATH:ARM.
    """
    plotting.plot(*comparisons_within(results, scorer), Path(output), kinds, score)
    _notice(f"Wrote {output}.")


@bench.command()
@click.argument("folder", metavar="DIR")
@click.option("--scorer", metavar="SPEC", callback=_spec, help="In place of the file's scorer.")
@click.option("--experiment", metavar="FILE", help="The experiment file, if it has moved.")
@concurrency_option
@json_option
def score(folder: str, experiment: str | None, as_json: bool, **changes: Any) -> None:
    """Score the finished runs in DIR again, without running the agent."""
    from qitos.bench._execution.rescoring import PREVIOUS_RESULTS, score_experiment

    outcome = score_experiment(folder, experiment, **changes)
    _print_report(folder, "json" if as_json else "markdown")
    _notice(
        f"{outcome.changed} of {count(outcome.trials, 'score')} changed. "
        f"The earlier ones are in {PREVIOUS_RESULTS}."
    )
    if outcome.kept:
        _notice(
            f"{count(outcome.kept, 'trial')} had a score from the live env, which has gone. "
            "Those scores cannot be repeated, and are kept."
        )
    if outcome.without_env:
        _notice(
            f"{count(outcome.without_env, 'trial')} had to be scored in a new env, since the live "
            "env has gone. What the agent installed or started outside its workspace is not there."
        )
    if outcome.lost:
        _notice(
            f"Scoring failed for {count(outcome.lost, 'trial')}, now in error. "
            f"The last verdict of each stays in {PREVIOUS_RESULTS}."
        )
    sys.exit(1 if outcome.errors else 0)


@bench.command()
@click.argument("experiment")
@task_options
@concurrency_option
@json_option
def check(experiment: str, as_json: bool, **settings: Any) -> None:
    """List the tasks of EXPERIMENT that cannot be passed, or cannot be failed.

    It scores each task's reference solution and an agent that does nothing, and calls no agent's
    model. Exits with 1 if it lists a task, or if one ends in error.
    """
    from qitos.bench._execution.checking import check_experiment

    checks = check_experiment(experiment, **settings)
    if as_json:
        print_json(checks)
    else:
        findings = {
            "cannot be passed: its reference solution fails.": checks.cannot_pass,
            "cannot be failed: doing nothing passes.": checks.cannot_fail,
            "ended in error.": checks.errors,
        }
        for finding, tasks in findings.items():
            for task_id, reason in tasks.items():
                click.echo(printable(f"{task_id} {finding}\n{textwrap.indent(reason, '  ')}"))
        if unsolved := checks.no_solution:
            listed = ", ".join(unsolved[:20]) + (", ..." if unsolved[20:] else "")
            click.echo(
                printable(f"No reference solution, so only doing nothing was tried: {listed}")
            )
        click.echo(
            f"{checks.sound} of {count(checks.tasks, 'task')} can be both passed and failed."
        )
    sys.exit(1 if checks.cannot_pass or checks.cannot_fail or checks.errors else 0)


@bench.command()
@click.argument("results", metavar="DIR")
@json_option
def rerun(results: str, as_json: bool) -> None:
    """Re-execute every trial in DIR offline. Exits with 1 unless all match their records."""
    from qitos.bench._execution.rescoring import rerun_trials

    trials, mismatches = 0, []
    for arm, trial, problem in rerun_trials(read_results(results)):
        trials += 1
        if problem:
            place = {"arm": arm, "task_id": trial.task_id, "epoch": trial.epoch}
            mismatches.append({**place, "run_dir": trial.run_dir, "problem": problem})
            if not as_json:
                click.echo(printable(f"{arm}, {trial.task_id}, epoch {trial.epoch}: {problem}\n"))
    matched = trials - len(mismatches)
    if as_json:
        print_json({"trials": trials, "matched": matched, "mismatches": mismatches})
    else:
        click.echo(f"{matched} of {count(trials, 'trial')} matched.")
    sys.exit(0 if trials and not mismatches else 1)


def _form(**flags: bool) -> str:
    chosen = [form for form, is_set in flags.items() if is_set]
    if len(chosen) > 1:
        raise click.UsageError(f"Choose --{' or --'.join(chosen)}.")
    return chosen[0] if chosen else "markdown"


def _print_report(
    path: str, form: str, group_by: str | None = None, scorer: str | None = None
) -> None:
    results = read_grouped(path, group_by, scorer)
    if form == "json":
        print_json(rendering.report_data(results, group_by))
    elif form == "latex":
        click.echo(latex.report_latex(results, group_by))
    elif form == "csv":
        click.echo(rendering.report_csv(results, group_by), nl=False)
    else:
        click.echo(rendering.report_markdown(results, group_by))


def _notice(text: str) -> None:
    click.echo(printable(text), err=True)
