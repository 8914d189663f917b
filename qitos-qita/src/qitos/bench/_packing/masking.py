"""Takes the author's folders and secrets out of what is packed."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from qitos.bench._packing.paths import PrivateFolders
from qitos.sdk import RunFolder, redact

MEMORIES = ".memory"

_HASHED_FOLDERS = (RunFolder.ASSETS, MEMORIES)
_HASHED_NAME = re.compile(r"[0-9a-f]{64}\.(?:txt|json)")


class Mask:
    """Hides ``folders`` and every known secret.

    Among the ``records``, assets and memories are named by their hash. One that changes gets a
    new name, in all that refers to it too.
    """

    def __init__(self, folders: Iterable[str], records: Iterable[Path]) -> None:
        self._folders = PrivateFolders(folders)
        self._hashed = {
            file.name: file
            for file in records
            if file.parent.name in _HASHED_FOLDERS and _HASHED_NAME.fullmatch(file.name)
        }
        self._renamed: dict[str, str] = {}

    def record(self, file: Path) -> bytes:
        """A file of a trace, as it is packed."""
        file = self._hashed.get(file.name, file)  # one name must give one content, in every run
        is_asset = file.parent.name == RunFolder.ASSETS
        if is_asset and file.suffix != ".txt":
            return file.read_bytes()
        return self.clean(file.read_bytes(), file.parents[is_asset])

    def name_of(self, name: str) -> str:
        if (file := self._hashed.get(name)) and name not in self._renamed:
            self._renamed[name] = name  # in case a damaged file names itself
            if (content := self.record(file)) != file.read_bytes():
                self._renamed[name] = hashlib.sha256(content).hexdigest() + file.suffix
        return self._renamed.get(name, name)

    def clean(self, content: bytes, run_dir: Path | None = None) -> bytes:
        def source() -> str:
            return _text(_recorded(run_dir) if run_dir else content)

        text = self._folders.hide(redact(_text(content)), source)
        if self._hashed:
            text = _HASHED_NAME.sub(lambda found: self.name_of(found[0]), text)
        return text.encode(errors="surrogateescape")


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _recorded(run_dir: Path) -> bytes:
    files = [*run_dir.glob(RunFolder.EVENTS), *run_dir.glob(f"{RunFolder.ASSETS}/*.txt")]
    return b"\n".join(map(Path.read_bytes, files))
