import http.client
import json
import os
import threading
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urlencode

from qitos.qita.index import Index
from qitos.qita.server import listen, make_server


def fetch(port, path, method="GET", headers=None, **query):
    """Sends the path as it is, which a browser would not."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request(method, f"{path}?{urlencode(query)}", headers=headers or {})
    response = connection.getresponse()
    body = response.read()
    connection.close()
    return SimpleNamespace(status=response.status, headers=response.headers, body=body)


@contextmanager
def serving(logdir):
    index = Index(os.path.realpath(logdir))
    index.build()
    server = make_server(index)
    with listen(0) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield SimpleNamespace(
                url=f"http://127.0.0.1:{port}",
                port=port,
                index=index,
                logdir=logdir,
                get=lambda path, **options: fetch(port, path, **options),
                api=lambda name, **query: json.loads(fetch(port, f"/api/{name}", **query).body),
            )
        finally:
            server.should_exit = server.force_exit = True
            thread.join()
