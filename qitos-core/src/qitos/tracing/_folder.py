"""A run's directory, for tools that read it without loading the whole trace."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qitos.tracing import _assets, _files, _trace
from qitos.tracing._files import Event, PathLike


class RunFolder:
    """The directory of one run, read a file at a time. Its constants name the files.

    Damage, or a newer format, is a ``TraceError`` that names the file and the line.
    """

    MANIFEST, EVENTS, STEPS = _files.MANIFEST, _files.EVENTS, _files.STEPS
    ASSETS, CHILDREN = _assets.ASSETS, _files.CHILDREN

    def __init__(self, path: PathLike) -> None:
        self.path = path

    def manifest(self) -> dict[str, Any]:
        """What the run was, and how it ended."""
        return _files.read_manifest(self.path)

    def events(self, *, assets: bool = True) -> Iterator[Event]:
        """Each event in order. Without ``assets``, images and long texts stay file names."""
        return _files.read_events(self.path, assets=assets)

    def is_alive(self) -> bool:
        """Whether a process is writing the run."""
        return _files.is_alive(self.path)

    def has_begun(self) -> bool:
        """Whether the run got as far as its starting snapshot, so that it can be resumed."""
        return _trace.has_begun(list(self.events(assets=False)))

    def restore_assets(self, event: Event, where: str) -> Event:
        """Put the assets that ``event`` lists back into it. Errors call the event ``where``."""
        return _assets.restore_assets(event, Path(self.path), where)

    @staticmethod
    def child_folder(effect_path: str) -> str:
        """Where, inside a run's directory, the child that an effect started has its own."""
        return _files.child_folder(effect_path)

    @staticmethod
    def check_version(version: Any, where: str) -> None:
        """Raise ``TraceError`` unless this QitOS reads that ``format_version``."""
        _files.check_version(version, where)
