"""The data behind the search page, and behind the search of one run."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator

from qitos.qita._search import Hit, Search
from qitos.qita.index import Index
from qitos.qita.reading import Json, is_inside
from qitos.qita.run import RunDir, walk
from qitos.qita.summary import brief, summarise
from qitos.sdk import RunFolder

_PAGE_RUNS, _HITS_OF_EACH, _HITS_OF_ONE = 30, 4, 500


def search_view(index: Index, folder: str, phrase: str, page: int) -> Json:
    """``total`` counts the runs that have the phrase, and ``unread`` those that are damaged."""
    folders = [found for found, is_run in walk(folder) if is_run] if phrase.strip() else []
    matching: list[tuple[str, Iterator[Hit] | None]] = []
    unread = []
    first = (max(page, 1) - 1) * _PAGE_RUNS
    for run_dir, hit, rest in Search(phrase).in_runs(folders, index.root) if folders else ():
        if hit.is_damage:
            unread.append({"id": index.id_of(run_dir), "problem": hit.before})
        else:  # the rest of a run is read only if it is shown
            is_shown = first <= len(matching) < first + _PAGE_RUNS
            matching.append((run_dir, itertools.chain([hit], rest) if is_shown else None))
    verdict = index.experiments.verdicts()

    def result(run_dir: str, hits: Iterator[Hit]) -> Json:
        is_ours = is_inside(f"{run_dir}/{RunFolder.MANIFEST}", index.root)
        row = brief(summarise(run_dir)[0]) if is_ours else {"outcome": "damaged"}
        about = {key: row.get(key) for key in ("task", "outcome")}
        about |= {"id": index.id_of(run_dir), "verdict": verdict(run_dir, row)}
        return about | _first(hits, _HITS_OF_EACH)

    return {
        "place": os.path.basename(folder),
        "q": phrase,
        "runs": [result(run_dir, hits) for run_dir, hits in matching if hits],
        "total": len(matching),
        "unread": unread[:_PAGE_RUNS],
        "unread_count": len(unread),
        "page": max(page, 1),
        "pages": max(-(-len(matching) // _PAGE_RUNS), 1),
    }


def hits_view(run: RunDir, phrase: str) -> Json:
    return _first((hit for hit in Search(phrase).in_run(run) if not hit.is_damage), _HITS_OF_ONE)


def _first(hits: Iterator[Hit], count: int) -> Json:
    taken = [vars(hit) for hit in itertools.islice(hits, count + 1)]
    return {"hits": taken[:count], "has_more": len(taken) > count}
