"""Driving tools through the real engine."""

from qitos import AgentModule, Decision, StateSchema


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
