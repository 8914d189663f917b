"""What the programs talk to: a site and a model server on loopback, and an MCP server on stdio."""

import functools
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAGE = "<title>Tides</title><h1>Tides</h1>" + "".join(f"<p>Tide {n}.</p>" for n in range(60))
REFUSALS = {"bad-key": (401, "Incorrect API key."), "down": (500, "The server is down.")}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(404 if "gone" in self.path else 200, "text/html", PAGE)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, body = chat(request) if "messages" in request else (200, request)
        self.reply(status, "application/json", json.dumps(body))

    def reply(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        """Keeps quiet."""


def chat(request):
    status, problem = REFUSALS.get(request["model"], (200, ""))
    if request["model"] == "no-tools" and "tools" in request:
        status, problem = 400, "This model does not support tools."
    if problem:
        return status, {"error": {"message": problem}}
    message = {"role": "assistant", "content": "Final Answer: 3", "reasoning_content": "Easy."}
    if "tools" in request and request["messages"][-1]["role"] != "tool":
        function = {"name": "add", "arguments": '{"a": 1, "b": 2}'}
        calls = [{"id": "call_1", "type": "function", "function": function}]
        message |= {"content": None, "tool_calls": calls}
    usage = {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100}
    return 200, {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}


@functools.cache
def site():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def serve_mcp():
    schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    for request in map(json.loads, sys.stdin):
        given = request.get("params") or {}
        results = {
            "initialize": {
                "protocolVersion": given.get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "echo", "version": "1"},
            },
            "tools/list": {
                "tools": [{"name": "echo", "description": "Echo.", "inputSchema": schema}]
            },
            "tools/call": {"content": [{"type": "text", "text": str(given.get("arguments"))}]},
        }
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        result = results.get(request.get("method"))
        if "id" in request:
            reply = {"result": result} if result else unknown
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    serve_mcp()
