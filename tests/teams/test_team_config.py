import json
import re
from pathlib import Path

import pytest
from teams.standins import ledger

import qitos
from qitos import ConfigError
from qitos.config import Config
from support.cli import qitos as cli
from support.cli import scripted, write_config


def test_a_team_runs_and_reruns_from_the_command_line():
    members = {
        "adder": {
            "toolsets": ["math"],
            "handoff_to": "writer",
            "model": scripted("Action: add(a=1, b=2)", "Action: transfer_to_writer()"),
        },
        "writer": {"context_strategy": "full", "model": scripted("Final Answer: three")},
    }
    main = scripted("Action: delegate_to_adder(task='1 + 2')", "Final Answer: It is three.")
    done = cli("run", write_config(model=main, team={"members": members}), "Add.")
    assert done.returncode == 0 and "It is three." in done.stdout, done.stderr
    (run_dir,) = Path("runs").iterdir()
    (grandchild,) = run_dir.glob("children/*/children/*/manifest.json")
    assert json.loads(grandchild.read_text())["summary"]["final_result"] == "three"
    assert qitos.rerun(run_dir).matched


@pytest.mark.parametrize(
    ("keys", "tools"),
    [
        ({}, ["delegate_to_a", "delegate_to_b"]),
        ({"handoff_to": ["b"], "fanout": 2}, ["transfer_to_b", "fanout"]),
    ],
)
def test_the_main_agent_gets_its_tools(keys, tools):
    team = {"members": {"a": None, "b": {"description": None, "model": None}}, **keys}
    agent = Config({"model": scripted(), "team": team}).check()
    assert agent.tool_registry.list_tools() == tools


def test_the_team_of_magentic_one_shares_its_model():
    replies = ["facts", "1. Ask.", ledger("a", "Say 7."), "Final Answer: 7", ledger(done=True), "7"]
    team = {"members": {"a": {"description": "Counts."}}}
    result = Config({"agent": "magentic-one", "model": scripted(*replies), "team": team}).run("Go.")
    assert (result.final_result, result.state.reports) == ("7", ["To a: Say 7.\nFrom a: 7"])
    assert qitos.rerun(result.run_dir).matched


@pytest.mark.parametrize(
    ("team", "message"),
    [
        ({}, "team: it has no members"),
        ({"member": {}}, 'team: there is no key named "member". Did you mean "members"?'),
        ({"members": ["a"]}, "team: members: Input should be a valid dictionary"),
        ({"members": {"a": {"toolset": []}}}, 'team.members.a: there is no key named "toolset"'),
        ({"members": {"a": {"toolsets": ["mth"]}}}, "team.members.a: toolsets[0]: "),
        ({"members": {"a": {"max_steps": 0}}}, "team.members.a: max_steps must be"),
        ({"members": {"a": {"context_strategy": "all"}}}, "team.members.a: context_strategy: "),
        ({"members": {"a": {"handoff_to": ["b"]}}}, 'team.members.a: there is no agent named "b"'),
        ({"members": {"a": {}}, "delegate_to": ["b"]}, 'team: there is no agent named "b"'),
        ({"members": {"a": {}}, "max_depth": 99}, "team: max_depth and max_handoffs may be 16"),
    ],
)
def test_mistakes_name_the_file_and_the_key(team, message):
    with pytest.raises(ConfigError, match=f"^{re.escape(f'agent.yaml: {message}')}"):
        Config({"model": scripted(), "team": team}, "agent.yaml").check()
