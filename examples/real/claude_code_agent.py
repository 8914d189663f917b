"""A coding agent: a preset of tools, a workflow prompt, a typed state and a history budget.

    python examples/real/claude_code_agent.py [--env sandbox] [--family qwen] [--workspace DIR]

It uses the model that the environment names (QITOS_MODEL, OPENAI_BASE_URL, OPENAI_API_KEY).
With none, a scripted model plays back fixed replies; the tools and the tests are real either way.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qitos import Action, AgentModule, ConfigError, Decision, HistoryPolicy, StateSchema, StopReason
from qitos.harness import build_harness_policy
from qitos.kit.toolset import coding_tools
from qitos.sdk import load_config
from qitos.testing import ScriptedModel

TARGET_FILE = "paging.py"
TEST_COMMAND = "python3 -B -m unittest"
PROJECT = {
    TARGET_FILE: '''\
def page_count(items, per_page):
    """How many pages are needed to show every item."""
    return items // per_page
''',
    "test_paging.py": """\
import unittest

from paging import page_count


class PageCountTest(unittest.TestCase):
    def test_full_pages(self):
        self.assertEqual(page_count(20, 10), 2)

    def test_partial_last_page(self):
        self.assertEqual(page_count(21, 10), 3)
""",
}

WORKFLOW = """\
You fix bugs in a small repository.

- Plan first, with todo_write. If no tool seems to fit, look for one with tool_search.
- Look at a file before you change it, and change as little as you can.
- After each edit, run the test command exactly as given. Nothing else counts as proof.
- Leave the tests as they are."""


@dataclass
class ClaudeCodeState(StateSchema):
    scratchpad: list[str] = field(default_factory=list)
    todos: list[dict[str, Any]] = field(default_factory=list)
    target_file: str = TARGET_FILE
    test_command: str = TEST_COMMAND
    mode: str = "work"


class ClaudeCodeAgent(AgentModule[ClaudeCodeState, dict[str, Any], Action]):
    name = "claude_code"

    def __init__(self, llm: Any, workspace_root: str = ".", family: str | None = None) -> None:
        policy = build_harness_policy(model_name=llm.profile.name, family_id=family)
        super().__init__(
            toolset=[coding_tools(workspace_root=workspace_root, shell_timeout=30)],
            llm=llm,
            model_parser=policy.parser,
            model_protocol=policy.protocol,
        )

    def init_state(self, task: str, **kwargs: Any) -> ClaudeCodeState:
        return ClaudeCodeState(task=task, **kwargs)

    def build_system_prompt(self, state: ClaudeCodeState) -> str:
        return f"{WORKFLOW}\n\nFile to fix: {state.target_file}\nTest command: {state.test_command}"

    def prepare(self, state: ClaudeCodeState) -> str:
        # Old turns leave the history, so the plan is repeated in each new one.
        plan = f"Mode: {state.mode}. Todos: {json.dumps(state.todos)}" if state.todos else ""
        recent = f"Recent calls: {'; '.join(state.scratchpad)}" if state.scratchpad else ""
        return "\n\n".join(filter(None, [super().prepare(state), plan, recent]))

    def reduce(
        self, state: ClaudeCodeState, observation: dict[str, Any], decision: Decision[Action]
    ) -> ClaudeCodeState:
        state.todos = list(state.metadata.get("todos", state.todos))
        state.mode = state.metadata.get("mode", state.mode)
        calls = list(zip(decision.actions, observation["action_results"], strict=True))
        state.scratchpad = [*state.scratchpad, *(action.name for action, _ in calls)][-8:]
        # Only the step's last call can prove anything: a later edit may have broken the code again.
        if calls and self.proves_the_fix(state, *calls[-1]):
            state.set_stop(StopReason.SUCCESS, f"Fixed: `{state.test_command}` passes.")
        elif decision.mode == "final":
            state.final_result = None
            state.set_stop(StopReason.AGENT_CONDITION)
        return state

    @staticmethod
    def proves_the_fix(state: ClaudeCodeState, action: Action, result: Any) -> bool:
        is_the_test = str(action.args.get("command", "")).strip() == state.test_command
        return action.name == "run_command" and is_the_test and result.get("returncode") == 0


def scripted_model(family: str | None) -> ScriptedModel:
    """Replies written in whichever format the family uses."""
    todos = [{"content": "Fix page_count, then run the tests", "status": "in_progress"}]
    edit = {"old_str": "items // per_page", "new_str": "-(-items // per_page)"}
    steps = [
        ("Plan first.", Action("todo_write", {"todos": todos})),
        ("See what fails.", Action("run_command", {"command": TEST_COMMAND})),
        ("Read the function.", Action("view", {"path": TARGET_FILE})),
        ("The division must round up.", Action("str_replace", {"path": TARGET_FILE, **edit})),
        ("Prove it.", Action("run_command", {"command": TEST_COMMAND})),
    ]
    protocol = build_harness_policy(model_name="scripted", family_id=family).protocol
    return ScriptedModel([protocol.write(Decision.act([action], why)) for why, action in steps])


def write_project(workspace: str | Path) -> None:
    for name, text in PROJECT.items():
        Path(workspace, name).write_text(text)


def fix_bug(
    workspace: str | Path,
    env: Any = None,
    llm: Any = None,
    family: str | None = None,
    **run_kwargs: Any,
) -> Any:
    agent = ClaudeCodeAgent(llm or scripted_model(family), str(workspace), family)
    return agent.run(
        f"A test of {TARGET_FILE} fails. Find the bug and fix it.",
        workspace=workspace,
        env=env,
        max_steps=20,
        history_policy=HistoryPolicy(max_messages=16, max_tokens=2800),
        return_state=True,
        **run_kwargs,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--env", help="host (the default), sandbox or container")
    parser.add_argument("--family", help="such as qwen; by default, found from the model's name")
    parser.add_argument("--workspace", help="an empty folder; by default, a temporary one")
    arguments = parser.parse_args()
    workspace = Path(arguments.workspace or tempfile.mkdtemp(prefix="qitos-example-"))
    workspace.mkdir(parents=True, exist_ok=True)
    if any(workspace.iterdir()):
        parser.error(f"{workspace} is not empty")
    write_project(workspace)
    try:
        llm = load_config(None).with_overrides({"family": arguments.family}).build_model()
    except ConfigError as why:
        print(f"Using a scripted model. {why}\n")
        llm = None
    result = fix_bug(workspace, arguments.env, llm, arguments.family, render=True)
    return 0 if result.task_result.success else 1


if __name__ == "__main__":
    sys.exit(main())
