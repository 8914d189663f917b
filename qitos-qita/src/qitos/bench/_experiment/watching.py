"""What a viewer needs of an output folder besides its rows. It changes nothing there."""

from __future__ import annotations

import fcntl
from contextlib import closing
from pathlib import Path
from typing import Any

from qitos.bench._analysis.results import read_record
from qitos.bench._experiment.digests import digest, recorded_samples
from qitos.bench._experiment.file import benchmark_spec, build_component, checked_samples
from qitos.sdk import ConfigError, is_spec, open_folder, read_document, split_spec

_ONLY_READ_FILES = ("file", "gsm8k", "gaia", "bfcl", "humaneval")


def is_in_use(folder: Path) -> bool:
    """Whether a ``qitos bench`` command is working on the folder."""
    with closing(open_folder(folder)) as opened:
        try:
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def expected_answers(folder: Path) -> dict[str, Any]:
    """By task id. The folder has only their digest, so they come from the experiment's tasks.

    The folder may be somebody else's, so no code that it names is run, and nothing is downloaded.
    """
    record = read_record(folder)
    source = folder.resolve() / record["source"] if record else None
    if not (record and source and source.is_file()):
        raise ConfigError("The experiment file is not where it was.")
    data = read_document(source)
    spec = benchmark_spec(data.get("benchmark") if isinstance(data, dict) else None)
    if not is_spec(spec) or split_spec("benchmark", spec)[0] not in _ONLY_READ_FILES:
        raise ConfigError("The tasks come from a benchmark's own code, which qita does not run.")
    samples = checked_samples(build_component("benchmark", spec, source), [])
    samples = recorded_samples(record, samples, (sample.task.id for sample in samples))
    if digest(sample.expected for sample in samples) != record["answers_digest"]:
        raise ConfigError("The answers have changed since they were scored.")
    return {sample.task.id: sample.expected for sample in samples}
