"""The four ways to run. No other code asks which of them it has."""

from qitos.engine._journal.modes.fresh import Fork, Live
from qitos.engine._journal.modes.mode import Mode, Past, Recorder
from qitos.engine._journal.modes.replaying import Rerun, Resume

__all__ = ["Fork", "Live", "Mode", "Past", "Recorder", "Rerun", "Resume"]
