"""The HTTP tools, against loopback servers of the tests' own."""

import gzip
import itertools
import socket
import threading
import time
import tracemalloc
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from qitos.core.errors import ToolError
from qitos.core.message import image_part
from qitos.kit.tool.web import HTTPGet, HTTPPost, HTTPRequest
from qitos.kit.toolset import web_tools
from support.agents import run_tools
from support.http import Reply, certified_as, serve
from support.pdf import make_pdf

HTML = {"Content-Type": "text/html"}


def redirect(location, status=302, **headers):
    return Reply(status=status, headers={"Location": location, **headers})


@pytest.fixture
def made_up_names(monkeypatch):
    """A resolver that knows site.test, on loopback, and asks nobody."""
    real, asked = socket.getaddrinfo, []

    def resolve(host, *args, **kwargs):
        asked.append(host)
        if host not in ("site.test", "127.0.0.1"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real("127.0.0.1", *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setenv("no_proxy", "site.test")
    return asked


def test_the_preset_through_the_engine():
    page = "<title>Docs</title><h1>Intro</h1><p>See <a href='b (1)'>more</a>.<script>x()</script>"
    with serve(lambda request: Reply(page, headers=HTML)) as server:
        got, posted, put, fetched, extracted = run_tools(
            "web",
            ("http_get", {"url": f"{server.url}/?a=1", "params": {"q": "x&y é"}}),
            ("http_post", {"url": server.url, "json_data": {"n": 1}}),
            ("http_request", {"method": "put", "url": server.url, "data": {"k": "v w"}}),
            ("web_fetch", {"url": f"{server.url}/docs/a"}),
            ("extract_web_text", {"html": page}),
        )
    get, post, form, _ = server.requests
    assert get.path == "/?a=1&q=x%26y+%C3%A9"
    assert get.headers["user-agent"] == "QitOS-WebTool/1.0"
    assert (post.json, form.method, form.body) == ({"n": 1}, "PUT", b"k=v+w")
    assert (got["status_code"], got["content"], got["truncated"]) == (200, page, False)
    assert got["headers"]["content-type"] == "text/html"
    assert "date" not in got["headers"]
    assert posted["status"] == put["status"] == "success"
    assert fetched["content"] == f"# Intro\n\nSee [more]({server.url}/docs/b%20%281%29)."
    assert (extracted["title"], extracted["content"]) == ("Docs", "Intro\n\nSee more.")


def test_an_error_status_is_a_failure_that_keeps_its_body():
    with serve(lambda request: Reply({"why": "gone"}, 404)) as server:
        calls = [(name, {"url": server.url}) for name in ("http_get", "web_fetch")]
        for result in run_tools("web", *calls):
            assert (result["status"], result["status_code"]) == ("error", 404)
            assert "HTTP 404 Not Found" in result["error"]
            assert "gone" in result["content"]


def test_web_fetch_pages_through_text_and_reads_pdfs_and_images():
    replies = {
        "/text": Reply("abcdefghij"),
        "/pdf": Reply(make_pdf("Paper", "First page", "Second page")),
        "/png": Reply(b"\x89PNG", headers={"Content-Type": "image/png"}),
        "/zip": Reply(b"PK\x03\x04\0\0"),
    }
    call = web_tools().call
    with serve(lambda request: replies[request.path]) as server:
        first = call("web_fetch", url=f"{server.url}/text", max_chars=6)
        rest = call("web_fetch", url=f"{server.url}/text", offset=first["next_offset"])
        assert (first["content"], first["truncated"]) == ("abcdef", True)
        assert (rest["content"], rest["truncated"]) == ("ghij", False)
        pdf = call("web_fetch", url=f"{server.url}/pdf")
        assert pdf["content"] == "[Page 1]\nFirst page\n\n[Page 2]\nSecond page"
        assert call("web_fetch", url=f"{server.url}/png")["content"] == image_part(b"\x89PNG")
        assert "binary data" in call("http_get", url=f"{server.url}/zip")["content"]
        with pytest.raises(ToolError, match="not text"):
            call("web_fetch", url=f"{server.url}/zip")


def test_a_compression_bomb_is_cut_off_without_being_inflated():
    bomb = gzip.compress(b"a" * 2**24) * 64  # a gigabyte
    with serve(lambda request: Reply(bomb, headers={"Content-Encoding": "gzip"})) as server:
        HTTPGet().run(server.url)  # imports happen outside the measurement
        tracemalloc.start()
        result = HTTPGet().run(server.url, max_content_chars=50)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (result["content"], result["truncated"]) == ("a" * 50, True)
    assert peak < 20e6


def test_an_endless_body_is_cut_off():
    with serve(lambda request: Reply(itertools.repeat("é".encode() * 999))) as server:
        result = HTTPGet().run(server.url, max_content_chars=7)
    assert (result["content"], result["truncated"]) == ("é" * 7, True)


def drip():
    while True:
        time.sleep(0.02)
        yield b"."


@pytest.mark.parametrize(
    "answer",
    [lambda request: Reply(drip()), lambda request: time.sleep(0.1) or redirect("/again")],
    ids=["slow body", "slow redirects"],
)
def test_the_timeout_is_for_the_whole_request(answer):
    with serve(answer) as server, pytest.raises(ToolError, match=r"timed out after 0\.4 seconds"):
        HTTPGet(timeout=0.4).run(server.url)


@pytest.mark.parametrize(("method", "sent"), [("GET", 3), ("POST", 1), ("PATCH", 1)])
def test_only_safe_requests_are_retried(method, sent):
    with serve(lambda request: Reply("busy", 503)) as server:
        result = HTTPRequest(backoff_factor=0.001).run(method, server.url)
    assert (result["status_code"], len(server.requests)) == (503, sent)


@pytest.mark.parametrize(("method", "sent"), [("GET", 3), ("POST", 1)])
def test_a_broken_answer_is_retried_only_if_safe(method, sent):
    cut_off = {"Content-Length": 99}
    with (
        serve(lambda request: Reply(iter([b"half"]), headers=cut_off)) as server,
        pytest.raises(ToolError, match="failed"),
    ):
        HTTPRequest(backoff_factor=0.001).run(method, server.url)
    assert len(server.requests) == sent


def test_a_retry_succeeds_and_a_long_retry_after_is_not_waited_for():
    replies = iter([Reply(status=502), Reply("fine"), Reply(b"", 429, {"Retry-After": 3600})])
    with serve(lambda request: next(replies)) as server:
        assert HTTPGet(backoff_factor=0.001).run(server.url)["content"] == "fine"
        assert HTTPGet().run(server.url)["status_code"] == 429


def test_a_post_is_not_repeated_when_the_page_it_redirects_to_fails():
    with serve(lambda r: redirect("/done", 303) if r.method == "POST" else Reply(b"", 503)) as s:
        HTTPPost(backoff_factor=0.001).run(s.url, data="order")
    assert [request.method for request in s.requests] == ["POST", "GET", "GET", "GET"]


def test_credentials_follow_a_redirect_only_within_the_origin():
    secrets = {"Authorization": "Bearer t", "Cookie": "a=b", "X-Custom": "k"}
    with (
        serve(lambda request: "landed") as other,
        serve(lambda r: redirect("/next" if r.path == "/" else other.url)) as home,
    ):
        result = HTTPGet(headers=secrets).run(home.url, headers={"Accept": "text/x"})
    names = {name.lower() for name in secrets}
    assert all(names <= request.headers.keys() for request in home.requests)
    assert not names & other.requests[0].headers.keys()
    assert other.requests[0].headers["accept"] == "text/x"
    assert (result["content"], result["url"]) == ("landed", other.url)


def test_a_password_in_the_url_is_used_and_neither_shown_nor_passed_on():
    with serve(lambda request: "ok") as other, serve(lambda r: redirect(other.url)) as home:
        url = home.url.replace("//", "//me:pw@")
        assert HTTPGet().run(url, allow_redirects=False)["url"] == home.url
        HTTPGet().run(url)
    assert home.requests[0].headers["authorization"] == "Basic bWU6cHc="
    assert "authorization" not in other.requests[0].headers


def test_a_cookie_lasts_for_the_redirects_of_one_call():
    def answer(request):
        return "in" if "cookie" in request.headers else redirect("/", **{"Set-Cookie": "s=1"})

    tool = HTTPGet()
    with serve(answer) as server:
        assert [tool.run(server.url)["content"] for _ in range(2)] == ["in", "in"]
    assert len(server.requests) == 4


def test_a_configured_token_stays_out_of_results():
    token = "only-for-" + "the-echo-test"
    with serve(lambda request: request.headers["authorization"].split()[1]) as server:
        toolset = {"use": "web", "headers": {"Authorization": f"Bearer {token}"}}
        [result] = run_tools(toolset, ("http_get", {"url": server.url}))
    assert result["content"] == "[redacted]"


def test_redirects_are_bounded_and_checked():
    with serve(lambda request: "never") as other:
        targets = {"/loop": "/loop", "/out": other.url, "/ftp": other.url.replace("http", "ftp")}
        with serve(lambda request: redirect(targets[request.path])) as home:
            tool = HTTPGet(allowed_hosts=[home.url.removeprefix("http://")])
            for path, error in [("loop", "10 redirects"), ("out", "allowed"), ("ftp", "Only http")]:
                with pytest.raises(ToolError, match=error):
                    tool.run(f"{home.url}/{path}")
    assert not other.requests


def test_a_name_is_looked_up_once_and_its_address_is_checked(made_up_names):
    with serve(lambda request: request.headers["host"]) as server:
        host = f"site.test:{server.server_port}"
        assert HTTPGet().run(f"http://{host}/")["content"] == host
        assert made_up_names.count("site.test") == 1
        with pytest.raises(ToolError, match=r"site\.test is a private address"):
            HTTPGet(block_private=True).run(f"http://{host}/")
    assert len(server.requests) == 1


def test_the_proxy_variables_are_honoured(made_up_names, monkeypatch):
    with serve(lambda request: request.path) as proxy, serve(lambda request: "direct") as local:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert HTTPGet().run("http://far.test/a")["content"] == "http://far.test/a"
        assert HTTPGet().run(local.url)["content"] == "direct"


@pytest.mark.parametrize("host", ["127.0.0.1", "site.test"])
def test_a_public_host_cannot_redirect_to_a_private_one(made_up_names, monkeypatch, host):
    """The public host is played by a proxy on loopback, which alone knows far.test."""
    with serve(lambda request: "private") as local:
        target = local.url.replace("127.0.0.1", host)
        with serve(lambda request: redirect(target)) as proxy:
            monkeypatch.setenv("http_proxy", proxy.url)
            get = HTTPGet()
            with pytest.raises(ToolError, match=f"redirected to the private address {host}"):
                get.run("http://far.test/")
            assert (len(proxy.requests), local.requests) == (1, [])
            # The same redirect from a private host is followed, and the last call left no mark.
            assert get.run(proxy.url)["content"] == "private"


def test_tls_is_verified_against_the_name(made_up_names, monkeypatch):
    context = certified_as("site.test")
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"https://site.test:{server.server_port}/"
        with pytest.raises(ToolError, match="CERTIFICATE_VERIFY_FAILED"):
            HTTPGet().run(url)
        assert HTTPGet().run(url, verify_tls=False)["status_code"] == 200
        monkeypatch.setenv("SSL_CERT_FILE", str(Path("cert").resolve()))
        assert HTTPGet().run(url)["status_code"] == 200
        with pytest.raises(ToolError, match="mismatch"):
            HTTPGet().run(url.replace("site.test", "127.0.0.1"))
        server.shutdown()


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"headers": {"X": "a\r\nInjected: 1"}}, "headers cannot hold"),
        ({"method": "GET / HTTP/1.1"}, "not an HTTP method"),
        ({"data": "a", "json_data": {"a": 1}}, "not as both"),
        ({"max_content_chars": 0}, "max_content_chars"),
    ],
)
def test_a_bad_request_is_not_sent(arguments, error):
    with serve(lambda request: "no") as server:
        call = {"method": "POST", "url": server.url, **arguments}
        [result] = run_tools("web", ("http_request", call))
    assert error in result["error"]
    assert not server.requests


def test_a_closed_port_is_a_clear_error():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(ToolError, match="ConnectError"):
            HTTPGet(max_retries=0).run(f"http://127.0.0.1:{ours.getsockname()[1]}")
