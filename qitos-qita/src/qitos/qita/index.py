"""The board's rows for a log directory, kept up to date by looking at files' times and sizes."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import stat
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

from qitos.bench import is_experiment
from qitos.qita._experiments.store import Experiments
from qitos.qita.reading import Json, is_inside
from qitos.qita.run import RunDir, walk
from qitos.qita.summary import OUTCOMES, TEXTS, brief, summarise
from qitos.sdk import RunFolder, TraceError, write_atomically

PAGE_SIZE = 50
SORT_KEYS = ("started_at", "outcome", "task", "model", "steps", "tokens", "cost", "seconds")

_CACHE_VERSION = 1
_WORTH_CACHING = 500  # runs
_QUICK_SCAN = 200  # runs: so few are looked at again for every request
_CHECK_SECONDS = 0.2  # of reading whole journals, after a scan
_KEPT_CHARS = 2_000
_SEARCHED = ("id", "agent", "model", "stop_reason", *TEXTS)

log = logging.getLogger("qitos")


class Index:
    """A row's ``id`` is its folder below ``root``."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.rows: dict[str, Json] = {}
        self.experiments = Experiments(root)
        self.progress: tuple[int, int] | None = (0, 0)  # done and total, until the first scan ends
        self.has_read_experiments = threading.Event()
        self._signatures: dict[str, Any] = {}
        self._checked: set[str] = set()
        self._scanning = threading.Lock()
        self._next_scan = 0.0

    def build(self) -> None:
        self._load_cache()
        with self._scanning:
            has_changed = self._scan()
        self.progress = None
        if has_changed and len(self.rows) >= _WORTH_CACHING:
            self._save_cache()

    def refresh_if_quick(self) -> None:
        if self.progress is None and len(self.rows) <= _QUICK_SCAN:
            with self._scanning:
                self._scan()

    def refresh_if_due(self) -> None:
        """Work for after a response has been sent."""
        if self.progress is None and self._scanning.acquire(blocking=False):
            try:
                if is_due := time.monotonic() >= self._next_scan:
                    self._scan()
                if is_due or len(self.rows) <= _QUICK_SCAN:
                    self._check_journals()
            finally:
                self._scanning.release()

    def id_of(self, folder: str) -> str:
        return folder[len(self.root) :].lstrip("/") or "."

    def _folder_of(self, run_id: str) -> str:
        return self.root if run_id == "." else f"{self.root.rstrip('/')}/{run_id}"

    def page(
        self,
        search: str = "",
        outcome: str = "",
        model: str = "",
        sort: str = "",
        page: int = 1,
        verdict: str = "",
    ) -> Json:
        """``sort`` is one of ``SORT_KEYS``, after a ``-`` for descending order."""
        everything = rows = list(self.rows.values())
        if words := search.casefold().split():
            rows = [row for row in rows if _matches(row, words)]
        if model:
            rows = [row for row in rows if row["model"] == model]
        counts = Counter(row["outcome"] for row in rows)
        judge = self.experiments.verdicts()
        verdicts = {row["id"]: judge(self._folder_of(row["id"]), row) for row in rows}
        if outcome:
            rows = [row for row in rows if row["outcome"] == outcome]
        if verdict:
            rows = [row for row in rows if verdicts[row["id"]] == verdict]
        if sort.endswith("outcome"):  # by what the column shows
            rows = [row | {"shown": verdicts[row["id"]] or row["outcome"]} for row in rows]
            sort = sort.replace("outcome", "shown")
        pages = max(-(-len(rows) // PAGE_SIZE), 1)
        page = min(max(page, 1), pages)
        shown = _sorted(rows, sort or "-started_at")[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
        listed = self.experiments.folders[:PAGE_SIZE]
        models = Counter(row["model"] for row in everything if row["model"])
        return {
            "runs": [
                brief(row) | {"parent_id": self.parent_of(row), "verdict": verdicts[row["id"]]}
                for row in shown
            ],
            "total": len(rows),
            "indexed": len(everything),
            "page": page,
            "pages": pages,
            "outcomes": {name: counts[name] for name in OUTCOMES if counts[name]},
            "models": sorted(name for name, _ in models.most_common(PAGE_SIZE)),
            "verdicts": Counter(filter(None, verdicts.values())),
            "experiments": [self.id_of(folder) for folder in listed],
            "experiment_progress": {
                self.id_of(s.folder): s.progress for s in self.experiments.readable(listed)
            },
            "progress": self.progress,
        }

    def parent_of(self, row: Json) -> str | None:
        if not row["parent"]:
            return None
        sibling = os.path.join(os.path.dirname(row["id"]), row["parent"])
        if self.rows.get(sibling, {}).get("run_id") == row["parent"]:
            return str(sibling)
        named = [i for i, other in self.rows.copy().items() if other["run_id"] == row["parent"]]
        return named[0] if len(named) == 1 else None

    def descendants_of(self, row: Json) -> list[Json]:
        """The forks and later turns of a run."""
        rows = [other for other in self.rows.copy().values() if other["parent"] == row["run_id"]]
        return [brief(other) for other in rows[:PAGE_SIZE] if self.parent_of(other) == row["id"]]

    def _scan(self) -> bool:
        started, has_changed = time.monotonic(), False
        folders = walk(self.root)
        runs = {self.id_of(folder): folder for folder, is_run in folders if is_run}
        others = (f for f, is_run in folders if not is_run and os.access(f, os.X_OK))
        self.experiments.folders = [folder for folder in others if is_experiment(folder)]
        if self.progress is not None:
            self.experiments.prepare()
            self.has_read_experiments.set()
        for run_id in self.rows.keys() - runs.keys():
            del self.rows[run_id], self._signatures[run_id]
        for done, (run_id, folder) in enumerate(runs.items()):
            has_changed |= self._update(run_id, folder)
            if self.progress is not None:
                self.progress = (done + 1, len(runs))
        now = time.monotonic()
        self._next_scan = now + min(max(4 * (now - started), 1), 5)
        return has_changed

    def _update(self, run_id: str, folder: str) -> bool:
        signature = [
            self._stamp(f"{folder}/{RunFolder.MANIFEST}"),
            self._stamp(f"{folder}/{RunFolder.EVENTS}"),
        ]
        if signature == self._signatures.get(run_id) and self.rows[run_id]["outcome"] != "running":
            return False
        if "outside" in signature:
            self._signatures.pop(run_id, None)
            return self.rows.pop(run_id, None) is not None
        row, _ = summarise(folder)
        for key in TEXTS:
            row[key] = row[key] and row[key][:_KEPT_CHARS]
        row["id"] = run_id
        self.rows[run_id], self._signatures[run_id] = row, signature
        self._checked.discard(run_id)
        return True

    def _check_journals(self) -> None:
        """A scan reads only the end of a journal. The rest is read here, a few runs at a time."""
        deadline = time.monotonic() + _CHECK_SECONDS
        unchecked = [self.rows[run_id] for run_id in self.rows.keys() - self._checked]
        for row in _sorted(unchecked, "-started_at"):
            if time.monotonic() > deadline:
                return
            self._checked.add(row["id"])
            if row["outcome"] not in ("running", "damaged") and (
                problem := self._damage(row["id"])
            ):
                self.rows[row["id"]] = row | {"outcome": "damaged", "problem": problem}

    def _damage(self, run_id: str) -> str | None:
        folder = self._folder_of(run_id)
        if not all(
            is_inside(f"{folder}/{part}", self.root)
            for part in (RunFolder.MANIFEST, RunFolder.EVENTS, RunFolder.ASSETS)
        ):
            return None
        try:
            for _ in RunDir(folder).sound_steps():
                pass
        except TraceError as error:
            return str(error).removeprefix(folder).lstrip("/: ")
        return None

    def _stamp(self, path: str) -> Any:
        try:
            found = os.lstat(path)
            if stat.S_ISLNK(found.st_mode):
                if not is_inside(path, self.root):
                    return "outside"
                found = os.stat(path)
        except OSError:
            return None  # reading it will tell why
        return [found.st_mtime_ns, found.st_size]

    def _cache_file(self) -> Path:
        name = hashlib.sha256(os.fsencode(self.root)).hexdigest()[:32]
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        return Path(home, "qita", f"index-{_CACHE_VERSION}-{name}.json")

    def _load_cache(self) -> None:
        try:
            saved = json.loads(self._cache_file().read_bytes())
            rows = {row["id"]: row for row, _ in saved}
            self.rows, self._signatures = rows, {row["id"]: mark for row, mark in saved}
        except (OSError, ValueError, TypeError, KeyError) as error:
            log.debug("qita builds its index anew: %s", error)

    def _save_cache(self) -> None:
        with self._scanning:
            saved = [(row, self._signatures[run_id]) for run_id, row in self.rows.items()]
        try:
            self._cache_file().parent.mkdir(0o700, parents=True, exist_ok=True)
            write_atomically(self._cache_file(), json.dumps(saved).encode())
        except OSError as error:
            log.warning("qita could not save its index, and will build it again: %s", error)


def _matches(row: Json, words: list[str]) -> bool:
    text = "\n".join(row[key] or "" for key in _SEARCHED).casefold()
    return all(word in text for word in words)


def _sorted(rows: list[Json], sort: str) -> list[Json]:
    """Runs that lack the value come last, but damaged ones lead the board so as to be seen."""
    key = sort.lstrip("-")
    known = [row for row in rows if row[key] is not None]
    known.sort(key=lambda row: row[key], reverse=sort.startswith("-"))
    unknown = [row for row in rows if row[key] is None]
    return unknown + known if sort == "-started_at" else known + unknown
