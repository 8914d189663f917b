"""CPU time of one model call on each backend, beside the openai SDK's own ways to make it.

A server in another process answers at once on 127.0.0.1. The history is 20 or 1,000 messages of
about 600 bytes, in rounds of a call and its result. It is already encoded, as all but its newest
messages are in a run, and every model has a listed price. ``client.post`` is handed the finished
bytes. In the last column 200 threads make 5 calls each, and the server takes 100 ms for every
reply. Each figure is this process's CPU time for a call, the best of three rounds.

    python benchmarks/transport.py
"""

import json
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import openai

from qitos.core.message import Message
from qitos.models import AnthropicModel, GeminiModel, OpenAICompatibleModel

TEXT = "tide " * 110


def reply(path, tokens):
    if path.endswith("/messages"):
        content = [{"type": "text", "text": "Done."}]
        usage = {"input_tokens": tokens, "output_tokens": 2}
        return {"content": content, "stop_reason": "end_turn", "usage": usage}
    if path.endswith(":generateContent"):
        candidate = {"content": {"parts": [{"text": "Done."}]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": tokens, "candidatesTokenCount": 2}
        return {"candidates": [candidate], "usageMetadata": usage}
    choice = {"message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}
    return {"choices": [choice], "usage": {"prompt_tokens": tokens, "completion_tokens": 2}}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        size = len(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(0.1 if self.path.startswith("/slow") else 0)
        body = json.dumps(reply(self.path, size // 4)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


def serve(pipe):
    server = Server(("127.0.0.1", 0), Handler)
    pipe.send(server.server_port)
    server.serve_forever()


def history(length):
    messages = [Message(role=role, content=TEXT) for role in ("system", "user")]
    for index in range(1, length // 2):
        call = {"id": f"c{index}", "type": "function", "function": {"name": "t", "arguments": "{}"}}
        messages.append(Message(role="assistant", content=TEXT, tool_calls=[call]))
        messages.append(Message(role="tool", content=TEXT, tool_call_id=call["id"]))
    return messages


def callers(url, length):
    messages = history(length)
    body = json.dumps({"model": "m", "messages": messages}).encode()
    llm = OpenAICompatibleModel("gpt-6-sol", "dummy-key", url)
    claude = AnthropicModel("claude-sonnet-5-5", "dummy-key", url)
    gemini = GeminiModel("gemini-3.8-flash", "dummy-key", url)
    sdk = openai.OpenAI(api_key="dummy-key", base_url=url)
    return {
        "QitOS, OpenAI": lambda: llm.generate(messages),
        "QitOS, Anthropic": lambda: claude.generate(messages),
        "QitOS, Gemini": lambda: gemini.generate(messages),
        "client.post": lambda: sdk.post("/chat/completions", cast_to=httpx2.Response, content=body),
        "completions.create": lambda: sdk.chat.completions.create(model="m", messages=messages),
    }


def cpu_ms(call, threads, calls):
    call()
    rounds = []
    for _ in range(3):
        start = time.process_time()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda _: [call() for _ in range(calls)], range(threads)))
        rounds.append((time.process_time() - start) * 1000 / (threads * calls))
    return min(rounds)


def main():
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    url = f"http://127.0.0.1:{ours.recv()}"
    cases = [(callers(url, 20), 1, 200), (callers(url, 1000), 1, 100)]
    cases.append((callers(f"{url}/slow", 20), 200, 5))
    print(
        "| ms of CPU for a call | 20 messages | 1,000 messages | 200 threads |\n|---|--:|--:|--:|"
    )
    for name in cases[0][0]:
        cells = (f"{cpu_ms(ways[name], threads, calls):.2f}" for ways, threads, calls in cases)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
