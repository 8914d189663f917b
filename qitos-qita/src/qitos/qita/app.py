"""The web application: each view is a page with its data inside, and JSON under ``/api``."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.datastructures import QueryParams
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from qitos.qita._experiments import trial
from qitos.qita._experiments.page import experiment_view
from qitos.qita._search_pages import hits_view, search_view
from qitos.qita._why import examined_run
from qitos.qita.diff import diff_runs
from qitos.qita.index import SORT_KEYS, Index
from qitos.qita.pages import SERVED_POLICY, STATIC, served_page, to_json
from qitos.qita.reading import IMAGE_ASSET, Json, NotFound, is_inside
from qitos.qita.run import RunDir
from qitos.qita.views import PAGE_STEPS, RunViews
from qitos.sdk import ConfigError, QitosRuntimeError, RunFolder

_HEADERS = {
    "Content-Security-Policy": SERVED_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

View = Callable[[QueryParams], object]


def create_app(index: Index, home: str | None = None) -> Starlette:
    """``home`` is the page that ``/`` leads to, in place of the board."""
    site = _Site(index)
    board = site.route("/", site.board, "board")
    routes = [
        Route("/", lambda _: RedirectResponse(home)) if home else board,
        site.route("/run", site.run, "run"),
        site.route("/replay", site.run, "replay"),
        site.route("/diff", site.diff, "diff"),
        site.route("/experiment", site.experiment, "experiment"),
        site.route("/search", site.search, "search"),
        site.route("/api/runs", site.board),
        site.route("/api/experiment", site.experiment),
        site.route("/api/search", site.search),
        site.route("/api/hits", site.hits),
        site.route("/api/expected", site.expected),
        site.route("/api/failures", site.failures),
        site.route("/api/run", site.header),
        site.route("/api/steps", site.steps),
        site.route("/api/inspection", site.inspection),
        site.route("/api/chart", site.chart),
        Route("/image", site.image),
        Mount("/static", StaticFiles(directory=STATIC)),
    ]
    hosts = ["127.0.0.1", "localhost"]  # or a page elsewhere could rebind its own name to this port
    middleware = [
        Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False),
        Middleware(BaseHTTPMiddleware, dispatch=_add_headers),
    ]
    return Starlette(routes=routes, middleware=middleware)


async def _add_headers(
    request: Request, call_next: Callable[[Request], Awaitable[Response]]
) -> Response:
    response = await call_next(request)
    response.headers.update(_HEADERS)
    return response


class _Site:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._views = RunViews(index.root)

    def route(self, path: str, view: View, page: str | None = None) -> Route:
        def respond(request: Request) -> Response:
            try:
                status, name, data = 200, page, view(request.query_params)
            except QitosRuntimeError as error:
                status = {NotFound: 404, ConfigError: 400}.get(type(error), 422)
                name, data = "error", {"error": str(error)}
            rescan = BackgroundTask(self._index.refresh_if_due) if view == self.board else None
            if page is None:
                return Response(to_json(data), status, None, "application/json", rescan)
            return HTMLResponse(
                served_page({"view": name, "data": data}), status, None, None, rescan
            )

        return Route(path, respond)

    def board(self, query: QueryParams) -> Json:
        sort = query.get("sort", "")
        if sort and sort.removeprefix("-") not in SORT_KEYS:
            raise ConfigError(f"sort must be one of {', '.join(SORT_KEYS)}.")
        self._index.refresh_if_quick()
        search, outcome, model = (query.get(name, "") for name in ("search", "outcome", "model"))
        number, verdict = _integer(query, "page", 1), query.get("verdict", "")
        page = self._index.page(search, outcome, model, sort, number, verdict)
        return page | {"logdir": os.path.basename(self._index.root)}

    def run(self, query: QueryParams) -> Json:
        self._index.refresh_if_quick()
        header = self.header(query)
        relatives = {
            "parent_id": examined_run(self._open(query), self._index.root)
            or self._index.parent_of(header),
            "descendants": self._index.descendants_of(header),
        }
        return header | relatives

    def header(self, query: QueryParams) -> Json:
        return self._header(self._open(query))

    def _header(self, run: RunDir) -> Json:
        about_trial = trial.trial_view(self._index.experiments, run, self._index.root)
        return self._views.header(run) | about_trial

    def _open(self, query: QueryParams) -> RunDir:
        return self._views.open(query.get("id", "."))

    def steps(self, query: QueryParams) -> list[Json]:
        first = _integer(query, "first", 0)
        end = min(_integer(query, "end", first + PAGE_STEPS), first + 10 * PAGE_STEPS)
        return self._views.steps(self._open(query), first, end)

    def inspection(self, query: QueryParams) -> Json:
        return self._views.inspection(self._open(query), _integer(query, "step", 0))

    def chart(self, query: QueryParams) -> list[Json]:
        return self._views.chart(self._open(query))

    def diff(self, query: QueryParams) -> Json:
        a, b = (self._views.open(query.get(side, ".")) for side in "ab")
        return diff_runs(a.path, b.path) | {"a": self._header(a), "b": self._header(b)}

    def experiment(self, query: QueryParams) -> Json:
        snapshot = self._index.experiments.read(self._views.folder(query.get("id", ".")))
        return experiment_view(self._views, snapshot, query, _integer(query, "page", 1))

    def expected(self, query: QueryParams) -> Json:
        return trial.expected_view(self._index.experiments, self._open(query))

    def failures(self, query: QueryParams) -> Json:
        experiments, among = self._index.experiments, QueryParams(query.get("among", ""))
        return trial.neighbouring_failures(experiments, self._open(query), self._index.root, among)

    def search(self, query: QueryParams) -> Json:
        folder = self._views.folder(query.get("in") or ".")
        page = _integer(query, "page", 1)
        return search_view(self._index, folder, query.get("q", ""), page)

    def hits(self, query: QueryParams) -> Json:
        return hits_view(self._open(query), query.get("q", ""))

    def image(self, request: Request) -> Response:
        name = request.query_params.get("name", "")
        try:
            folder = self._views.folder(request.query_params.get("id", "."))
            path = f"{folder}/{RunFolder.ASSETS}/{name}"
        except NotFound as error:
            return Response(str(error), 404, media_type="text/plain")
        match = IMAGE_ASSET.fullmatch(name)
        if match and is_inside(path, self._index.root) and os.path.isfile(path):
            return FileResponse(path, media_type=f"image/{match[1]}")
        return Response("There is no such image.", 404, media_type="text/plain")


def _integer(query: QueryParams, name: str, default: int) -> int:
    text = query.get(name, str(default))
    if not re.fullmatch(r"[0-9]{1,12}", text):
        raise ConfigError(f"{name} must be a whole number.")
    return int(text)
