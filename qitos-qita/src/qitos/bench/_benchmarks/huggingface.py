"""The ``huggingface`` benchmark: a data set of the Hugging Face Hub, read as a task file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from qitos.bench._benchmarks.choices import AnswerForm
from qitos.bench._benchmarks.tables import MAX_BYTES, Record, records
from qitos.bench._benchmarks.task_file import TaskFile
from qitos.sdk import ConfigError, describe_error


class HuggingFaceDataset(TaskFile):
    """One task a row of a data set. The other options are those of a task file.

    Args:
        dataset: Its name on the Hub, such as openai/gsm8k, or a folder that holds a copy.
        config: Which of its subsets, if it has several.
        split: Which of its splits. A slice, such as test[:100], works too.
        revision: A commit, tag or branch of the data set.
    """

    def __init__(
        self,
        dataset: str,
        config: str | None = None,
        split: str = "test",
        revision: str | None = None,
        fields: Mapping[str, str | list[str] | None] | None = None,
        template: str | None = None,
        name: str | None = None,
        metadata: Sequence[str] = (),
        shuffle: bool | int = False,
        answer_form: AnswerForm | None = None,
        base_dir: str = ".",
    ) -> None:
        name = name or "/".join(filter(None, (dataset, config)))
        super().__init__(
            dataset, fields, template, name, split, base_dir, metadata,
            shuffle=shuffle, answer_form=answer_form,
        )  # fmt: skip
        if not self.path.is_dir():
            self.path = Path(dataset)
        elif revision:
            raise ConfigError(f"{self.path} is a folder, and so has no revision.")
        self.config, self.revision = config, revision

    def _read(self) -> Iterator[Record]:
        return read_dataset(self.path, self.config, self.split, self.revision)


def read_dataset(
    path: Path, config: str | None, split: str, revision: str | None
) -> Iterator[Record]:
    """The rows of a split. ``path`` is a name on the Hub, or a folder."""
    import datasets

    try:
        builder = datasets.load_dataset_builder(str(path), config, revision=revision)
        _check_revision(builder, path, revision)
        builder.download_and_prepare()
        dataset = builder.as_dataset(split=split)
    except ConfigError:
        raise
    except Exception as error:  # the library's, its HTTP client's, or a file reader's
        raise ConfigError(f"{path}: {describe_error(error)}") from error
    if dataset.data.nbytes > MAX_BYTES:
        raise ConfigError(
            f"{path}: the split is over {MAX_BYTES // 10**6} MB. "
            'Take a slice, as in split: "test[:500]".'
        )
    rows = dataset.to_list()
    for column, feature in dataset.features.items():
        for row in rows if isinstance(feature, datasets.ClassLabel) else ():
            is_labelled = row[column] not in (None, -1)
            row[column] = feature.int2str(row[column]) if is_labelled else None
    return records((f"{path}: row {n}", row) for n, row in enumerate(rows, 1))


def _check_revision(builder: Any, path: Path, revision: str | None) -> None:
    """With no Hub to ask, the library takes its latest copy, whichever revision that is."""
    commit, is_offline = Path(builder.cache_dir).name, type(builder).__name__ == "Cache"
    if revision and is_offline and not commit.startswith(revision):
        raise ConfigError(
            f'{path}: the Hub cannot be reached for the revision "{revision}". '
            f"To use the copy in the cache, set revision: {commit}"
        )
