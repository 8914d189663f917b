"""The paths, names and arguments of QitOS 0.6 that docs/migrating.md promises."""

import dataclasses
import importlib
from pathlib import Path

import pytest

import qitos
from qitos import AgentRegistry, AgentSpec, ConfigError, Engine, Env, EnvSpec, Task, TaskResource
from qitos.core.env import EnvStepResult
from qitos.core.tool import ToolSpec
from qitos.engine import CriticResult
from qitos.kit import (
    CodingToolSet,
    CompactConfig,
    CompactHistory,
    RepoEnv,
    ScreenshotEnv,
    TmuxEnv,
    TokenBudgetSummaryHistory,
)
from support.agents import react, run, run_tools
from support.http import serve

OLD_PATHS = """
    ToolPermission ToolSpec core.ToolPermission core.ToolRegistry core.agent_module.AgentModule
    core.agent_spec.AgentRegistry core.agent_spec.AgentSpec core.agent_spec.ContextStrategy
    core.errors.StopReason core.function_tool_decorator.function_tool
    engine.critic_result.CriticResult engine.critic_decorator.critic trace.TraceWriter
    tracing.mlflow_processor.MlflowTraceProcessor tracing.wandb_processor.WandbTraceProcessor
    kit.RepoEnv kit.env.DesktopEnv kit.env.docker_env.DockerEnv=ContainerEnv
    kit.history.compact_history.CompactConfig kit.history.compact_history.CompactHistory
    kit.history.compact_history.compact_history=CompactHistory kit.memory.vector_memory.VectorMemory
    kit.tool.experimental.security_research.SecurityAuditToolSet kit.embedding.base.Embedder
    kit.embedding.DashScopeEmbedder kit.embedding.dashscope_embedding.DashScopeEmbedder
    kit.embedding.ZhipuEmbedder kit.embedding.zhipu_embedding.ZhipuEmbedder
    kit.critic.pass_through_critic=PassThroughCritic
    kit.critic.self_reflection_critic=SelfReflectionCritic
    kit.tool.gui.Click kit.tool.gui.Hotkey kit.tool.gui.TypeText protocols.get_protocol
    harness.resolve_builtin_preset=resolve_family_preset
    models.AsyncOpenAICompatibleModel=OpenAICompatibleModel models.AsyncOpenAIModel=OpenAIModel
    benchmark.read_benchmark_results=read_results benchmark.evaluate_benchmark_results=summarize
    benchmark.build_experiment_spec=ExperimentSpec
"""


def old(path):
    module, _, name = f"qitos.{path}".rpartition(".")
    return getattr(importlib.import_module(module), name)


@pytest.mark.parametrize("row", OLD_PATHS.split())
def test_an_old_path_imports(row):
    path, _, name = row.partition("=")
    assert old(path).__name__ == (name or path.rpartition(".")[2])


def test_an_old_module_leaves_the_function_of_its_name_working():
    memory = old("kit.memory.vector_memory.VectorMemory")
    assert old("kit.memory.vector_memory") is memory


@pytest.mark.parametrize("path", ["nope", "core.nope", "core.errors.Nope", "kit.env.Nope"])
def test_other_names_stay_missing(path):
    with pytest.raises(AttributeError):
        old(path)


def test_old_names_work_in_a_run():
    Path("screen.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    env = ScreenshotEnv("screen.png", ocr=[{"text": "Continue"}])
    tools = [old(f"kit.tool.gui.{name}")() for name in ("Click", "Hotkey", "TypeText")]
    agent = react("Action: click(x=1, y=2)", "Final Answer: ok", toolset=tools)
    critics = [old("kit.critic.pass_through_critic"), old("kit.critic.self_reflection_critic")]
    protocol = old("protocols.get_protocol")("react_text_v1")
    result = run(agent, env=env, critics=critics, protocol=protocol)
    assert (result.final_result, len(env.actions), len(result.critic_traces)) == ("ok", 1, 4)
    assert "Continue" in str(agent.llm.said(0))


@pytest.mark.parametrize(("name", "batches"), [("DashScope", 2), ("Zhipu", 1)])
def test_a_providers_embedder_never_sends_another_providers_key(name, batches, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key-of-another")
    for variable in ("DASHSCOPE_API_KEY", "ZHIPUAI_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    with serve(lambda r: {"data": [{"embedding": [1]} for _ in r.json["input"]]}) as server:
        embedder = old(f"kit.embedding.{name}Embedder")(base_url=server.url)
        assert embedder.embed(["a"] * 11) == [[1.0]] * 11
    assert len(server.requests) == batches
    assert "another" not in str(server.requests[0].headers)


@pytest.mark.parametrize("env", [RepoEnv(max_list_files=2), None])
def test_the_repo_env_shows_the_files_as_they_change(env):
    Path("repo").mkdir()
    for name, text in {".gitignore": "*.log", "a.log": "", "b.py": "", "c.py": ""}.items():
        Path("repo", name).write_text(text)
    task = Task("t", "Go.", env_spec=None if env else EnvSpec("repo", {"max_list_files": 2}))
    agent = react('Action: create(path="a.py", content="")', "Final Answer: ok", toolset=["editor"])
    result = run(agent, task, env=env, workspace="repo")
    assert '["b.py", "c.py"]\ntruncated: false' in agent.llm.said(0)
    assert '["a.py", "b.py"]\ntruncated: true' in agent.llm.said(1)
    assert qitos.rerun(result.run_dir, agent, env=env).matched


def test_functions_become_critics():
    @qitos.critic
    def wants_a_number(state, decision, results):
        return "continue" if state.final_result == "4" else ("retry", "No number.", "Use digits.")

    @qitos.critic(name="scorer")
    def other(state, decision, results):
        return CriticResult(score=0.5)

    agent = react("Final Answer: four", "Final Answer: 4")
    result = run(agent, critics=[wants_a_number, other])
    assert [(t.critic_name, t.action) for t in result.critic_traces] == [
        ("wants_a_number", "retry"),
        ("scorer", "continue"),
        ("wants_a_number", "continue"),
        ("scorer", "continue"),
    ]
    assert "Use digits." in agent.llm.requests[1][0]["content"] and "No number." in agent.llm.said()
    assert qitos.rerun(result.run_dir, agent, critics=[wants_a_number, other]).matched


@pytest.mark.parametrize("verdict", [None, True, "again", ("retry", 1), ("retry", "a", "b", "c")])
def test_a_critics_unreadable_verdict_is_refused(verdict):
    with pytest.raises(ConfigError):
        qitos.critic(lambda *_: verdict).evaluate(None, None, [])


@pytest.mark.parametrize(
    "history",
    [
        CompactHistory(hard_window=5),
        CompactHistory(config=CompactConfig(hard_window=5)),
        TokenBudgetSummaryHistory(hard_window=5),
    ],
)
def test_a_hard_window_keeps_the_task_and_the_latest_rounds(history):
    replies = [f"Action: add(a={n}, b=100)" for n in range(6)]
    agent = react(*replies, "Final Answer: ok", history=history)
    run(agent, "The task.")
    _system, *kept = agent.llm.requests[-1]
    assert len(kept) == 5 and "The task." in kept[0]["content"] and "105" in kept[-1]["content"]


def test_coding_profiles_and_names():
    def names(**options):
        return set(qitos.ToolRegistry().include(CodingToolSet(**options)).list_tools())

    codebase = names(profile="codebase")
    assert {"grep_files", "read_file"} <= codebase and not {"run_command", "view"} & codebase
    assert names(profile="shell", expose_legacy_aliases=False) == {"Bash"}
    assert names(expose_legacy_aliases=True, profile="full") == names()
    Path("a.txt").write_text("Here.")
    (read,) = run_tools(CodingToolSet(expose_legacy_aliases=False), ("Read", {"path": "a.txt"}))
    assert "Here." in str(read)


def test_auto_approve_answers_questions_and_leaves_a_denial():
    agent = react("Action: add(a=1, b=2)", "Action: multiply(a=1, b=2)", "Final Answer: ok")
    rules = {"ask": ["add"], "deny": ["multiply"]}
    added, denied, _ = Engine(agent, auto_approve=True, permissions=rules).run("Go.").records
    assert (added.action_results, denied.action_results[0]["status"]) == ([3], "error")


def test_a_member_names_its_tool():
    team = AgentRegistry([AgentSpec("a", "", react("Final Answer: 1"), tool_name="ask_a")])
    assert (
        run_tools(team.get_delegate_tools(), ("ask_a", {"task": "Go."}))[0]["final_result"] == "1"
    )


def test_a_task_keeps_its_new_fields_and_warns_of_what_it_lacks(caplog):
    spec = EnvSpec("host", {}, ["file", "gui"], ["add", "view"], {"by": "me"})
    task = Task(
        "t", "Go.", env_spec=spec, resources=[TaskResource("x", uri="u", metadata={"a": 1})]
    )
    assert Task.from_dict(task.to_dict()) == task
    run(react("Final Answer: ok"), task)
    assert [message.split('"')[1] for message in caplog.messages] == ["gui", "view"]


@pytest.mark.parametrize("wrap", [dict, lambda named: {"type": "object", "properties": named}])
def test_required_joins_the_schema(wrap):
    named = {"type": {"type": "string"}, "n": {"type": "integer"}}
    spec = ToolSpec("find", parameters=wrap(named), required=["type"])
    assert dataclasses.replace(spec, name="seek").signature() == "seek(type: string, n?: integer)"


@pytest.mark.parametrize(
    "build",
    [
        lambda: TmuxEnv(auto_kill=False),
        lambda: CodingToolSet(profile="nope"),
        lambda: CompactHistory(hard_window=0),
        lambda: ToolSpec("find", required=["missing"]),
        lambda: AgentSpec("a", "", react(""), tool_name="two words"),
        lambda: Engine(react(""), auto_approve=True, approve=lambda request: False),
    ],
)
def test_what_cannot_be_done_is_refused(build):
    with pytest.raises(ConfigError):
        build()


class ReadsTheMode(Env):
    def step(self, action, state=None):
        return EnvStepResult(done=self._is_over(action))

    def _is_over(self, payload):
        return payload.get("decision_mode") == "final"


class ReadsTheAnswer(Env):
    def step(self, action, state=None):
        return EnvStepResult(done=action["final_answer"] is not None)


class TakesActions(Env):
    def step(self, action, state=None):
        return EnvStepResult(done=action.name == "final_answer")


@pytest.mark.parametrize(
    ("env", "warnings"), [(ReadsTheMode, 1), (ReadsTheAnswer, 1), (TakesActions, 0)]
)
def test_an_env_written_for_whole_steps_gets_a_warning(env, warnings, caplog):
    run(react("Action: add(a=1, b=2)", "Final Answer: 3"), env=env())
    assert sum("written for QitOS 0.6" in message for message in caplog.messages) == warnings
