"""A loopback HTTP server whose behaviour is one function."""

import json
import ssl
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.programs import require_program


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    """``body`` is JSON data, text, bytes, or an iterator of bytes that is sent as it comes."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, body)
        self.server.requests.append(request)
        reply = self.server.answer(request)
        try:
            self.send(reply if isinstance(reply, Reply) else Reply(reply))
        except ConnectionError:  # clients under test hang up on purpose
            self.close_connection = True

    def send(self, reply):
        body, headers = reply.body, {}
        if isinstance(body, dict | list):
            body, headers = json.dumps(body), {"Content-Type": "application/json"}
        if isinstance(body, Iterator):
            headers["Connection"] = "close"
        else:
            body = [body.encode() if isinstance(body, str) else body]
            headers["Content-Length"] = len(body[0])
        self.send_response(reply.status)
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        for chunk in body:
            self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *args):
        pass


@contextmanager
def serve(answer, tls=None):
    """Serve ``answer(request) -> Reply | body``. The server has ``url`` and ``requests``."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.answer, server.requests = answer, []
    server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def certified_as(name):
    """A server's TLS context. Its self-signed certificate is written to the file ``cert``."""
    require_program("openssl")
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key"
    make += f" -out cert -subj /CN={name} -addext subjectAltName=DNS:{name}"
    subprocess.run(make.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert", "key")
    return context


def completion(content=None, *, finish_reason="stop", usage=None, **message):
    """The body of a chat completion."""
    message = {"role": "assistant", "content": content, **message}
    body = {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}
    return body | ({"usage": usage} if usage else {})
