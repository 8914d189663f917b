"""Small agents and models for driving the real engine."""

import json
from pathlib import Path

from qitos import AgentModule, Decision, ModelResponse, StateSchema
from qitos.kit import ReActAgent


class CallsInOrder(AgentModule):
    """Takes one given decision a step, then answers "done". It needs no model."""

    def __init__(self, calls, **kwargs):
        super().__init__(**kwargs)
        self.calls = calls

    def init_state(self, task, **kwargs):
        return StateSchema(task=task, max_steps=len(self.calls) + 1)

    def decide(self, state, observation):
        if state.current_step == len(self.calls):
            return Decision.final("done")
        name, args = self.calls[state.current_step]
        return Decision.act([{"name": name, "args": args}])

    def reduce(self, state, observation, decision):
        return state


def run_tools(toolset, *calls, **run_kwargs):
    """Run ``(name, args)`` calls, one a step, and return their results."""
    agent = CallsInOrder(calls, toolset=toolset if isinstance(toolset, list) else [toolset])
    result = agent.run("Use the tools.", return_state=True, **{"trace": False, **run_kwargs})
    assert result.step_count >= len(calls), (result.state.stop_reason, result.error)
    return [record.action_results[0] for record in result.records[: len(calls)]]


class Recorder:
    """A callable model that plays back replies, raises errors, and keeps requests."""

    def __init__(self, *replies):
        self.replies, self.requests, self.options = list(replies), [], []

    def __call__(self, messages, **options):
        self.requests.append(messages)
        self.options.append(options)
        reply = self.replies[min(len(self.requests), len(self.replies)) - 1]
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def said(self, request=-1):
        """The last message of a request."""
        return self.requests[request][-1]["content"]


def react(*replies, toolset=("math",), **kwargs):
    """A ReActAgent on a ``Recorder``, which is its ``llm``."""
    return ReActAgent(llm=Recorder(*replies), toolset=list(toolset), **kwargs)


def run(agent, task="Do it.", **kwargs):
    return agent.run(task, return_state=True, **kwargs)


def native(*calls, text="", **fields):
    """A reply with native calls, each a name, raw arguments and perhaps an id."""
    tool_calls = [
        {"id": ids[0] if ids else None, "type": "function", "function": {"name": n, "arguments": a}}
        for n, a, *ids in calls
    ]
    return ModelResponse(text, tool_calls=tool_calls, **fields)


def files_of(folder):
    return {
        str(p.relative_to(folder)): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()
    }


def manifest_of(run_dir):
    return json.loads(Path(run_dir, "manifest.json").read_text())
