"""Programs call these by position and rely on these defaults. A signature may only grow."""

import ast
import inspect
import pkgutil

import pytest

KEYS = "thought_keys=None, reflection_keys=None, action_keys=None, final_keys=None"
TAGS = "xml_think_tags=None, xml_reflection_tags=None, xml_action_tags=None, xml_final_tags=None"
MODEL = (
    "api_key=None, base_url=None, system_prompt=None, temperature=0.7, max_tokens=2048, timeout=60"
)
HTTP = "headers=None, timeout=30, max_retries=2"

SIGNATURES = {
    "qitos": [
        "AgentModule(tool_registry=None, toolset=None, llm=None, model_parser=None,"
        " model_protocol=None, memory=None, history=None)",
        "AgentModule.run(self, task, max_steps=None, return_state=False, *, trace=None,"
        " trace_logdir='./runs', trace_prefix=None, continue_from=None)",
        "Engine(agent, budget=None, validation_gate=None, recovery_handler=None,"
        " recovery_policy=None, trace_writer=None, parser=None, stop_criteria=None,"
        " branch_selector=None, search=None, critics=None, env=None, history_policy=None,"
        " hooks=None, render_hooks=None, *, checkpoint_store, checkpoint_durability,"
        " agent_registry)",
        "Action(name, args, action_id=None, timeout_s=None, max_retries=0, metadata=...)",
        "Decision(mode, actions, final_answer, rationale, meta, candidates)",
        "StateSchema(schema_version=1, task='', current_step=0, max_steps=10, final_result=None,"
        " stop_reason=None, metadata=..., metrics=...)",
        "StateSchema.set_stop(self, reason, final_result=None)",
        "Task(id, objective, inputs, resources, env_spec=None, constraints=...,"
        " success_criteria=..., budget=..., metadata=...)",
        "TaskBudget(max_steps, max_runtime_seconds, max_tokens)",
        "TaskResource(kind, path, uri, mount_to, required=True, description=...)",
        "EnvSpec(type, config)",
        "TaskResult(task_id, success, stop_reason, final_result, metrics)",
        "EngineResult(state, records, events, step_count, task_result, runtime_seconds,"
        " total_tokens, run_id, run_dir, critic_traces, handoff_traces)",
        "RunSpec(model_family, model_name, prompt_protocol, parser_name, toolset_name,"
        " tool_manifest, environment, seed, git_sha, package_version, metadata)",
        "ExperimentSpec(name, benchmark_name, benchmark_split, metadata)",
        "BenchmarkRunResult(task_id, benchmark, split, prediction, success, stop_reason, steps,"
        " latency_seconds, token_usage, cost, trace_run_dir, run_spec_ref, metadata)",
        "ModelResponse(text, raw, usage, finish_reason, tool_calls, model_name)",
        "tool(name, description)",
        "ToolRegistry.register(self, item, name=None)",
        "ToolRegistry.register_toolset(self, toolset, namespace=None)",
        "ToolRegistry.call(self, name, runtime_context=None)",
        "HistoryPolicy(roles, max_messages, step_window, max_tokens)",
        "AgentSpec(name, description, agent, context_strategy, max_steps_override=None)",
        "AgentRegistry.get_fanout_tool(self, max_workers=4)",
        "effect(name, fn)",
        "rerun(run_dir, agent=None)",
        "resume(run_dir, agent=None)",
        "fork(run_dir, agent=None, *, step)",
    ],
    "qitos.engine": ["RuntimeBudget(max_steps=10, max_runtime_seconds=None, max_tokens=None)"],
    "qitos.core.tool": ["ToolPermission(filesystem_read, filesystem_write, network, command)"],
    "qitos.core.history": [
        "HistoryMessage(role, step_id, content, tool_calls, tool_call_id, metadata)"
    ],
    "qitos.core.memory": ["MemoryRecord(role, content, step_id, metadata)"],
    "qitos.core.env": [
        "EnvObservation(data, metadata)",
        "EnvStepResult(observation, done, reward, info, error)",
    ],
    "qitos.engine.stop_criteria": [
        "MaxStepsCriteria(max_steps)",
        "MaxRuntimeCriteria(max_runtime_seconds)",
        "MaxTokensCriteria(max_tokens)",
        "StagnationCriteria(max_stagnant_steps=3, signature_fn=None)",
    ],
    "qitos.tracing": [
        "TraceWriter(output_dir, run_id)",
        "MlflowTraceProcessor(experiment_name='qitos', run_name=..., tracking_uri=..., tags=...)",
        "WandbTraceProcessor(project='qitos', name=..., config=..., tags=..., entity=...)",
    ],
    "qitos.checkpoint": [
        "CheckpointConfig(thread_id, checkpoint_id=None)",
        "fork_checkpoint(store, config, new_thread_id=None)",
    ],
    "qitos.kit": [
        "ReActAgent(system_prompt=None, examples=None)",
        f"ReActTextParser(*, {KEYS})",
        f"JsonDecisionParser(*, {KEYS})",
        f"TerminusJsonParser(*, {KEYS})",
        f"XmlDecisionParser(*, {KEYS}, {TAGS})",
        f"TerminusXmlParser(*, {KEYS}, {TAGS})",
        "CompactConfig(*, max_tokens, keep_last_rounds, keep_last_messages, warning_ratio,"
        " auto_compact)",
        "WindowMemory(window_size=20)",
        "MarkdownFileMemory(path='memory.md', max_in_memory=200)",
        "CodingToolSet(workspace_root='.', shell_timeout=30, include_notebook=True,"
        " enable_lsp=True, enable_tasks=True, enable_web=True, *, expose_modern_names=False)",
        "TaskToolSet(workspace_root='.', board_relpath='.qitos/task_board.json')",
        "ReportToolSet(workspace_root='.')",
        "SecurityAuditToolSet(workspace_root, *, include_external, max_matches)",
        f"HTTPGet({HTTP})",
        f"HTTPPost({HTTP})",
        "NumberedPlanBuilder(system_prompt='Return a numbered plan only.')",
        "NumberedPlanBuilder.build(self, llm, prompt, extra_messages=None)",
        "DynamicTreeSearch(top_k=3, max_frontier=64, score_key='score', exploration_bonus=0.25)",
        "ReActSelfReflectionCritic(max_retries=2)",
        "HostEnv(workspace_root='.')",
        "TmuxEnv(workspace_root='.', session_name=None)",
        "TextWebEnv(workspace_root='.', timeout=40, page_window_lines=40)",
        "ScreenshotEnv(screenshot_path, *, text='', dom=None, accessibility_tree=None)",
        "DesktopEnv(provider)",
    ],
    "qitos.kit.memory": [
        "SummaryMemory(keep_last=10)",
        "VectorMemory(top_k=5)",
        "window_memory(window_size=20)",
        "summary_memory(keep_last=10)",
        "vector_memory(top_k=5)",
        "markdown_file_memory(path='memory.md', max_in_memory=200)",
    ],
    "qitos.kit.planning": [
        "PlanCursor(plan_field='plan', cursor_field='plan_cursor')",
        "set_final(state, result, reason)",
    ],
    "qitos.kit.tool.notebook": ["NotebookToolSet(workspace_root='.')"],
    "qitos.kit.tool.web": [
        f"HTTPRequest({HTTP}, backoff_factor=0.4, user_agent='QitOS-WebTool/1.0')"
    ],
    "qitos.models": [
        f"OpenAICompatibleModel(model='default', {MODEL})",
        f"OpenAIModel(model='gpt-4', {MODEL})",
        f"OllamaModel(model, {MODEL})",
        f"LMStudioModel(model, {MODEL})",
        f"VLLMModel(model, {MODEL})",
        "AzureOpenAIModel(deployment, api_key, endpoint, api_version)",
    ],
    "qitos.harness": [
        "build_harness_policy(*, model_name, family_id, protocol, tool_delivery,"
        " resolution_source)",
        "build_model_for_preset(*, model_name, family_id, api_key, base_url, protocol,"
        " tool_delivery, temperature, max_tokens, timeout)",
        "FamilyPreset(id, display_name, model_matchers, adapter_kind, default_protocol,"
        " fallback_protocols, tool_policy, context_policy, notes, recommended_models)",
        "ToolPolicy(primary_delivery, fallback_delivery, native_tool_call_preferred)",
        "ContextPolicy(context_window_hint, fallback_context_window, use_compact_history)",
    ],
    "qitos.mcp": [
        "MCPServerStdio(command, args, env)",
        "MCPServerStreamableHttp(url, headers)",
        "mcp_server_to_function_tools(server, tool_filter=None, name_prefix=None)",
        "ToolFilter(allowed_tool_names, blocked_tool_names, filter_func)",
    ],
    "qitos.recipes": [
        "SelfRefineCritic(max_refinements=3, quality_threshold=0.7)",
        "ReflexionCritic(max_reflections=3, success_threshold=0.6)",
        "LATSCritic(max_simulations=5, exploration_weight=1.41, success_threshold=0.8)",
        "MoACritic(proposer_count=3, max_rounds=1)",
        "ProgressCritic(max_stalls=3)",
    ],
}


@pytest.mark.parametrize(
    ("module", "promise"),
    [
        pytest.param(module, promise, id=f"{module}.{promise.partition('(')[0]}")
        for module, promises in SIGNATURES.items()
        for promise in promises
    ],
)
def test_a_promised_call_still_means_the_same(module, promise):
    name, _, parameters = promise.partition("(")
    actual = inspect.signature(pkgutil.resolve_name(f"{module}:{name}")).parameters
    promised = ast.parse(f"def f({parameters}: ...").body[0].args

    by_position = [name for name, p in actual.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    assert by_position[: len(promised.args)] == [p.arg for p in promised.args]
    assert {p.arg for p in promised.kwonlyargs} <= set(actual)
    for parameter, default in (
        *zip(reversed(promised.args), reversed(promised.defaults), strict=False),
        *zip(promised.kwonlyargs, promised.kw_defaults, strict=True),
    ):
        if default and (value := ast.literal_eval(default)) is not ...:
            assert actual[parameter.arg].default == value, parameter.arg
