"""The text browser. Its search engine and archive are loopback servers of the tests' own."""

import sys
from urllib.parse import parse_qs, urlsplit

import pytest

import qitos
from qitos import Action
from qitos.core.errors import ToolError
from qitos.kit import TextWebEnv
from qitos.kit.tool import PageDown, VisitURL
from support.agents import CallsInOrder, run_tools
from support.http import Reply, serve
from support.pdf import make_pdf

LINES = [f"line {n}{' Needle' * (n in (12, 25))}" for n in range(1, 26)]
ARTICLE = (
    f"<title>Long</title><p>{'word ' * 39}split phrase and <a href='/log'>a link</a> {'字' * 500}"
)


@pytest.fixture
def site():
    def answer(request):
        url = urlsplit(request.path)
        query = parse_qs(url.query)
        if url.path == "/search":
            hits = [{"title": "T", "url": f"{server.url}/log", "content": query["q"][0]}]
            return {"results": hits * 3}
        if url.path == "/available":
            closest = {"url": f"{server.url}/log", "timestamp": "20190304050607"}
            return {"archived_snapshots": {"closest": closest} if query["url"] == ["old"] else {}}
        return server.pages.get(url.path, Reply(status=404))

    with serve(answer) as server:
        server.pages = {
            "/log": "\n".join(LINES),
            "/article": Reply(ARTICLE, headers={"Content-Type": "text/html"}),
            "/paper": make_pdf("Paper", "Abstract", "Results"),
            "/private/search": Reply(status=403),
        }
        server.env = {
            "use": "text-web",
            "page_window_lines": 10,
            "search_url": server.url,
            "archive_url": f"{server.url}/available",
        }
        server.visit = lambda path: ("visit_url", {"url": server.url + path})
        yield server


def browse(site, *calls, **options):
    return run_tools("text-browser", *calls, env=site.env | options)


def test_paging_shows_each_line_once(site):
    down, up = ("page_down", {}), ("page_up", {})
    views = browse(site, site.visit("/log"), down, down, down, ("page_up", {"lines": 15}), up, up)
    assert "\n".join(view["content"] for view in views[:3]) == "\n".join(LINES)
    assert [view["first_line"] for view in views] == [1, 11, 21, 21, 6, 1, 1]
    assert "end of the page" in views[3]["note"]
    assert "top of the page" in views[6]["note"]
    assert len(site.requests) == 1


def test_finding_moves_to_each_match_and_wraps_around(site):
    find, following = ("find_in_page", {"keyword": "needle"}), ("find_next", {})
    absent = ("find_in_page", {"keyword": ".*"})
    _, *hits, miss = browse(site, site.visit("/log"), find, following, following, absent)
    assert [(hit["match_line"], hit["matches"]) for hit in hits] == [(12, 2), (25, 2), (12, 2)]
    assert all("Needle" in hit["content"] for hit in hits)
    assert "first again" in hits[2]["note"]
    assert (miss["status"], miss["matches"]) == ("success", 0)


def test_long_lines_are_wrapped_and_phrases_found_across_breaks_and_links(site):
    finds = [("find_in_page", {"keyword": k}) for k in ("split phrase", "and a link", "字" * 300)]
    page, *hits = browse(site, site.visit("/article"), *finds)
    assert page["title"] == "Long"
    assert f"[a link]({site.url}/log)" in page["content"]
    assert "split\nphrase" in page["content"]
    assert max(map(len, page["content"].splitlines())) == 200
    assert page["content"].count("字") == 500
    assert [hit["matches"] for hit in hits] == [1, 1, 1]


def test_a_pdf_and_a_relative_link(site):
    _, paper = browse(site, site.visit("/log"), ("visit_url", {"url": "/paper"}))
    assert (paper["title"], paper["content"]) == (
        "Paper",
        "[Page 1]\nAbstract\n\n[Page 2]\nResults",
    )


def test_errors_say_what_to_do_and_leave_the_page_open(site):
    down = ("page_down", {})
    closed, _, early, lost, view = browse(
        site, down, site.visit("/log"), ("find_next", {}), site.visit("/nowhere"), down
    )
    assert "visit_url first" in closed["error"]
    assert "find_in_page first" in early["error"]
    assert "HTTP 404" in lost["error"]
    assert view["first_line"] == 11


def test_the_rules_bind_pages_but_not_the_configured_search_server(site):
    search = ("web_search", {"query": "a&format=html #é", "max_results": 2})
    found, refused = browse(site, search, site.visit("/log"), block_private=True)
    hit = {"title": "T", "url": f"{site.url}/log", "snippet": "a&format=html #é"}
    assert found["results"] == [hit, hit]
    assert "private address" in refused["error"]
    [request] = site.requests
    assert parse_qs(urlsplit(request.path).query)["format"] == ["json"]


def test_searxng_without_json_gets_a_hint(site):
    [result] = browse(site, ("web_search", {"query": "x"}), search_url=f"{site.url}/private/")
    assert "search.formats" in result["error"]


def test_ddgs_searches_when_no_server_is_set(site, monkeypatch):
    class OfflineDDGS:
        def __init__(self, timeout):
            pass

        def text(self, query, max_results):
            if query == "throttled":
                raise pytest.importorskip("ddgs.exceptions").DDGSException("No results found.")
            return [{"title": query, "href": "https://a.example", "body": "b"}]

    monkeypatch.setattr("ddgs.DDGS", OfflineDDGS)
    search = ("web_search", {"query": "q"})
    [found] = browse(site, search, search_url=None)
    assert found["results"] == [{"title": "q", "url": "https://a.example", "snippet": "b"}]
    [doubted] = browse(site, ("web_search", {"query": "throttled"}), search_url=None)
    assert "engines refused" in doubted["error"]
    [fenced] = browse(site, search, search_url=None, allowed_hosts=["a.example"])
    assert "would not keep to allowed_hosts" in fenced["error"]
    monkeypatch.setitem(sys.modules, "ddgs", None)
    assert "qitos-envs[ddgs]" in browse(site, search, search_url=None)[0]["error"]


def test_the_archive(site):
    copy, none, bad = browse(
        site,
        ("archive_search", {"url": "old", "date": "2019-03"}),
        ("archive_search", {"url": "new"}),
        ("archive_search", {"url": "old", "date": "03/04/2019"}),
    )
    assert site.requests[0].path == "/available?url=old&timestamp=201903"
    assert (copy["archived_on"], copy["total_lines"]) == ("2019-03-04", 25)
    assert "no copy of new" in none["error"]
    assert "YYYY-MM-DD" in bad["error"]


def test_a_rerun_needs_no_server_and_a_fork_finds_its_place_again(site):
    agent = CallsInOrder([site.visit("/log"), *[("page_down", {})] * 2], toolset=["text-browser"])
    run = agent.run("Read.", env=site.env, return_state=True)
    assert qitos.rerun(run.run_dir, agent, env=site.env).matched
    assert len(site.requests) == 1

    def last_view():
        return qitos.fork(run.run_dir, agent, step=2, env=site.env).records[-2].action_results[0]

    assert last_view() == run.records[2].action_results[0]
    site.pages["/log"] += "\none more"
    assert "has changed" in last_view()["note"]


def test_another_env_is_a_mismatch():
    agent = CallsInOrder([("page_down", {})], toolset=["text-browser"])
    run = agent.run("Read.", env="host", return_state=True, trace=False)
    assert run.state.stop_reason == "env_capability_mismatch"


def test_the_env_takes_the_calls_as_actions_and_reset_closes_the_page(site):
    env = TextWebEnv(page_window_lines=2)
    env.reset()
    step = env.step(Action(*site.visit("/log")))
    assert step.observation.data["content"] == "line 1\nline 2"
    assert env.observe().data == {"open_page": f"{site.url}/log"}
    assert "lines" in env.step(Action("page_down", {"lines": "many"})).error
    assert env.reset().data == {}
    assert env.has_ops("file")


def test_the_tools_run_by_themselves_on_the_env_that_they_are_given(site):
    url, context = f"{site.url}/log", {"env": TextWebEnv(page_window_lines=10)}
    assert VisitURL().run(url, runtime_context=context)["first_line"] == 1
    assert PageDown().run(runtime_context=context)["first_line"] == 11
    with pytest.raises(ToolError, match='"visit_url" needs an env with "browser" ops'):
        VisitURL().run(url=url)
