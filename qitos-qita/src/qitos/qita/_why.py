"""What ``qitos why`` found out about a run, which it keeps inside the run's folder."""

from __future__ import annotations

import os

from qitos.qita.reading import Json, damage_named, id_below, is_inside, number, parse_object
from qitos.qita.run import RunDir, is_run
from qitos.sdk import TraceError, as_text

FOLDER, FILE, FORMAT_VERSION = "why", "why.json", 1

_MAX_FORKS = 12


def why_view(run: RunDir, root: str) -> Json | None:
    """None if the run has not been examined. A file that cannot be read gives a ``problem``."""
    path = f"{run.path}/{FOLDER}/{FILE}"
    if not (os.path.isfile(path) and is_inside(path, root)):
        return None
    try:
        with damage_named(f"{FOLDER}/{FILE}"), open(path, "rb") as stream:
            return _shown(parse_object(stream.read()), run, root)
    except TraceError as error:
        return {"problem": str(error)}


def examined_run(run: RunDir, root: str) -> str | None:
    """The id of the run that ``qitos why`` made this fork of."""
    folder = os.path.dirname(os.path.dirname(run.path))
    above, name = os.path.split(folder)
    return id_below(above, root) if name == FOLDER and is_run(above) else None


def _shown(found: Json, run: RunDir, root: str) -> Json:
    if found["format_version"] > FORMAT_VERSION:
        raise TraceError(f"A later QitOS wrote {FOLDER}/{FILE}. Upgrade QitOS.")

    def fork(won: Json) -> Json:
        folder = os.path.normpath(os.path.join(run.path, won["run_dir"]))
        link = id_below(folder, root) if is_run(folder) else None
        return {"step": int(won["step"]), "did": as_text(won.get("did") or ""), "id": link}

    estimates = [
        {key: number(estimate[key]) for key in ("step", "rollouts", "successes", "estimate")}
        | {"interval": [number(bound) for bound in estimate["interval"]]}
        for estimate in found["estimates"]
    ]
    return {
        **{key: number(found.get(key)) for key in ("step", "steps", "rollouts", "cost")},
        **{key: found.get(key) and as_text(found[key]) for key in ("summary", "lost")},
        "between": [number(step) for step in found.get("between") or ()],
        "notes": [as_text(note) for note in found.get("notes") or ()],
        "estimates": estimates,
        "won": [fork(won) for won in found["won"][:_MAX_FORKS]],
        "won_count": len(found["won"]),
    }
