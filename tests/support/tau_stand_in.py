"""A tiny shop behind the names of τ-bench that the adapter uses, since CI has no copy of it.

``benchmarks/tau_rewards.py`` holds the adapter to the real one.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import SimpleNamespace as Record

from pydantic import BaseModel

POLICY = "Refund only what is asked for."


class Action(BaseModel):
    name: str
    kwargs: dict


class Task(BaseModel):
    instruction: str
    actions: list[Action]
    outputs: list[str]


TASKS = [
    Task(
        instruction="You want order 7 refunded, and to know the sum.",
        actions=[Action(name="refund", kwargs={"order": 7})],
        outputs=["70"],
    ),
    Task(instruction="You want a pony.", actions=[], outputs=[]),
]


def described(name, **properties):
    schema = {"type": "object", "properties": properties, "required": [*properties]}
    function = {"name": name, "description": f"Does {name}.", "parameters": schema}
    return Record(get_info=lambda: {"type": "function", "function": function})


TOOLS = {"refund": described("refund", order={"type": "integer"}), "hang_up": described("hang_up")}


class Shop:
    wiki, tasks, tools_map = POLICY, TASKS, TOOLS

    def __init__(self, *arguments, **options):
        self.data, self.terminate_tools = [], ["hang_up"]

    def step(self, action):
        self.data += [action.kwargs] if action.name == "refund" else []
        return Record(observation=f"Refunds so far: {len(self.data)}")

    def calculate_reward(self):
        left, self.data = self.data, [action.kwargs for action in self.task.actions]
        said = " ".join(action.kwargs["content"] for action in self.actions)
        told = {text: text in said for text in self.task.outputs}
        is_right = left == self.data and all(told.values())
        return Record(reward=float(is_right), info=Record(outputs=told))


class Customer:
    def reset(self, instruction):
        contents = (f"Be a customer. {instruction}", "Shop here.")
        return self.generate_next_message([{"content": text} for text in contents])


def install(monkeypatch):
    modules = {
        "tau_bench": {},
        "tau_bench.types": {"Action": Action, "Task": Task},
        "tau_bench.envs": {"get_env": Shop},
        "tau_bench.envs.user": {"LLMUserSimulationEnv": Customer},
        "tau_bench.envs.retail.tools": {"ALL_TOOLS": [*TOOLS.values()]},
    }
    for name, contents in modules.items():
        module = module_from_spec(ModuleSpec(name, None))
        vars(module).update(contents)
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # so that it is undone
