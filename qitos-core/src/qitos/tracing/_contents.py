"""Where a snapshot's bytes are kept: in the trace or, if they hold a secret, outside it."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from qitos.core.errors import EnvError
from qitos.tracing._assets import write_atomically

STORE_VERSION = 2  # version 1 was a git repository
CHUNK = 1 << 20

_FORMAT = "format.json"
_DAYS_WITHOUT_A_TRACE = 30  # a trace that is gone may only have moved


class Changed(Exception):
    """What was read is not what had been hashed."""


def digest_of(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


class Contents:
    """Compressed contents in a folder, each under a name that follows from its digest."""

    def __init__(self, folder: Path, salt: bytes = b"") -> None:
        self._folder, self._salt = str(folder), salt
        self._subfolders: set[str] = set()

    def name_for(self, digest: str) -> str:
        """With a salt, the name gives no way to test a guess at the contents."""
        return digest_of([self._salt, digest.encode()]) if self._salt else digest

    def __contains__(self, name: str) -> bool:
        return os.path.exists(self._path(name))

    def add(self, digest: str, chunks: Iterable[bytes]) -> str:
        name = self.name_for(digest)
        if name in self:
            return name
        path = self._path(name)
        partial, packer, seen = f"{path}.partial", zlib.compressobj(1), hashlib.sha256()
        try:
            if name[:2] not in self._subfolders:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                self._subfolders.add(name[:2])
            with open(partial, "wb") as out:
                for chunk in chunks:
                    seen.update(chunk)
                    out.write(packer.compress(chunk))
                out.write(packer.flush())
            if seen.hexdigest() != digest:
                os.unlink(partial)
                raise Changed
            os.replace(partial, path)
        except OSError as error:
            raise EnvError(f"The workspace snapshot failed: {error}") from error
        return name

    def read(self, name: str) -> Iterator[bytes]:
        """The contents, in chunks. Damage is an error, at the latest after the last."""
        unpacker, seen = zlib.decompressobj(), hashlib.sha256()
        try:
            with open(self._path(name), "rb") as packed:
                while not unpacker.eof:
                    data = unpacker.unconsumed_tail or packed.read(CHUNK)
                    if not (chunk := unpacker.decompress(data, CHUNK)) and not data:
                        break
                    seen.update(chunk)
                    yield chunk
        except (OSError, zlib.error) as error:
            raise self.damaged(name) from error
        if self.name_for(seen.hexdigest()) != name:
            raise self.damaged(name)

    def damaged(self, name: str) -> EnvError:
        return EnvError(
            f"The workspace snapshot is missing or damaged: {self._path(name)}. "
            "A run directory must be copied whole, or packed with --workspaces."
        )

    def _path(self, name: str) -> str:
        return f"{self._folder}/{name[:2]}/{name[2:]}"


def vaults_folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "qitos", "secret-files")


class Storage:
    """A store's folder, and its vault: a folder of the user's own, for files with secrets."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.shared = Contents(path / "contents")
        self._private: Contents | None = None

    def prepare(self) -> None:
        if self._vault() is None:
            self.path.mkdir(0o700, parents=True, exist_ok=True)  # as private as any file in it
            self._write_format()

    def private(self) -> Contents | None:
        """The vault's contents, if there is one on this machine."""
        if self._private is None and (vault := self._vault()) and (vault / "salt").exists():
            write_atomically(vault / "store", os.fsencode(self.path))
            self._private = Contents(vault, (vault / "salt").read_bytes())
        return self._private

    def make_private(self) -> Contents:
        if self.private() is None and (vault := self._vault()):
            vault.parent.mkdir(0o700, parents=True, exist_ok=True)
            _remove_abandoned_vaults()
            vault.mkdir(0o700, exist_ok=True)
            write_atomically(vault / "salt", os.urandom(32))
        private = self.private()
        assert private is not None
        return private

    def discard_private(self) -> None:
        self._private = None
        if (vault := self._vault()) and vault.exists():
            shutil.rmtree(vault)

    def copy_from(self, source: Storage, with_secrets: bool) -> None:
        theirs = source._vault()
        if theirs is None:
            return
        shutil.copytree(source.path, self.path, dirs_exist_ok=True)
        self._write_format()
        if with_secrets and theirs.exists() and (ours := self._vault()):
            shutil.copytree(theirs, ours)
            self.private()

    def _write_format(self) -> None:
        facts = {"format_version": STORE_VERSION, "vault": os.urandom(16).hex()}
        write_atomically(self.path / _FORMAT, json.dumps(facts).encode() + b"\n")

    def _vault(self) -> Path | None:
        """Where the vault is or would be. None if the store has not been made."""
        path = self.path / _FORMAT
        if not path.exists():
            return None
        try:
            facts = json.loads(path.read_bytes())
            if (version := facts["format_version"]) > STORE_VERSION:
                raise EnvError(
                    f"{path}: the format version is {version}, and this QitOS reads up to "
                    f"{STORE_VERSION}. Upgrade QitOS."
                )
            if not re.fullmatch("[0-9a-f]{32}", facts["vault"]):
                raise ValueError("the vault's name is not valid")
        except (ValueError, LookupError, TypeError) as error:
            raise EnvError(f"{path}: damaged: {error}") from error
        return vaults_folder() / str(facts["vault"])


def _remove_abandoned_vaults() -> None:
    for note in vaults_folder().glob("*/store"):
        with suppress(FileNotFoundError):  # another run is removing it too
            days = (time.time() - note.stat().st_mtime) / 86400
            if days > _DAYS_WITHOUT_A_TRACE and not os.path.exists(note.read_bytes()):
                shutil.rmtree(note.parent)
