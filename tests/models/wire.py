"""Replies in the shapes that real servers send, and an agent to receive them."""

import json
from contextlib import contextmanager

from qitos import tool
from qitos.kit import ReActAgent
from qitos.models import OpenAICompatibleModel
from support.http import Reply, completion, serve

HELLO = [{"role": "user", "content": "Hello"}]
NOW = {"retry-after-ms": "1"}
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}


@contextmanager
def served(*replies, cls=OpenAICompatibleModel, model="m", **options):
    """A model whose server gives ``replies`` in order, and then the last one again.

    A reply may be a function of the request's JSON. ``server.sent`` is each request's JSON.
    """

    def answer(request):
        server.sent.append(request.json if request.body else None)
        reply = replies[min(len(server.sent), len(replies)) - 1]
        return reply(server.sent[-1]) if callable(reply) else reply

    with serve(answer) as server:
        server.sent = []
        yield cls(model, base_url=f"{server.url}/v1", **options), server


def refusal(message, status=400, headers=None, **fields):
    return Reply({"error": {"message": message, **fields}}, status, headers or {})


def call(name, arguments="{}", id="c1", **rest):
    return {
        "id": id,
        "type": "function",
        "function": {"name": name, "arguments": arguments},
        **rest,
    }


def calling(*calls, content=None, finish_reason="tool_calls", **rest):
    return completion(content, tool_calls=list(calls), finish_reason=finish_reason, **rest)


def tools(*names):
    schema = {"type": "object", "properties": {}}
    return [{"type": "function", "function": {"name": n, "parameters": schema}} for n in names]


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def events(*chunks, done=True):
    lines = [*map(json.dumps, chunks), *(["[DONE]"] if done else [])]
    body = "".join(f"data: {line}\n\n" for line in lines)
    return Reply(body, headers={"Content-Type": "text/event-stream"})


def tide_tool(seen, name="tide"):
    @tool(name=name)
    def tide(port: str = "here", days: int = 1) -> str:
        """Look up the tide."""
        seen.append((port, days))
        return f"High water in {port}."

    return tide


def run(llm, *toolset, task="When is high water?", **options):
    agent = ReActAgent(llm=llm, toolset=list(toolset))
    return agent.run(task, return_state=True, **options)


def recorded(result, event_type):
    """The data of each event of one type, as the trace has it."""
    with open(f"{result.run_dir}/events.jsonl") as lines:
        return [event["data"] for event in map(json.loads, lines) if event["type"] == event_type]


def said(text, phase="final_answer"):
    return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}


def response(*output, **rest):
    return {"status": "completed", "output": list(output), **rest}
