"""HTTP as servers really write it, byte by byte, and what each connection is then good for."""

import base64
import gzip
import json
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest
from models.wire import HELLO, served

from qitos import ConfigError
from qitos.models import OpenAICompatibleModel
from qitos.sdk import Message, ModelError
from support.http import certified_as, completion, serve

BODY = json.dumps(completion("ok")).encode()
SIZED = b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
OK = b"HTTP/1.1 200 OK\r\n"
WHOLE = OK + SIZED
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
HANG_UP = object()


def chunks(data, size, after_size=b""):
    pieces = [*(data[at : at + size] for at in range(0, len(data), size)), b""]
    return b"".join(b"%x%s\r\n%s\r\n" % (len(piece), after_size, piece) for piece in pieces)


@contextmanager
def raw(*answers, reads_body=True, **options):
    """A model whose server writes each answer's pieces as they are, and then the last again."""
    waiting = list(answers)

    class Handler(socketserver.StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self):
            server.connections += 1
            with suppress(ConnectionError):
                while self.answer():
                    pass

        def answer(self):
            head = b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n"), b""))
            if head and reads_body:
                server.bodies.append(self.rfile.read(int(head.split(b"content-length:")[1])))
            for piece in (waiting.pop(0) if waiting[1:] else waiting[0]) if head else [HANG_UP]:
                if piece is HANG_UP:
                    with suppress(OSError):
                        self.connection.shutdown(socket.SHUT_RDWR)
                    server.has_hung_up.set()
                    return False
                self.wfile.write(piece)
            return True

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.connections, server.bodies = True, 0, []
        server.has_hung_up = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}/v1"
        yield OpenAICompatibleModel("m", base_url=url, max_retries=0, **options), server
        server.shutdown()


PACKED = gzip.compress(BODY)
KEPT_ALIVE = {
    "sized": [WHOLE],
    "a byte at a time": [bytes([byte]) for byte in WHOLE],
    "chunked": [CHUNKED + chunks(BODY, 7)],
    "chunk extensions": [CHUNKED + chunks(BODY, 7, b";x=y")],
    "spaces after sizes": [CHUNKED + chunks(BODY, 7, b"  ")],
    "trailers": [CHUNKED + chunks(BODY, 50)[:-2] + b"X-Cost: 1\r\n\r\n"],
    "chunked and sized": [OK + b"Content-Length: 3\r\n" + CHUNKED[len(OK) :] + chunks(BODY, 9)],
    "100 and 103 first": [b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 X\r\nA: b\r\n\r\n", WHOLE],
    "no reason": [b"HTTP/1.1 200\r\n" + SIZED],
    "bare line feeds": [WHOLE.replace(b"\r\n", b"\n")],
    "odd headers": [OK + b"X-A: caf\xe9\r\nX-B:\r\nX-C: a\r\n folded\r\n" + SIZED],
    "gzip": [OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(PACKED), PACKED],
}
USED_ONCE = {
    "ended by closing": [OK + b"\r\n", BODY, HANG_UP],
    "HTTP/1.0": [b"HTTP/1.0 200 OK\r\n" + SIZED],
    "says close": [OK + b"Connection: close\r\n" + SIZED],
    "rubbish after": [WHOLE + b"rubbish"],
    "a second response": [WHOLE + WHOLE.replace(b'"ok"', b'"no"')],
}


@pytest.mark.parametrize("name", [*KEPT_ALIVE, *USED_ONCE])
def test_each_way_to_write_a_response_is_read(name):
    with raw((KEPT_ALIVE | USED_ONCE)[name]) as (llm, server):
        assert [llm(HELLO), llm(HELLO)] == ["ok", "ok"]
    assert server.connections == (1 if name in KEPT_ALIVE else 2)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ([HANG_UP], "closed it before it replied"),
        ([OK, HANG_UP], "closed it before it replied"),
        ([WHOLE[:-1], HANG_UP], "closed it before the end"),
        ([CHUNKED + chunks(BODY, 7)[:-5], HANG_UP], "closed it before the end"),
        ([b"SSH-2.0-OpenSSH\r\n"], "does not speak HTTP"),
        ([b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2\r\n\r\n"], "not speak"),
        ([OK, b"X: y\r\n" * 40_000], "headers do not end"),
        ([OK + b"Content-Encoding: gzip\r\n" + SIZED], "broke"),
        ([WHOLE[:-1]], "timed out"),
    ],
)
def test_a_broken_response_is_an_error_and_leaves_nothing_for_the_next(answer, cause):
    with raw(answer, [WHOLE], timeout=1 if cause == "timed out" else 30) as (llm, _):
        with pytest.raises(ModelError, match=cause):
            llm(HELLO)
        assert llm(HELLO, timeout=30) == "ok"


def test_a_connection_that_the_server_closed_while_idle_is_not_used():
    with raw([WHOLE, HANG_UP]) as (llm, server):
        assert llm(HELLO) == "ok"
        assert server.has_hung_up.wait(30)
        assert llm(HELLO) == "ok"
    assert len(server.bodies) == 2


def test_a_refusal_that_comes_before_the_request_is_read_is_reported():
    refusal = b"HTTP/1.1 413 Too Large\r\nContent-Length: 7\r\n\r\ntoo big"
    with raw([refusal, HANG_UP], reads_body=False) as (llm, _), pytest.raises(ModelError) as error:
        llm("x" * 30_000_000)
    assert "413: too big" in str(error.value)


def test_a_conversation_larger_than_a_socket_holds_arrives_whole():
    messages = []
    with raw([WHOLE]) as (llm, server):
        for number in range(40):
            messages.append(Message(role="user", content=f"{number} é " * number**2 * 100))
            llm(messages)
            assert json.loads(server.bodies.pop())["messages"] == messages


def test_a_login_in_the_address_is_sent_as_basic():
    with serve(lambda _: completion("ok")) as server:
        url = server.url.replace("//", "//me:p%40ss-w0rd@")
        OpenAICompatibleModel(base_url=url)(HELLO)
    [request] = server.requests
    assert request.headers["authorization"] == "Basic " + base64.b64encode(b"me:p@ss-w0rd").decode()
    assert request.headers["host"] == server.url.removeprefix("http://")


@pytest.mark.parametrize("name", ["a b", "a:b", "", "Content-Length", "X\r\nY"])
def test_a_header_that_would_spoil_the_request_is_refused(name):
    with served(completion("ok"), extra_headers={name: "1"}) as (llm, server):
        with pytest.raises(ConfigError, match="header"):
            llm(HELLO)
        assert not server.requests


def test_the_variables_of_openais_sdk_give_the_headers_that_they_give_there(monkeypatch):
    import openai

    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: a: b\nnothing\n OpenAI-Project : p2")
    with served(completion("ok"), api_key="k") as (llm, server):
        llm(HELLO)
        with openai.OpenAI(api_key="k", base_url=llm.base_url) as sdk:
            sdk.chat.completions.create(model="m", messages=HELLO)
    ours, theirs = (request.headers for request in server.requests)
    compared = ours.keys() - {"user-agent", "content-length"}
    assert {"openai-organization", "openai-project", "x-team", "authorization"} <= compared
    assert {name: ours[name] for name in compared} == {name: theirs[name] for name in compared}


def test_tls_is_verified_against_the_name(monkeypatch):
    context = certified_as("localhost")
    ask = (
        "import sys; from qitos.models import OpenAICompatibleModel as M;"
        "llm = M(base_url=sys.argv[1]); print(llm('a'), llm('b' * 3_000_000))"
    )

    def asked(url):
        done = subprocess.run([sys.executable, "-c", ask, url], capture_output=True, text=True)
        return done.stdout + done.stderr

    handlers = set()

    def answer(request):
        handlers.add(threading.current_thread())
        return completion(str(len(request.json["messages"][0]["content"])))

    with serve(answer, tls=context) as server:
        url = server.url.replace("127.0.0.1", "localhost")
        assert "CERTIFICATE_VERIFY_FAILED" in asked(url)
        monkeypatch.setenv("SSL_CERT_FILE", "cert")
        assert asked(url) == "1 3000000\n"
        assert "mismatch" in asked(server.url)
    assert len(handlers) == 1
