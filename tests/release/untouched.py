"""Programs whose recorded runs no later fix has touched. Each must rerun to a match for ever."""

import base64
import io
import json
import sys
import zipfile

from release import parts, services
from release.parts import Coded, by_cue, by_turn, pay, paying, price
from release.scene import Scene, action, call, script

import qitos
from qitos import AgentRegistry, AgentSpec, Decision, ModelResponse, Task, TaskBudget, TaskResource
from qitos.core import errors
from qitos.engine import stop_criteria
from qitos.kit import ReActAgent, TerminusAgent
from qitos.recipes.lats import LATSAgent
from qitos.recipes.magentic_one import MagenticOneOrchestrator
from qitos.recipes.moa import MoAOrchestrator
from qitos.recipes.reflexion import ReflexionAgent
from qitos.recipes.self_refine import SelfRefineAgent

DONE = "Final Answer: Done."
PAYMENTS = [action("pay", amount=n) for n in (1, 2, 3)]
PAY, PAGE, PRICE = (f"release.parts:{name}" for name in ("pay", "page", "price"))
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
CELL = {"cell_type": "code", "id": "a", "metadata": {}, "outputs": [], "execution_count": None}
NOTEBOOK = {"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": [CELL | {"source": "1"}]}
PROJECT = {
    "app.py": "import os\n\n\ndef main(line):\n    os.system(line)\n",
    "docs/café.txt": "one\r\ntwo\r\n",
    "logo.png": PIXEL,
    "book.ipynb": json.dumps(NOTEBOOK),
    "requirements.txt": "click==8.1.0\n",
}


def react(*replies, tools=(pay, price), **scene):
    return Scene(ReActAgent("Be exact.", llm=script(*replies), toolset=list(tools)), **scene)


def config(*replies, scene=(), **keys):
    keys = {"model": script(*replies), "toolsets": [PAY], "max_steps": 30, **keys}
    return Scene(keys, **dict(scene))


def toolset(name, *calls, files=PROJECT, **keys):
    return config(*calls, "Done.", toolsets=[name], scene={"files": files}, **keys)


def book():
    members = {
        "META-INF/container.xml": '<container><rootfile full-path="b.opf"/></container>',
        "b.opf": '<package><manifest><item id="a" href="a.xhtml"/></manifest>'
        '<spine><itemref idref="a"/></spine></package>',
        "a.xhtml": "<h1>Sea</h1><p>A white whale.</p>",
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return {"b.epub": packed.getvalue()}


def online(tools, *calls, **scene):
    replies = [action(name, **args) for name, args in calls]
    return Scene(ReActAgent(llm=by_turn(*replies, DONE), toolset=[tools]), **scene)


def served(model, stop="final", **keys):
    spec = {"use": "openai-compatible", "model": model, "base_url": "${CORPUS_URL}"}
    keys = {"model": spec | {"max_retries": 0, "seed": 5}, "toolsets": ["math"], **keys}
    return Scene(keys, stop=stop, variables={"CORPUS_URL": f"{services.site()}/v1"})


TOOLSETS = {
    "math": lambda: toolset("math", call("add", a=1, b=2), call("multiply", a=1.5, b=4)),
    "editor": lambda: toolset(
        "editor",
        *(call("view", path="app.py"), call("list_tree"), call("view", path="logo.png")),
        *(call("create", path="n.txt", content="a\n"), call("search", path=".", keyword="os")),
        call("str_replace", path="app.py", old_str="main", new_str="run"),
        call("insert", path="n.txt", insert_line=1, new_str="b"),
        call("replace_lines", path="n.txt", start_line=1, end_line=1, replacement="c"),
    ),
    "codebase": lambda: toolset(
        "codebase",
        *(call("read_file", path="docs/café.txt"), call("read_file", path="logo.png")),
        *(call("read_file_range", path="app.py", offset=1), call("read_file", path="../out")),
        *(call("make_directory", path="d"), call("write_file", path="d/a", content="1")),
        *(call("append_file", path="d/a", content="2"), call("list_files")),
        *(call("glob_files", pattern="**/*.py"), call("grep_files", pattern="sys.em")),
    ),
    "shell": lambda: toolset(
        "shell", call("run_command", command="echo a >> log"), call("run_command", command="exit 3")
    ),
    "coding": lambda: toolset(
        "coding",
        call("todo_write", todos=[{"content": "Read", "status": "pending"}]),
        *(call("enter_plan_mode"), call("create", path="x"), call("exit_plan_mode")),
        call("tool_search", query="notebook"),
    ),
    "coding-as-text": lambda: config(
        *(action("view", path="app.py"), action("list_files"), DONE),
        toolsets=["advanced-coding", "report", "thinking", "security-audit", "submit-answer"],
        scene={"files": PROJECT},
    ),
    "advanced-coding": lambda: toolset(
        "advanced-coding",
        *(call("background_start", command="echo hi"), call("background_stop", command_id="9")),
        *(call("agent_spawn", task="List."), call("list_files"), "Listed."),
    ),
    "notebook": lambda: toolset(
        "notebook",
        call("read_notebook", path="book.ipynb"),
        call("replace_notebook_cell", path="book.ipynb", cell_index=0, source="2"),
        call("insert_notebook_cell", path="book.ipynb", cell_type="markdown", source="# Hi"),
    ),
    "epub": lambda: toolset(
        {"use": "epub", "namespace": "book"},
        call("book.list_chapters", path="b.epub"),
        call("book.read_chapter", path="b.epub", chapter_index=0),
        files=book(),
    ),
    "report": lambda: toolset(
        "report",
        call("finding_add", title="Shell call", severity="high", file="app.py", line=5),
        *(call("summary_generate", title="Review"), call("generate_report")),
        call("finding_export", format="sarif"),
    ),
    "security-audit": lambda: toolset(
        "security-audit",
        *(call(f"audit_{n}") for n in ("inventory", "entrypoints", "sink_scan", "secret_scan")),
        *(call(f"audit_{n}") for n in ("config_scan", "dependency_inventory", "hotspots")),
    ),
    "task": lambda: toolset(
        "task",
        call("task_create", subject="Plan"),
        call("task_list"),
        call("task_get", task_id="0"),
    ),
    "thinking": lambda: toolset(
        "thinking",
        call("sequential_thinking", thought="Hm.", thought_number=1, total_thoughts=2),
        *(call("get_thoughts"), call("clear_thoughts")),
    ),
    "submit-answer": lambda: config(call("submit_answer", answer="42"), toolsets=["submit-answer"]),
    "computer-use": lambda: Scene(
        ReActAgent(
            llm=script(call("click", x=1, y=1), call("hotkey", keys=["ctrl", "s"]), "Saved."),
            toolset=["computer-use"],
        ),
        first={"env": {"use": "screenshot", "screenshot_path": "work/logo.png", "text": "A dot."}},
        files=PROJECT,
    ),
    "web": lambda: online(
        "web",
        ("web_fetch", {"url": services.site()}),
        ("http_get", {"url": f"{services.site()}/gone"}),
        ("http_post", {"url": services.site(), "json_data": {"a": 1}}),
        ("extract_web_text", {"html": "<p>Hi</p>"}),
    ),
    "text-browser": lambda: online(
        "text-browser",
        *(("visit_url", {"url": services.site()}), ("page_down", {})),
        ("find_in_page", {"keyword": "Tide 50"}),
        first={"env": "text-web"},
        files={},
    ),
    "mcp": lambda: online(
        {"use": "mcp", "command": sys.executable, "args": [services.__file__]},
        ("echo", {"text": "one"}),
        ("echo", {"text": "two"}),
    ),
}

KEYS_AS_JSON = '{"analysis": "a", "plan": "p", "commands": [%s], "task_complete": %s}'
KEYS_AS_XML = (
    "<response><analysis>a</analysis><plan>p</plan><commands>%s</commands>"
    "<task_complete>%s</task_complete></response>"
)
RICH = [parts.order, parts.convert, parts.archive, parts.untyped, parts.louder, parts.Stamp(), pay]
STEP = {"thought": "I pay.", "tool": "pay", "args": {"amount": 5}, "result": {"paid": 5}}
EXAMPLE = {"task": "Pay 5.", "steps": [STEP], "answer": "Paid."}
SPELLINGS = {
    "react_text_v1": ["Thought: Pay.\n**Action:** pay\n**Action Input:** {'amount': 1}", "", DONE],
    "json_decision_v1": [
        '```json\n{"action": {"name": "pay", "args": {"amount": 1,}}}\n```',
        '{"action": {"name": "pay"',
        '{"final_answer": "Done."}',
    ],
    "xml_decision_v1": [
        '<decision><action name="pay"><amount>1</amount></action></decision>',
        '<action name="pay"><amount>2</amount><payee>Ann &amp; Bo</payee></action>',
        "<final_answer>Done.</final_answer>",
    ],
    "minimax_tool_call_v1": [
        '<invoke name="pay"><parameter name="amount">1</parameter></invoke>',
        "Done.",
    ],
    "native_tools_v1": [
        call("pay", amount=1),
        '<tool_call>{"name": "pay", "arguments": {"amount": 2}}</tool_call>',
        "Done.",
    ],
}


def speaking(protocol):
    agent = ReActAgent("Pay.", [EXAMPLE], llm=script(*SPELLINGS[protocol]), toolset=RICH)
    return Scene(agent, first={"protocol": protocol})


def terminus(protocol, form, keys):
    llm = script(form % (keys, "false"), form % ("", "true"), form % ("", "true"))
    return Scene(TerminusAgent(llm=llm, model_protocol=protocol), first={"env": "tmux"}, files={})


def raising(error):
    def reply(messages):
        raise error

    return reply


def overflowing(messages):
    if len(messages) > 7:
        raise errors.ContextOverflowError("Too long.", 900, 1200)
    return DONE if "Page 4" in messages[-1]["content"] else next_page(messages)


def next_page(messages):
    last = next((n for n in range(9) if f"Page {n}," in messages[-1]["content"]), -1)
    return action("page", number=last + 1)


MODELS = {
    **{name: lambda name=name: speaking(name) for name in SPELLINGS},
    "terminus_json_v1": lambda: terminus(
        "terminus_json_v1", KEYS_AS_JSON, '{"keystrokes": "echo $((6*7))\\n", "duration": 5}'
    ),
    "terminus_xml_v1": lambda: terminus(
        "terminus_xml_v1", KEYS_AS_XML, '<keystrokes duration="5">echo hi\n</keystrokes>'
    ),
    "served": lambda: served("Qwen/Qwen3-8B"),
    "served-without-tools": lambda: served("no-tools", family="openai"),
    "served-bad-key": lambda: served("bad-key", "unrecoverable_error"),
    "served-down": lambda: served("down", "unrecoverable_error"),
    "overflow": lambda: Scene(ReActAgent(llm=overflowing, toolset=[parts.page])),
    "format-error": lambda: Scene(
        ReActAgent(llm=raising(errors.ModelFormatError("Bad call.")), toolset=[pay]),
        stop="unrecoverable_error",
    ),
    "every-error": lambda: Scene(
        Coded(parts.catch_errors, llm=parts.failing_model), first={"max_steps": 20}
    ),
}

PAGES = [*(action("page", number=n) for n in range(8)), DONE]
SUMMARISER = script(*(f"Summary {n}." for n in range(20)))
FAILURES = [action("price", item="ale"), action("price", item="tea"), DONE]


def reading(**keys):
    return config(*PAGES, toolsets=[PAGE], **keys)


def remembering(memory):
    def after_another_run(scene, keywords):
        scene.agent.run("Learn what tea costs.", trace=False)
        scene.run(scene.task, **keywords)

    llm = by_turn(action("price", item="tea"), action("price", item="cake"), DONE)
    agent = ReActAgent(llm=llm, toolset=[price], memory=memory)
    return Scene(agent, "What does tea cost?", prelude=after_another_run)


def judged(critic, *replies, **scene):
    return config(*replies, toolsets=[PRICE], critics=[critic], scene=scene)


CONTEXT = {
    "history-full": lambda: reading(model=script(*PAGES, context_window=1200)),
    "history-window": lambda: reading(history={"use": "window", "window_size": 4}),
    "history-summary": lambda: reading(
        history={"use": "token-budget-summary", "max_tokens": 600, "llm": SUMMARISER}
    ),
    "history-compact": lambda: reading(
        history={"use": "compact", "max_tokens": 600, "llm": SUMMARISER}
    ),
    "history-policy": lambda: reading(history_policy={"step_window": 2, "max_tokens": 300}),
    "memory-window": lambda: remembering("window"),
    "memory-summary": lambda: remembering({"use": "summary", "keep_last": 2}),
    "memory-vector": lambda: remembering("vector"),
    "memory-markdown": lambda: remembering("markdown-file"),
    "critic-self-reflection": lambda: judged("self-reflection", *FAILURES),
    "critic-react-self-reflection": lambda: judged("react-self-reflection", *FAILURES),
    "critic-pass-through": lambda: judged("pass-through", *FAILURES),
    "critic-loop-guard": lambda: judged("loop-guard", *FAILURES[1:2] * 6, stop="critic_stop"),
    "critic-judge": lambda: judged("judge", DONE, "Score: 0.1", DONE, "Score: 0.9"),
    "critic-progress": lambda: judged("progress", *FAILURES[:1] * 4, DONE),
    "critic-self-refine": lambda: judged("self-refine", *[DONE] * 9),
    "critic-moa": lambda: judged("moa", *[DONE] * 9),
    "critic-reflexion": lambda: judged("reflexion", *[f"{DONE} Score: 0.3"] * 20),
    "critic-lats": lambda: judged("lats", *[f"{DONE} Score: 0.3"] * 20),
    "critic-own": lambda: react(DONE, *FAILURES, always={"critics": [parts.NoGuessing()]}),
    "search-none": lambda: Scene(Coded(parts.walk, toolset=[pay])),
    "search-greedy": lambda: Scene(
        Coded(parts.walk, toolset=[pay]), stop="stagnation", first={"search": "greedy"}
    ),
    "search-dynamic-tree": lambda: Scene(
        Coded(parts.walk, toolset=[pay]), first={"search": "dynamic-tree"}
    ),
}


def stopped(reason, **scene):
    return react(*PAYMENTS, DONE, stop=reason, **scene)


def by_criteria(reason, criteria):
    return stopped(reason, always={"stop_criteria": [criteria]})


def succeed(agent, state):
    if state.current_step:
        state.set_stop("success", 12)
    return paying()


PRICED = [ModelResponse(text, usage={"total_tokens": 9, "cost": 0.5}) for text in [*PAYMENTS, DONE]]
STOPS = {
    "success": lambda: Scene(Coded(succeed, toolset=[pay]), stop="success"),
    "max_steps": lambda: by_criteria("max_steps", stop_criteria.MaxStepsCriteria(2)),
    "stagnation": lambda: by_criteria("stagnation", stop_criteria.StagnationCriteria(2)),
    "token-criteria": lambda: by_criteria("budget_tokens", stop_criteria.MaxTokensCriteria(1)),
    "time-criteria": lambda: by_criteria("budget_time", stop_criteria.MaxRuntimeCriteria(0)),
    "budget_steps": lambda: stopped("budget_steps", first={"max_steps": 2}, later={"max_steps": 9}),
    "budget_tokens": lambda: stopped(
        "budget_tokens", task=Task("t", "Pay.", budget=TaskBudget(max_tokens=300))
    ),
    "budget_cost": lambda: react(
        *PRICED,
        stop="budget_cost",
        task=Task("t", "Pay.", budget=TaskBudget(max_cost=1)),
        later={"max_cost": 5},
    ),
    "budget_time": lambda: react(
        *(PAYMENTS[0], action("nap"), DONE),
        tools=[pay, parts.nap],
        stop="budget_time",
        task=Task("t", "Bake.", budget=TaskBudget(max_runtime_seconds=2)),
        later={"max_runtime_seconds": 3600},
    ),
    "agent_condition": lambda: Scene(
        Coded(lambda agent, state: paying(move=-1), toolset=[pay]), stop="agent_condition"
    ),
    "env_terminal": lambda: react(
        *(action("press", key=key) for key in "ba"),
        stop="env_terminal",
        always={"env": parts.Lock()},
    ),
    "task_validation_failed": lambda: stopped(
        "task_validation_failed", task=Task("t", "Pay.", resources=[TaskResource("file", "none")])
    ),
    "env_capability_mismatch": lambda: stopped("env_capability_mismatch", tools=["terminal"]),
    "unrecoverable_error": lambda: react(*PAYMENTS, stop="unrecoverable_error"),
    "agent-raises": lambda: Scene(
        Coded(lambda agent, state: [paying()][state.current_step], toolset=[pay]),
        stop="unrecoverable_error",
    ),
    "cancelled_immediate": lambda: react(
        *(PAYMENTS[0], action("interrupt"), DONE),
        tools=[pay, parts.interrupt],
        stop="cancelled_immediate",
    ),
    "approval_required": lambda: react(
        *(PAYMENTS[0], action("refund", order=1), DONE),
        tools=[pay, parts.refund],
        stop="approval_required",
        later={"approve": lambda request: True},
    ),
}


def clerk():
    return ReActAgent(llm=by_turn(*PAYMENTS[:2], "Final Answer: Paid."), toolset=[pay])


def team(strategy="summary"):
    registry = AgentRegistry()
    registry.register(AgentSpec("clerk", "Pays bills.", clerk(), context_strategy=strategy))
    return registry


def second_try(first, second):
    reflective = ("Reflect in", "Mend it."), ("You judge", "Score: 0.5"), ("Mend it.", second)
    return by_cue(*reflective, otherwise=first)


def locksmith():
    return second_try(action("press", key="a"), by_turn(*(action("press", key=k) for k in "ba")))


def scribe():
    first, second = (
        by_turn(action("append_file", path="n.txt", content=word), f"Final Answer: {word}")
        for word in ("wrong", "right")
    )
    return {"llm": second_try(first, second), "toolset": ["codebase"], "evaluator": is_right}


def is_right(task, answer):
    return answer == "right"


JOBS = [{"agent": "clerk", "task": f"Pay bill {n}."} for n in range(3)]
MEMBER = {"description": "Pays.", "model": script(*PAYMENTS, DONE), "toolsets": [PAY]}
TEAMS = {
    "delegation": lambda: react(
        action("delegate_to_clerk", task="Pay."), DONE, tools=team().get_delegate_tools(["clerk"])
    ),
    "fanout": lambda: react(
        action("fanout", tasks=JOBS), DONE, tools=[team("isolated").get_fanout_tool(max_workers=1)]
    ),
    "handoff": lambda: react(
        *(action("price", item="tea"), action("transfer_to_clerk", message="Yours.")),
        tools=[price, *team("full").get_handoff_tools(["clerk"])],
    ),
    "handoff-in-code": lambda: Scene(
        Coded(lambda agent, state: Decision.handoff("clerk")), always={"agent_registry": team()}
    ),
    "team-config": lambda: config(
        action("delegate_to_clerk", task="Pay."), DONE, team={"members": {"clerk": MEMBER}}
    ),
    "composite-tool": lambda: react(
        action("consult", question="Pay?"), DONE, tools=[parts.consult]
    ),
    "self-refine": lambda: Scene(
        SelfRefineAgent(by_cue(("Draft 1", "right"), otherwise="wrong"), evaluator=is_right)
    ),
    "self-refine-config": lambda: Scene(
        {
            "agent": {"use": "self-refine", "evaluator": "self"},
            "model": script("One.", "Too short. Score: 0.2", "One and two.", "Score: 0.9"),
        }
    ),
    "reflexion-env": lambda: Scene(ReflexionAgent(locksmith()), always={"env": parts.Lock()}),
    "reflexion-files": lambda: Scene(ReflexionAgent(**scribe()), files={"a.txt": "a"}),
    "lats-env": lambda: Scene(LATSAgent(locksmith(), samples=1), always={"env": parts.Lock()}),
    "lats-files": lambda: Scene(LATSAgent(samples=1, **scribe()), files={"a.txt": "a"}),
    "moa": lambda: Scene(
        MoAOrchestrator(by_turn("Both."), [by_turn("Tea."), by_turn("Cake.")], max_rounds=2)
    ),
    "magentic-one": lambda: Scene(
        MagenticOneOrchestrator(parts.director, [AgentSpec("clerk", "Pays bills.", clerk())])
    ),
}


def shopping(tool, **scene):
    replies = [action(tool, item=item) for item in ("tea", "cake", "tea")]
    agent = parts.Shopper(llm=script(*replies, DONE, *replies, DONE), toolset=[price, parts.pick])
    return Scene(agent, **scene)


def as_second_turn(scene, keywords):
    scene.run(scene.task, continue_from=scene.run("Begin.").run_dir, **keywords)


def as_fork(scene, keywords):
    qitos.fork(scene.run(scene.task).run_dir, scene.agent, step=1, **keywords)


def as_resumed(scene, keywords):
    qitos.resume(scene.run(scene.task, max_steps=1, **keywords).run_dir, scene.agent, max_steps=9)


ORDER = {"lines": [{"item": "tea", "size": "large"}], "address": {"street": "1 Quay"}}
RUNS = {
    "rich-tools": lambda: react(
        action("order", **ORDER, day="2024-02-29", tags=["hot"], window=[1, 2]),
        action("order", **ORDER, day="soon", tip=9),
        action("convert", value="2", unit="small") + "\n" + action("untyped", text="a", loud=True),
        action("archive", path="a/b", key="12345678-1234-5678-1234-567812345678", cost="1.10"),
        action("shout", text="hi") + "\n" + action("stamp", mark="x", copies=2),
        *(action("pey", amount=1), action("pay"), action("dawdle"), DONE),
        tools=[*RICH, parts.dawdle],
    ),
    "parallel-calls": lambda: react(
        "\n".join([*(action("price", item=item) for item in ("tea", "cake")), *PAYMENTS]), DONE
    ),
    "calls-in-code": lambda: Scene(Coded(parts.use_the_outside, llm=by_turn("Hi."), toolset=[pay])),
    "killed-in-a-payment": lambda: react(
        "\n".join(PAYMENTS), PAYMENTS[0], DONE, kill_after="intent"
    ),
    "killed-in-a-model-call": lambda: react(*PAYMENTS[:2], DONE, kill_after="intent"),
    "killed-in-a-reading": lambda: react(action("price", item="tea"), DONE, kill_after="intent"),
    "permissions": lambda: react(
        *(*PAYMENTS, action("price", item="tea"), DONE),
        first={"permissions": {"deny": ["price"], "ask": ["pay"]}},
        always={"approve": lambda request: request.args["amount"] != 2},
    ),
    "typed-state": lambda: shopping("price", first={"customer": "Ann"}),
    "typed-state-from-a-tool": lambda: shopping("pick"),
    "second-turn": lambda: shopping("pick", prelude=as_second_turn),
    "a-fork": lambda: shopping("price", prelude=as_fork),
    "a-resumed-run": lambda: shopping("pick", prelude=as_resumed),
    "snapshots": lambda: react(
        *(action("jot", text=text) for text in "abc"),
        *(action("read_file", path="notes.txt"), DONE),
        tools=[parts.Notes(), "codebase"],
        task=Task("t", "Jot.", {"n": 3}, [TaskResource("file", "app.py", mount_to="copy.py")]),
        first={"snapshots": True},
        files=PROJECT,
    ),
    "assets": lambda: react(
        *(action("page", number=1, lines=1500), action("page", number=2), DONE), tools=[parts.page]
    ),
    "a-secret": lambda: react(
        *(action("read_file", path="key.txt"), PAYMENTS[0], DONE),
        tools=["codebase", pay],
        files={"key.txt": "Use sk-c0rpu5-8d1f4b7a9e2c6053 to pay.\n"},
        variables={"CORPUS_API_KEY": "sk-c0rpu5-8d1f4b7a9e2c6053"},
    ),
}

SCENES = TOOLSETS | MODELS | CONTEXT | STOPS | TEAMS | RUNS
