import functools

import pytest

import qitos
from qitos import ConfigError, Engine, StateSchema
from qitos.kit import ReActAgent
from support.agents import Recorder, react, run


class Named(ReActAgent):
    def init_state(self, task, region="north", **kwargs):
        return StateSchema(task=task, metadata={"region": region})


class LooksUp(Named):
    def init_state(self, task, **options):
        state = super().init_state(task, **options)
        state.metadata |= {"tier": options.get("tier"), "has_env": "environment" in options}
        return state


class KeepsAll(ReActAgent):
    def init_state(self, task, **kwargs):
        return StateSchema(task=task, metadata=dict(kwargs))


def with_tenant(init_state):
    @functools.wraps(init_state)
    def wrapper(self, task, tenant):
        state = init_state(self, task)
        state.metadata["tenant"] = tenant
        return state

    return wrapper


class Decorated(ReActAgent):
    @with_tenant
    def init_state(self, task):
        return StateSchema(task=task)


def answering(cls):
    return cls(llm=Recorder("Final Answer: ok"))


@pytest.mark.parametrize(
    ("cls", "keywords", "metadata"),
    [
        (Named, {"region": "south"}, {"region": "south"}),
        (
            LooksUp,
            {"region": "east", "tier": 2, "environment": "test"},
            {"region": "east", "tier": 2, "has_env": True},
        ),
        (KeepsAll, {"anything": 1, "tools": ["saw"]}, {"anything": 1, "tools": ["saw"]}),
        (Decorated, {"tenant": "acme"}, {"tenant": "acme"}),
    ],
)
def test_a_keyword_that_init_state_uses_arrives_in_silence(cls, keywords, metadata, caplog):
    result = run(answering(cls), **keywords)
    assert result.state.metadata == metadata
    assert qitos.rerun(result.run_dir, answering(cls)).matched
    assert not caplog.records


@pytest.mark.parametrize(
    ("keyword", "advice"),
    [
        ("teir", "read it in init_state"),
        ("regoin", 'Did you mean "region"?'),
        ("critic", 'Did you mean "critics"?'),
        ("max_cost", "budget=TaskBudget"),
        ("llm", "Give the agent its model"),
    ],
)
def test_an_unused_keyword_is_named_with_advice(keyword, advice, caplog):
    assert answering(LooksUp).run("Go.", **{keyword: 1}) == "ok"
    assert f"Nothing uses {keyword}=" in caplog.text and advice in caplog.text


@pytest.mark.parametrize("keyword", ["permission", "aprove", "work_space", "budjet", "envs"])
def test_a_misspelt_guard_is_refused_before_anything_runs(keyword, tmp_path):
    agent = react("Final Answer: ok")
    with pytest.raises(ConfigError, match=f"{keyword}=.*Did you mean"):
        agent.run("Go.", **{keyword: {}})
    assert not agent.llm.requests and not (tmp_path / "runs").exists()


def test_an_argument_of_the_engine_is_not_one_of_its_run():
    with pytest.raises(ConfigError, match=r"permissions=.*Engine\(\.\.\.\)"):
        Engine(react("Final Answer: ok")).run("Go.", permissions={"deny": ["add"]})


def test_a_near_miss_is_named_even_if_init_state_may_take_anything(caplog):
    answering(KeepsAll).run("Go.", permisions={"deny": ["add"]})
    assert "permisions= goes to KeepsAll.init_state" in caplog.text


def test_an_agent_with_no_source_is_checked_too(caplog):
    made = {"StateSchema": StateSchema}
    exec("def init_state(self, task, **kwargs): return StateSchema(task=task)", made)
    answering(type("Typed", (ReActAgent,), {"init_state": made["init_state"]})).run("Go.", user=1)
    assert "Nothing uses user=" in caplog.text


def test_a_replay_checks_its_keywords(caplog):
    agent = react("Action: add(a=1, b=2)", "Final Answer: 3")
    run_dir = run(agent, max_steps=1).run_dir
    qitos.resume(run_dir, agent, max_step=5)
    assert 'Did you mean "max_steps"?' in caplog.text
    with pytest.raises(ConfigError, match="permisions"):
        qitos.fork(run_dir, agent, step=1, permisions={})


@pytest.mark.parametrize(
    ("keyword", "advice"),
    [
        ("tools", 'Did you mean "toolset"?'),
        ("system_promt", 'Did you mean "system_prompt"?'),
        ("max_steps", "Pass max_steps= to agent.run."),
        ("mood", "read it from self.config"),
    ],
)
def test_an_unused_keyword_of_an_agent_is_named(keyword, advice, caplog):
    assert ReActAgent(**{keyword: 1}).config == {keyword: 1}
    [message] = caplog.messages
    assert f"does not use {keyword}=" in message and advice in message


@pytest.mark.parametrize("keyword", ["permissions", "permisions"])
def test_rules_that_an_agent_would_ignore_are_refused(keyword):
    with pytest.raises(ConfigError, match=r"Pass permissions= to agent\.run"):
        ReActAgent(**{keyword: {"deny": ["run_command"]}})


def test_an_agent_that_reads_its_config_takes_any_keyword(caplog):
    class Keeper(ReActAgent):
        @property
        def rights(self):
            return self.config["permissions"]

    assert (Keeper(permissions="all", mood=1).rights, caplog.text) == ("all", "")


def test_a_rule_for_a_misspelt_tool_is_named(caplog):
    agent = react("Final Answer: ok", toolset=["math"])
    run(agent, permissions={"deny": ["multipy(*)", "add", "server.remote_tool"]})
    [message] = caplog.messages
    assert '"multipy"' in message and 'Did you mean "multiply"?' in message
