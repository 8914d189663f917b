"""The ``file`` benchmark: tasks from a JSONL, JSON, CSV or Parquet file."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from qitos.bench._benchmarks.choices import AnswerForm, Choices
from qitos.bench._benchmarks.images import USUAL_COLUMNS, holds_images, images_in, text_of
from qitos.bench._benchmarks.tables import MAX_BYTES, Record, column_key, is_blank, read_table
from qitos.bench._contracts import Benchmark, Files, Sample, Script, Solution
from qitos.sdk import (
    ConfigError,
    EnvSpec,
    Task,
    as_list,
    as_text,
    did_you_mean,
    is_spec,
    split_spec,
)

_USUAL_COLUMNS = {
    "id": ("id", "task_id"),
    "objective": ("objective", "task", "question", "prompt", "input", "problem"),
    "expected": ("expected", "expected_answer", "answer", "target", "reference"),
    "files": ("files",),
    "metadata": ("metadata",),
    "images": (),  # a usual column counts only if it holds images
    # Only where ``fields`` says so, since they change how a trial runs and are common words.
    "env": (),
    "setup": (),
    "solution": (),
    "solution_command": (),
    "persona": (),
}
_EASILY_FORGOTTEN = ("env", "setup", "solution_command", "persona")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w[\w -]*)\}")

log = logging.getLogger("qitos")


class TaskFile(Benchmark):
    """One task a row. Columns that are not named here never reach the agent.

    Args:
        path: The file, relative to the experiment file.
        fields: The column for each of id, objective, expected, files, images and metadata, if not
            a usual one, and for env, setup, solution, solution_command and persona. That of
            choices may be a list of columns, or null to show none.
        template: The objective as text with {column} in it, in place of one column.
        name: The benchmark's name in results. Defaults to the file's.
        split: The split's name in results.
        base_dir: The folder that path is relative to.
        metadata: More columns to keep in each result, for --group-by.
        encoding: The file's, if it is not UTF-8, UTF-16 or Windows-1252.
        columns: The names of the columns of a CSV file that has no header.
        shuffle: A seed, or true, to show each task's choices in an order of its own.
        answer_form: How the expected answers name a choice, where the file leaves doubt.
    """

    def __init__(
        self,
        path: str,
        fields: Mapping[str, str | list[str] | None] | None = None,
        template: str | None = None,
        name: str | None = None,
        split: str = "test",
        base_dir: str = ".",
        metadata: Sequence[str] = (),
        encoding: str | None = None,
        columns: Sequence[str] = (),
        shuffle: bool | int = False,
        answer_form: AnswerForm | None = None,
    ) -> None:
        self.path = Path(base_dir, Path(path).expanduser())
        self.name, self.split, self.template = name or self.path.stem, split, template
        self.encoding, self.columns = encoding, list(columns)
        self.shuffle, self.answer_form = shuffle, answer_form
        self.fields: dict[str, str] = {}
        self._named_choices: list[str] | None = None
        for field, column in (fields or {}).items():
            if field == "choices":
                self._named_choices = [column_key(name) for name in as_list(column)]
            elif field not in _USUAL_COLUMNS:
                taken = ", ".join([*_USUAL_COLUMNS, "choices"])
                raise ConfigError(f'fields has "{field}", but takes only {taken}.')
            elif isinstance(column, str):
                self.fields[field] = column_key(column)
            else:
                raise ConfigError(f"fields: {field} is the name of one column.")
        self.metadata = list(metadata)
        self._quoted = [column_key(name) for name in _PLACEHOLDER.findall(template or "") if name]

    @cached_property
    def scorer(self) -> str:
        return "choice" if self._choice_columns() else "exact"

    def samples(self) -> Iterator[Sample]:
        records = self._records
        columns = self._columns({name: None for _, row in records for name in row if name})
        choices = self._choices(columns.get("expected"))
        image_columns = self._image_columns(columns)
        folders: dict[str, Files] = {}
        for number, (where, row) in enumerate(records, 1):
            values = {field: row.get(column) for field, column in columns.items()}
            for field in ("id", "objective"):
                if field in values and is_blank(values[field]):
                    raise ConfigError(f'{where}: "{columns[field]}" is empty or missing.')
            shown = {}
            if choices and (options := choices.of_row(number - 1)):
                shown, values["expected"] = {"choices": options.listing}, options.expected
            try:
                objective, images = self._question(row | shown, values, image_columns)
            except ConfigError as error:
                raise ConfigError(f"{where}: {error}") from error
            if shown and "choices" not in self._quoted:
                objective += (
                    f"\n\n{shown['choices']}\n\nAnswer with the letter of the right option."
                )
            files = values.get("files") or {}
            if isinstance(files, str):
                if files not in folders:
                    folders[files] = self._read_files(files, where)
                files = folders[files]
            elif not (isinstance(files, dict) and all(isinstance(t, str) for t in files.values())):
                raise ConfigError(f"{where}: files is a path, or an object of names and texts.")
            task = Task(as_text(values.get("id", number)).strip(), objective, images=images)
            expected = values.get("expected")
            sample = Sample(task, None if is_blank(expected) else expected, files, where)
            sample.metadata = self._metadata(row, values.get("metadata"))
            self._equip(sample, {f: value for f, value in values.items() if not is_blank(value)})
            yield sample

    def _read(self) -> Iterator[Record]:
        usual = [name for names in _USUAL_COLUMNS.values() for name in names]
        known = {*usual, *self.fields.values(), *self._quoted, *(self._named_choices or ())}
        return read_table(self.path, known, self.encoding, self.columns)

    @cached_property
    def _records(self) -> list[Record]:
        if not (records := list(self._read())):
            raise ConfigError(f"{self.path}: there are no tasks in it.")
        return records

    def _choice_columns(self) -> list[str]:
        """A column named choices counts, unless it is put to another use as it stands."""
        if self._named_choices is not None:
            return self._named_choices
        is_free = self.shuffle is not False or "choices" not in self._quoted
        is_there = any(not is_blank(row.get("choices")) for _, row in self._records)
        return ["choices"] if is_free and is_there and "choices" not in self.fields.values() else []

    def _choices(self, expected: str | None) -> Choices | None:
        if not (columns := self._choice_columns()):
            if self.shuffle is not False or self.answer_form:
                raise ConfigError(
                    f"{self.path}: shuffle and answer_form need choices. "
                    "Choose their column with fields: {choices: COLUMN}."
                )
            return None
        if expected in columns and self.shuffle is False:
            raise ConfigError(f"{self.path}: the right choice is always in one place. Set shuffle.")
        seed = None if self.shuffle is False else int(self.shuffle)
        form = "text" if expected in columns else self.answer_form
        return Choices(self._records, columns, expected, form, seed)

    def _metadata(self, row: Mapping[str, Any], given: Any) -> dict[str, Any]:
        named = {name: row.get(column_key(name)) for name in self.metadata}
        named = {name: value for name, value in named.items() if not is_blank(value)}
        return (given if isinstance(given, dict) else {}) | named

    def _equip(self, sample: Sample, values: Mapping[str, Any]) -> None:
        """Give the sample its env, its set-up steps, its user and its solution."""
        if "persona" in values:
            sample.user = {"persona": as_text(values["persona"])}
        if "env" in values:
            if not is_spec(values["env"]):
                raise ConfigError(f"{sample.origin}: env is a name, or an object with a use.")
            name, options = split_spec("env", values["env"])
            if "build" in options:
                options["build"] = str(self.path.parent.absolute() / str(options["build"]))
            sample.task.env_spec = EnvSpec(name, options)
        sample.setup = _scripts(values.get("setup"), sample.origin)
        if "solution" in values or "solution_command" in values:
            steps = _scripts(values.get("solution_command"), sample.origin)
            sample.solution = Solution(values.get("solution"), steps)

    def _columns(self, present: Collection[str]) -> dict[str, str]:
        """The column of each field that the file has."""
        listed = f" The columns are: {', '.join(present)}."
        quoted = [c for c in self._quoted if not (c == "choices" and self._named_choices)]
        named = (*self.fields.values(), *quoted, *(self._named_choices or ()))
        for column in (*named, *map(column_key, self.metadata)):
            if column not in present:
                hint = did_you_mean(column, present) or listed
                raise ConfigError(f'{self.path}: there is no column "{column}".{hint}')
        columns = dict(self.fields)
        for field, usual in _USUAL_COLUMNS.items():
            found = [name for name in usual if name in present and name not in columns.values()]
            if field in columns or (field == "objective" and self.template):
                continue
            if len(found) > 1 or (field == "objective" and not found):
                problem = (
                    f'both "{found[0]}" and "{found[1]}" could be' if found else "no column is"
                )
                raise ConfigError(
                    f"{self.path}: {problem} the {field}.{listed} "
                    f"Choose one with fields: {{{field}: COLUMN}}."
                )
            columns |= {field: found[0]} if found else {}
        used = {*columns, *named, *map(column_key, self.metadata)}
        if idle := [name for name in _EASILY_FORGOTTEN if name in present and name not in used]:
            log.warning(
                "%s: a column named %s has no effect, unless you add fields: {%s}.",
                self.path,
                " or ".join(idle),
                ", ".join(f"{name}: {name}" for name in idle),
            )
        hidden = ("expected", "solution", "solution_command", "metadata")
        shown = (*self._quoted, *(column for f, column in columns.items() if f not in hidden))
        if columns.get("expected") in shown:
            raise ConfigError(
                f'{self.path}: "{columns["expected"]}" holds the expected answers, '
                "so it cannot be given to the agent."
            )
        return columns

    def _image_columns(self, columns: Mapping[str, str]) -> list[str]:
        if "images" in columns:
            return [columns["images"]]
        free = (name for name in USUAL_COLUMNS if name not in columns.values())
        return [name for name in free if any(holds_images(r.get(name)) for _, r in self._records)]

    def _question(
        self, row: Mapping[str, Any], values: Mapping[str, Any], image_columns: list[str]
    ) -> tuple[str, list[Any]]:
        """The objective as text, and the images that go with it."""
        images = [i for name in image_columns for i in images_in(row.get(name), self.path.parent)]
        if not self.template:
            return text_of(values["objective"], images), images

        def value(match: re.Match[str]) -> str:
            if match[1] is None:
                return match[0][0]
            if row.get(column_key(match[1])) is None:
                raise ConfigError(f'"{match[1]}" is missing.')
            name = column_key(match[1])
            return "[image]" if name in image_columns else text_of(row[name], images)

        return _PLACEHOLDER.sub(value, self.template), images

    def _read_files(self, name: str, where: str) -> Files:
        """One file, or all that a folder holds."""
        source = self.path.parent / name
        if not source.exists():
            raise ConfigError(f'{where}: there is no file or folder "{source}".')
        if self.path.resolve().is_relative_to(source.resolve()):
            raise ConfigError(f'{where}: "{name}" holds the task file, and so the answers.')
        try:
            return Files.read(source, MAX_BYTES)
        except ConfigError as error:
            raise ConfigError(f"{where}: {error}") from error


def _scripts(commands: Any, where: str) -> list[Script]:
    if not all(isinstance(command, str) for command in as_list(commands)):
        raise ConfigError(f"{where}: commands are a text, or a list of texts.")
    return [Script(command) for command in as_list(commands)]
