"""``deps``: a live object reaches the tools, and neither the model nor the trace."""

import sqlite3
from dataclasses import dataclass

import pytest

import qitos
from qitos import AgentRegistry, AgentSpec, BaseTool, ConfigError, tool
from qitos.checkpoint import CheckpointConfig, InMemoryCheckpointStore
from qitos.core.errors import ModelError
from qitos.kit.tool.spawn import agent_spawn
from support.agents import files_of, react, run

MARK = "only-in-the-live-object"
SELL, DONE = "Action: sell(item='tea')", "Final Answer: done"


@dataclass
class Shop:
    sold: list[str]
    licence: str = MARK


@tool
def sell(deps: Shop, item: str) -> int:
    """Sell an item."""
    deps.sold.append(item)
    return len(deps.sold)


@tool
def count(deps: sqlite3.Connection) -> int:
    """Count."""
    return deps.execute("select 7").fetchone()[0]


def test_a_tool_gets_the_very_object_and_nothing_else_sees_it():
    agent, shop = react(SELL, DONE, toolset=[sell]), Shop([])
    result = run(agent, deps=shop)
    assert shop.sold == ["tea"]
    prompt = agent.llm.requests[0][0]["content"]
    assert "- sell(item: string): Sell an item." in prompt
    stored = b"".join(files_of(result.run_dir).values()).decode()
    assert MARK not in stored and "licence" not in stored
    assert qitos.rerun(result.run_dir, agent).matched


def test_every_way_to_ask_for_it():
    class AsClass(BaseTool):
        @tool(name="as_class")
        def run(self, deps: dict[str, int]) -> int:
            return deps["n"]

    def untyped(deps):
        return deps["n"]

    def by_context(runtime_context):
        return runtime_context["deps"]["n"]

    def install(deps: list[str]):
        return deps

    calls = ["as_class()", "untyped()", "by_context()", "install(deps=['a'])"]
    tools = [AsClass(), untyped, by_context, install]
    result = run(react(*(f"Action: {c}" for c in calls), DONE, toolset=tools), deps={"n": 3})
    assert [record.action_results for record in result.records[:4]] == [[3], [3], [3], [["a"]]]


def test_the_model_cannot_replace_it():
    agent, shop = (
        react("Action: sell(item='tea', deps={'sold': []})", DONE, toolset=[sell]),
        Shop([]),
    )
    assert 'unknown argument "deps"' in run(agent, deps=shop).records[0].action_results[0]["error"]


def test_a_missing_or_wrong_object_is_refused_before_any_call():
    agent = react("Action: count()", DONE, toolset=[count])
    with pytest.raises(ConfigError, match=r'"count" takes deps. Give the run deps='):
        run(agent)
    with pytest.raises(ConfigError, match=r"sqlite3.Connection, and not Shop"):
        run(agent, deps=Shop([]))
    assert agent.llm.requests == []
    assert run(agent, deps=sqlite3.connect(":memory:")).records[0].action_results == [7]


def test_a_resume_and_a_fork_are_given_it_again():
    agent, first = react(SELL, ModelError("It is down."), SELL, DONE, toolset=[sell]), Shop([])
    failed = run(agent, deps=first)
    with pytest.raises(ConfigError, match=r"deps=.*Shop.*Pass it again"):
        qitos.resume(failed.run_dir, agent)
    assert qitos.resume(failed.run_dir, agent, deps=(second := Shop([]))).final_result == "done"
    assert first.sold == second.sold == ["tea"]
    other = react(SELL, DONE, toolset=[sell])
    with pytest.raises(ConfigError, match="Pass it again"):
        qitos.fork(failed.run_dir, other, step=1)
    fork = qitos.fork(failed.run_dir, other, step=1, deps=(third := Shop([])))
    assert third.sold == ["tea"]
    assert qitos.rerun(fork.run_dir, other).matched


def test_sub_agents_inherit_it():
    def clerk():
        return react(SELL, DONE, toolset=[sell])

    @tool
    def ask_clerk() -> str:
        """Ask."""
        return clerk().run("Sell.", trace=False)

    team, shop = AgentRegistry([AgentSpec("clerk", "Sells.", clerk())]), Shop([])
    replies = ["Action: delegate_to_clerk(task='Sell.')", "Action: ask_clerk()"]
    replies += ["Action: agent_spawn(task='Sell.')", SELL, DONE]
    agent = react(*replies, toolset=[*team.get_delegate_tools(), ask_clerk, agent_spawn, sell])
    result = run(agent, deps=shop)
    assert shop.sold == ["tea"] * 3
    assert qitos.rerun(result.run_dir, agent).matched


def test_a_checkpoints_thread_is_given_it_again():
    agent = react(SELL, ModelError("It is down."), SELL, DONE, toolset=[sell])
    thread = {"checkpoint_config": CheckpointConfig("shop")}
    thread["checkpoint_store"] = InMemoryCheckpointStore()
    run(agent, deps=Shop([]), **thread)
    with pytest.raises(ConfigError, match="deps"):
        run(agent, **thread)
    assert run(agent, deps=(shop := Shop([])), **thread).final_result == "done"
    assert shop.sold == ["tea"]


def test_deps_before_a_slash_is_refused_without_showing_the_object():
    def close(deps: Shop, /) -> None:
        """Close the shop."""

    with pytest.raises(ConfigError, match="gets deps by name") as refusal:
        run(react(DONE, toolset=[close]), deps=Shop([]))
    assert MARK not in str(refusal.value)
