"""Registers ``qitos bench``, and its benchmarks, scorers and executors."""

from qitos.plugins.hookspecs import Register, hookimpl


@hookimpl
def qitos_register_commands(register: Register) -> None:
    register("bench", "qitos.bench.cli:bench", "Run, report and compare experiments.")


@hookimpl
def qitos_register_benchmarks(register: Register) -> None:
    register("file", "qitos.bench.task_file:TaskFile", "Tasks from a JSONL, JSON or CSV file.")
    register(
        "humaneval",
        "qitos.bench.humaneval:HumanEval",
        "HumanEval's 164 Python functions.",
        requires=["human_eval"],
        extra="humaneval",
    )


@hookimpl
def qitos_register_scorers(register: Register) -> None:
    for name, target, summary in (
        ("exact", "matching:ExactScorer", "The answer is the expected text."),
        ("numeric", "matching:NumericScorer", "The answer's last number is the expected one."),
        ("contains", "matching:ContainsScorer", "The expected text is in the answer."),
        ("regex", "matching:RegexScorer", "A pattern is found in the answer."),
        ("command", "command:CommandScorer", "A test command passes, in the sandbox."),
        ("judge", "judge:JudgeScorer", "A model decides."),
        ("humaneval", "humaneval:HumanEvalScorer", "HumanEval's tests pass, in the sandbox."),
    ):
        register(name, f"qitos.bench.{target}", summary)


@hookimpl
def qitos_register_executors(register: Register) -> None:
    register("threads", "qitos.bench.executors:ThreadExecutor", "Trials on threads.")
    register("processes", "qitos.bench.executors:ProcessExecutor", "A process for each worker.")
    register(
        "ray",
        "qitos.bench.cluster:RayExecutor",
        "Trials on a Ray cluster.",
        requires=["ray"],
        extra="ray",
    )
