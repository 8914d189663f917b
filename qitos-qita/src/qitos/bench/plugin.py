"""Registers ``qitos bench``, and its benchmarks, scorers and executors."""

from qitos.sdk import Register, hookimpl


@hookimpl
def qitos_register_commands(register: Register) -> None:
    register("bench", "qitos.qita.bench_command:bench", "Run, report and compare experiments.")
    register("why", "qitos.bench._cli.why:why", "Find the step that lost a run.")


@hookimpl
def qitos_register_benchmarks(register: Register) -> None:
    register(
        "file",
        "qitos.bench._benchmarks.task_file:TaskFile",
        "Tasks from a JSONL, JSON, CSV or Parquet file.",
    )
    register(
        "humaneval",
        "qitos.bench._benchmarks.humaneval:HumanEval",
        "HumanEval's 164 Python functions.",
        requires=["human_eval"],
        extra="humaneval",
    )
    register("gsm8k", "qitos.bench._benchmarks.gsm8k:GSM8K", "GSM8K's word problems.")
    register("gaia", "qitos.bench._benchmarks.gaia:GAIA", "GAIA's questions and attachments.")
    register("tau-bench", "qitos.bench._benchmarks.tau:TauBench", "τ-bench's airline and retail.")
    register(
        "bfcl",
        "qitos.bench._benchmarks.bfcl:BFCL",
        "BFCL's single-turn function calls.",
        requires=["bfcl_eval"],
        extra="bfcl",
    )
    register(
        "huggingface",
        "qitos.bench._benchmarks.huggingface:HuggingFaceDataset",
        "Tasks from a Hugging Face data set.",
        requires=["datasets"],
        extra="huggingface",
    )
    register(
        "harbor",
        "qitos.bench._benchmarks.harbor.benchmark:Harbor",
        "Tasks in Harbor's format, such as Terminal-Bench 2.",
    )
    register(
        "swe-bench",
        "qitos.bench._benchmarks.swe_bench:SWEBench",
        "SWE-bench's issues, each in its image.",
        requires=["swebench"],
        extra="swebench",
    )


@hookimpl
def qitos_register_envs(register: Register) -> None:
    register("tau-bench", "qitos.bench._benchmarks.tau_env:TauEnv", "A τ-bench domain's database.")


@hookimpl
def qitos_register_toolsets(register: Register) -> None:
    target = "qitos.bench._benchmarks.bfcl_functions:stand_ins"
    register("bfcl", target, "The functions of a BFCL task, which do nothing.")


@hookimpl
def qitos_register_scorers(register: Register) -> None:
    for name, target, summary in (
        ("exact", "_scorers.matching:ExactScorer", "The answer is the expected text."),
        (
            "numeric",
            "_scorers.matching:NumericScorer",
            "The answer's last number is the expected one.",
        ),
        ("choice", "_scorers.choice:ChoiceScorer", "The answer picks the expected option."),
        ("contains", "_scorers.matching:ContainsScorer", "The expected text is in the answer."),
        ("regex", "_scorers.matching:RegexScorer", "A pattern is found in the answer."),
        ("command", "_scorers.command:CommandScorer", "A test command passes, in the sandbox."),
        ("reward", "_scorers.reward:RewardScorer", "The sum of the env's rewards."),
        ("judge", "_scorers.judge:JudgeScorer", "A model decides."),
        (
            "humaneval",
            "_benchmarks.humaneval:HumanEvalScorer",
            "HumanEval's tests pass, in the sandbox.",
        ),
        ("gaia", "_benchmarks.gaia:GAIAScorer", "The answer matches by GAIA's rules."),
        ("bfcl", "_benchmarks.bfcl:BFCLScorer", "BFCL's checker accepts the first reply's calls."),
        ("tau-bench", "_benchmarks.tau:TauScorer", "τ-bench's own reward for the talk."),
        ("gsm8k", "_benchmarks.gsm8k:GSM8KScorer", "The number after #### is the expected one."),
        ("harbor", "_benchmarks.harbor.scorer:HarborScorer", "The reward of a Harbor task's test."),
    ):
        register(name, f"qitos.bench.{target}", summary)
    register(
        "swe-bench",
        "qitos.bench._benchmarks.swe_bench_scorer:SWEBenchScorer",
        "The agent's patch resolves the SWE-bench instance.",
        requires=["swebench"],
        extra="swebench",
    )
    register(
        "math",
        "qitos.bench._scorers.symbolic:MathScorer",
        "The answer equals the expected one as mathematics.",
        requires=["math_verify"],
        extra="math",
    )


@hookimpl
def qitos_register_executors(register: Register) -> None:
    register("threads", "qitos.bench._execution.executors:ThreadExecutor", "Trials on threads.")
    register(
        "processes",
        "qitos.bench._execution.executors:ProcessExecutor",
        "A process for each worker.",
    )
    register(
        "ray",
        "qitos.bench._execution.ray:RayExecutor",
        "Trials on a Ray cluster.",
        requires=["ray"],
        extra="ray",
    )
