"""An MCP server without the SDK, so that it starts at once and can misbehave.

Usage: plain_server.py [silent | crash | endless]. It lists its processes in the file "pids".
"""

import json
import os
import signal
import subprocess
import sys
import time

MODE = sys.argv[1] if len(sys.argv) > 1 else ""
NAMES = ["echo", "about", "picture", "fail", "hang", "die"]
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}, "env": {"type": "string"}}}


def text(value):
    return {"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}


def call(name, arguments):
    if name == "die":
        print("out of memory", file=sys.stderr, flush=True)
        os._exit(1)
    about = {"pid": os.getpid(), "cwd": os.getcwd(), "variables": sorted(os.environ)}
    image = {"type": "image", "data": "iVBORw==", "mimeType": "image/png"}
    note = {"type": "resource", "resource": {"uri": "note://1", "text": "a note"}}
    return {
        "echo": {"content": [text(arguments)], "structuredContent": arguments},
        "about": {"content": [text("about me")], "structuredContent": about},
        "picture": {"content": [text("look"), image, note]},
        "fail": {"content": [text("no such row")], "isError": True},
    }.get(name)


def answer(method, params):
    if method == "initialize":
        server = {"name": "plain", "version": "1"}
        version = params["protocolVersion"]
        return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": server}
    if method == "tools/call":
        return call(params["name"], params.get("arguments", {}))
    start = int(params.get("cursor") or 0)
    tools = [{"name": name, "inputSchema": SCHEMA} for name in NAMES[start : start + 2]]
    more = start + 2 < len(NAMES) or MODE == "endless"
    return {"tools": tools, **({"nextCursor": str(start + 2)} if more else {})}


def main():
    helper = subprocess.Popen(["sleep", "60"], stdout=subprocess.DEVNULL)
    with open("pids", "a") as file:
        print(os.getpid(), helper.pid, file=file)
    if MODE == "crash":
        sys.exit("missing setting: DATABASE")
    if MODE == "silent":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(60)
    for request in map(json.loads, sys.stdin):
        if request["method"] in ("initialize", "tools/list", "tools/call"):
            reply = {"result": answer(request["method"], request.get("params") or {})}
        else:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
        if "id" in request and reply != {"result": None}:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
