"""The author's own files that an experiment needs: its configs, its tasks and its code."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from qitos.bench._experiment.builds import modules_named_in, source_files
from qitos.bench._experiment.file import benchmark_spec
from qitos.sdk import ConfigError, PathLike, expand_variables, load_dotenv, read_document

PROJECT = PurePosixPath("project")

_ABOUT_A_SECRET = re.compile(r"secret|credential|passw|cookie|auth|cert|(key|token)(_|$)", re.I)


class Project:
    """``files`` are by their names in the archive, where they lie to each other as they do here.

    ``configs`` are those that the runs recorded. Reading the files makes their secrets known.
    """

    def __init__(self, source: Path, configs: list[Any], included: Iterable[PathLike]) -> None:
        self._home = self._config_dir = source.parent
        load_dotenv(".", str(self._home))
        document = _read(source) if source.is_file() else {}
        near = {source, *_included(included)}
        far: set[Path] = set()
        if isinstance(named := document.get("config"), str):
            config = _joined(self._home, named)
            self._config_dir = config.parent
            load_dotenv(str(config.parent))
            configs = [*configs, _read(config)]
            if _is_relative(named):
                near.add(config)
            else:  # where it lies is the author's own business
                far.add(config)
        near |= _files_named(_without_published_tasks(document), self._home)
        (far if far else near).update(_files_named(configs, self._config_dir))

        self._root = Path(os.path.commonpath([file.parent for file in near]))
        self.source = self._name_of(source)
        self.config_dir = self.source.parent if far else self._name_of(self._config_dir)
        self.files = {self._name_of(file): file for file in near if file.is_file()}
        for file in far:
            if file.is_relative_to(self._config_dir):
                self.files.setdefault(self.config_dir / file.relative_to(self._config_dir), file)
        self.missing_modules: set[str] = set()
        self._add_code(configs, self.config_dir)
        self._add_code([v for k, v in document.items() if "scorer" in k or k == "benchmark"])

    @property
    def folders(self) -> list[str]:
        return [str(self._home), str(self._config_dir)]

    def _name_of(self, path: Path) -> PurePosixPath:
        return PROJECT / path.relative_to(self._root)

    def _add_code(self, specs: Any, place: PurePosixPath | None = None) -> None:
        """It goes where a rerun looks for it, whichever of the usual folders has it here."""
        folders = [*([self._config_dir] if place else []), self._home, Path.cwd()]
        for module in modules_named_in(specs):
            for folder in folders:
                if found := source_files(module, folder):
                    beside = place or self.source.parent
                    self.files |= {beside / file.relative_to(folder): file for file in found}
                    break
            else:
                self.missing_modules.add(module)


def _read(path: Path) -> Mapping[str, Any]:
    document = read_document(path)
    if not isinstance(document, dict):
        raise ConfigError(f"{path}: expected keys with their values.")
    expand_variables(document, str(path), strict=False)
    return document


def _without_published_tasks(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """A published benchmark's data is not the author's to pass on."""
    spec = benchmark_spec(document.get("benchmark"))
    is_own = isinstance(spec, dict) and spec["use"] == "file"
    return document if is_own else {**document, "benchmark": None}


def _files_named(value: Any, folder: Path) -> set[Path]:
    """Less those that an option such as ``key_file`` names, whose secrets we would not know."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if not _ABOUT_A_SECRET.search(str(key))]
    if isinstance(value, list):
        return {file for item in value for file in _files_named(item, folder)}
    is_file = isinstance(value, str) and _is_relative(value) and os.path.isfile(folder / value)
    return {_joined(folder, value)} if is_file else set()


def _is_relative(text: str) -> bool:
    return not text.startswith(("/", "~"))


def _joined(folder: Path, text: str) -> Path:
    return Path(os.path.normpath(folder / os.path.expanduser(text)))


def _included(paths: Iterable[PathLike]) -> Iterable[Path]:
    for given in paths:
        if not (path := Path(given).resolve()).exists():
            raise ConfigError(f"{given} is not there, so it cannot be included.")
        for file in path.rglob("*") if path.is_dir() else [path]:
            inside = file.relative_to(path).parts
            if file.is_file() and not any(p[0] == "." or p == "__pycache__" for p in inside):
                yield file
