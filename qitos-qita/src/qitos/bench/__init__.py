"""Experiments: benchmark runs, reports and paired comparisons."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.bench._analysis.archive import unpack_experiment as unpack_experiment
    from qitos.bench._analysis.comparison import compare as compare
    from qitos.bench._analysis.comparison import compare_to_baseline as compare_to_baseline
    from qitos.bench._analysis.differences import Comparison as Comparison
    from qitos.bench._analysis.differences import Flip as Flip
    from qitos.bench._analysis.differences import ScoreDifference as ScoreDifference
    from qitos.bench._analysis.results import Results as Results
    from qitos.bench._analysis.results import is_experiment as is_experiment
    from qitos.bench._analysis.results import read_results as read_results
    from qitos.bench._analysis.stopping import EarlyStop as EarlyStop
    from qitos.bench._analysis.summary import ArmSummary as ArmSummary
    from qitos.bench._analysis.summary import MeanScore as MeanScore
    from qitos.bench._analysis.summary import summarize as summarize
    from qitos.bench._analysis.trials import Arm as Arm
    from qitos.bench._analysis.trials import Trial as Trial
    from qitos.bench._contracts import Benchmark as Benchmark
    from qitos.bench._contracts import Executor as Executor
    from qitos.bench._contracts import Files as Files
    from qitos.bench._contracts import Job as Job
    from qitos.bench._contracts import Sample as Sample
    from qitos.bench._contracts import Score as Score
    from qitos.bench._contracts import Scorer as Scorer
    from qitos.bench._contracts import Script as Script
    from qitos.bench._contracts import Solution as Solution
    from qitos.bench._contracts import Submission as Submission
    from qitos.bench._contracts import Worker as Worker
    from qitos.bench._contracts import WorkerLost as WorkerLost
    from qitos.bench._execution.runner import Tally as Tally
    from qitos.bench._execution.runner import run_experiment as run_experiment
    from qitos.bench._execution.trial import LocalWorker as LocalWorker
    from qitos.bench._packing.writing import Packed as Packed
    from qitos.bench._packing.writing import pack_experiment as pack_experiment
    from qitos.bench._why.diagnosis import Diagnosis as Diagnosis
    from qitos.bench._why.failures import why as why
    from qitos.bench._why.forks import scored_forks as scored_forks
    from qitos.bench._why.outcomes import ScoredFork as ScoredFork
    from qitos.bench._why.outcomes import ScoredForks as ScoredForks
else:
    from qitos.sdk import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
