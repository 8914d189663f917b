"""What the protocol lets a server do: unions, structured results and sessions that end."""

import pytest

from qitos.sdk import ToolSpec
from support.agents import run_tools
from support.http import Reply, serve

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "s", "version": "1"},
}
TEXT = {"type": "text", "text": "Ordered."}
IMAGE = {"type": "image", "data": "iVBORw==", "mimeType": "image/png"}
STRING = {"type": "string"}


class Server:
    """Its one tool returns the result that it is given. A session lasts for ``calls`` calls."""

    def __init__(self, calls=100):
        self.calls, self.sessions = calls, []

    def __call__(self, request):
        body = request.json if request.body else {}
        if "id" not in body:
            return Reply(status=202 if body else 405)
        headers, outcome = {}, {"error": {"code": -32601, "message": "Method not found"}}
        if body["method"] == "initialize":
            headers, outcome = {"mcp-session-id": len(self.sessions)}, {"result": HELLO}
            self.sessions.append(0)
        elif body["method"] == "tools/list":
            outcome = {"result": {"tools": [{"name": "give", "inputSchema": {"type": "object"}}]}}
        elif body["method"] == "tools/call":
            session = int(request.headers["mcp-session-id"])
            if self.sessions[session] >= self.calls:
                return Reply(status=404)
            self.sessions[session] += 1
            outcome = {"result": body["params"]["arguments"]}
        return Reply({"jsonrpc": "2.0", "id": body["id"], **outcome}, headers=headers)


def given(server, *results):
    with serve(server) as running:
        return run_tools({"use": "mcp", "url": running.url}, *(("give", r) for r in results))


def test_structured_data_is_kept_unless_the_blocks_repeat_it():
    order = {"number": "ZX-4471"}
    beside_image, failed, mirrored, listed = given(
        Server(),
        {"content": [TEXT, IMAGE], "structuredContent": order | {"scan": IMAGE["data"]}},
        {"content": [TEXT], "structuredContent": order, "isError": True},
        {"content": [IMAGE], "structuredContent": {"content": [IMAGE]}},
        {"content": [TEXT, TEXT], "structuredContent": {"result": ["Ordered.", "Ordered."]}},
    )
    assert beside_image["structured"] == order | {"scan": "[binary data]"}
    assert failed["error"] == 'Ordered.\n{"number": "ZX-4471"}'
    assert "structured" not in mirrored | listed


def test_a_session_that_has_ended_is_renewed_and_no_call_is_made_twice(caplog):
    server = Server(calls=1)
    assert [r["content"] for r in given(server, *[{"content": [TEXT]}] * 3)] == ["Ordered."] * 3
    assert server.sessions == [1, 1, 1]
    assert "A new one begins" in caplog.text


def test_a_server_that_keeps_no_session_fails_the_call():
    server = Server(calls=0)
    assert given(server, {"content": []})[0]["status"] == "error"
    assert len(server.sessions) == 2


@pytest.mark.parametrize("union", ["anyOf", "oneOf"])
def test_a_union_at_the_root_is_offered_as_one_object(union):
    page = {"properties": {"kind": {"const": "page"}, "id": STRING}, "required": ["kind", "id"]}
    note = {"properties": {"kind": {"const": "note"}, "text": STRING}, "required": ["kind"]}
    schema = {
        union: [{"$ref": "#/$defs/page"}, note],
        "allOf": [{"properties": {"team": STRING}, "required": ["team"]}],
        "$defs": {"page": page},
    }
    spec = ToolSpec("add", "Add one.", schema)
    assert spec.describe() == (
        '- add(team: string, kind: "page" | "note", id?: string, text?: string): Add one. '
        'Give the arguments of one of these forms: (kind="page", id) or (kind="note", text?).'
    )
    sent = spec.to_openai()["function"]["parameters"]
    assert (set(sent), sent["type"]) == ({"type", "properties", "required", "$defs"}, "object")
