"""Models and agents for long runs."""

from itertools import pairwise

from qitos import ModelResponse, tool
from qitos.core._tokens import TokenCounter
from qitos.core.data import dumps
from qitos.core.model import Model, ModelProfile

count = TokenCounter().count_messages


def request_tokens(messages, options):
    return count(messages) + (TokenCounter().count(dumps(options)) if options else 0)


@tool(name="read", read_only=True)
def read(page: int, size: int = 200, note: str = "") -> str:
    """Read a page."""
    return f"page {page}: " + "word " * (size // 5)


class Reader(Model):
    """Reads a page at each step, and keeps every request. It writes summaries too."""

    def __init__(self, size=200, native=True, **profile):
        self.size, self.native, self.requests, self.options = size, native, [], []
        self._profile = ModelProfile("reader", takes_tools=native, **profile)

    @property
    def profile(self):
        return self._profile

    def generate(self, messages, **options):
        if str(messages[0]["content"]).startswith("You summarise"):
            return "Pages were read."
        self.requests.append(list(messages))
        self.options.append(options)
        return self.reply(len(self.requests))

    def reply(self, page):
        if not self.native:
            return f"Action: read(page={page}, size={self.size})"
        return ModelResponse(tool_calls=[call(page=page, size=self.size)])


def call(**args):
    return {"id": None, "type": "function", "function": {"name": "read", "arguments": dumps(args)}}


def events(result, event_type):
    return [event["data"] for event in result.events if event["type"] == event_type]


def prefix_breaks(requests):
    return sum(new[: len(old)] != old for old, new in pairwise(requests))
