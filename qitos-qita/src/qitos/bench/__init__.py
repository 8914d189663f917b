"""Experiments: benchmark runs, reports and paired comparisons."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.bench.comparison import Comparison as Comparison
    from qitos.bench.comparison import Flip as Flip
    from qitos.bench.comparison import compare as compare
    from qitos.bench.comparison import compare_to_baseline as compare_to_baseline
    from qitos.bench.results import Arm as Arm
    from qitos.bench.results import Results as Results
    from qitos.bench.results import Trial as Trial
    from qitos.bench.results import is_experiment as is_experiment
    from qitos.bench.results import read_results as read_results
    from qitos.bench.summary import ArmSummary as ArmSummary
    from qitos.bench.summary import summarize as summarize
else:
    from qitos._lazy import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
