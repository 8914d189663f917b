"""The trace viewer, and runs as rows for analysis."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.qita.diff import diff_runs as diff_runs
    from qitos.qita.rows import read_runs as read_runs
    from qitos.qita.rows import read_steps as read_steps
else:
    from qitos.sdk import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
