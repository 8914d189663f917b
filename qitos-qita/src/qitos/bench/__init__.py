"""Experiments: benchmark runs, reports and paired comparisons."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.bench.comparison import Comparison as Comparison
    from qitos.bench.comparison import Flip as Flip
    from qitos.bench.comparison import compare as compare
    from qitos.bench.comparison import compare_to_baseline as compare_to_baseline
    from qitos.bench.contracts import Benchmark as Benchmark
    from qitos.bench.contracts import Executor as Executor
    from qitos.bench.contracts import Sample as Sample
    from qitos.bench.contracts import Score as Score
    from qitos.bench.contracts import Scorer as Scorer
    from qitos.bench.contracts import Submission as Submission
    from qitos.bench.contracts import Worker as Worker
    from qitos.bench.contracts import WorkerLost as WorkerLost
    from qitos.bench.results import Arm as Arm
    from qitos.bench.results import Results as Results
    from qitos.bench.results import Trial as Trial
    from qitos.bench.results import is_experiment as is_experiment
    from qitos.bench.results import read_results as read_results
    from qitos.bench.runner import Tally as Tally
    from qitos.bench.runner import run_experiment as run_experiment
    from qitos.bench.summary import ArmSummary as ArmSummary
    from qitos.bench.summary import summarize as summarize
    from qitos.bench.trial import Job as Job
    from qitos.bench.trial import LocalWorker as LocalWorker
else:
    from qitos._lazy import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
