"""A run and its child agents as one HTML file."""

from __future__ import annotations

import os
from collections.abc import Iterator

from qitos.qita._experiments.store import Experiments
from qitos.qita._experiments.trial import trial_view
from qitos.qita._forks import fork_view
from qitos.qita.pages import offline_page
from qitos.qita.reading import Json
from qitos.qita.run import RunDir
from qitos.qita.step import images_in
from qitos.qita.views import RunViews


def run_as_html(run: RunDir) -> str:
    views, runs, images = RunViews(run.path), {}, {}
    for member in _family(views, run):
        runs[views.id_of(member.path)] = data = _whole_run(views, member)
        shown = [
            image for step in data["steps"] for image in step["images"] + step["images_before"]
        ]
        for image in {*shown, *images_in(data["inspection"])}:
            images[image] = member.image_url(image)
    return offline_page({"view": "run", "runs": runs, "images": images})


def _family(views: RunViews, run: RunDir) -> Iterator[RunDir]:
    yield run
    for child in views.children(run):
        yield from _family(views, child)


def _whole_run(views: RunViews, run: RunDir) -> Json:
    header = views.header(run) | trial_view(Experiments(views.root), run, views.root)
    # The file travels, and the author's folders mean nothing elsewhere.
    header |= fork_view(run, relative_to=os.path.dirname(views.root))
    return {
        "header": header,
        "steps": views.steps(run, 0, None),
        "chart": views.chart(run),
        "inspection": views.inspection(run),
    }
