"""Makes what the release stores beside traces: checkpoints, an experiment, and tools' files."""

import json
import os
import signal
from pathlib import Path

from release import untouched
from release.parts import Shopper, pay, pick
from release.scene import CALLS, RECORDING, action, call, is_recording, script

from qitos import Engine, tool
from qitos.bench import compare_to_baseline, read_results, run_experiment, summarize
from qitos.checkpoint import CheckpointConfig
from qitos.core.memory import MemoryRecord
from qitos.kit import MarkdownFileMemory, ReActAgent, ReportToolSet, TaskToolSet

THREADS = ("no-trace", "traced", "touched")
STORE = {"use": "sqlite", "path": "checkpoints.db"}
TASKS = "id,question,answer\n" + "".join(f"t{n},What is {n} + 1?,{n + 1}\n" for n in range(1, 4))
NOTES = [
    MemoryRecord("task", "Naïve 鲸", 0),
    MemoryRecord("observation", {"tool": "view", "result": "```py\n## Step 9\n```"}, 1, {"a": 1}),
]


@tool
def stumble() -> str:
    """Step on a loose board.

    Note:
        The release was killed here.
    """
    CALLS.append("stumble")
    if is_recording() and os.path.exists("trap"):
        os.remove("trap")
        os.kill(os.getpid(), signal.SIGKILL)
    return "Safe."


def shopper(*tools):
    picks = [action("pick", item=item) for item in ("tea", "cake")]
    replies = picks[0], f"{action('pay', amount=1)}\n{action('stumble')}", picks[1], untouched.DONE
    return Shopper(llm=script(*replies), toolset=[pick, pay, *tools])


def go_on(thread, address=None):
    """Run a thread's agent from ``address``, by default its latest checkpoint."""

    def stumble_quietly() -> str:
        """Step on a loose board."""
        return stumble()

    stumble_quietly.__name__ = "stumble"
    agent = shopper(stumble if thread == "touched" else stumble_quietly)
    address = address or CheckpointConfig(thread)
    if thread == "no-trace":
        return Engine(agent, checkpoint_store=STORE).run("Shop.", checkpoint_config=address)
    return agent.run("Shop.", return_state=True, checkpoint_store=STORE, checkpoint_config=address)


def killed(work):
    Path("trap").touch()
    if not (pid := os.fork()):
        work()
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL


def write_experiment():
    def arm(answer, *steps, tools=()):
        replies = [action("pay", amount=1), *steps, f"Final Answer: {answer}"]
        return {"model.replies": replies, "toolsets": [untouched.PAY, *tools]}

    arms = {"two": arm(2), "three": arm(3)}
    Path("tasks.csv").write_text(TASKS)
    experiment = {"config": {"model": "scripted"}, "benchmark": "tasks.csv", "scorer": "numeric"}
    experiment |= {"concurrency": 1, "arms": arms}
    Path("experiment.json").write_text(json.dumps(experiment))
    arms = {"plain": arm(2), "touched": arm(2, action("stumble"), tools=["release.stores:stumble"])}
    Path("cut-off.json").write_text(json.dumps(experiment | {"arms": arms}))


def figures(folder):
    results = read_results(folder)
    summaries = {name: summarize(arm) for name, arm in results.arms.items()}
    [comparison] = compare_to_baseline(results)
    rates = {name: [s.success_rate, *s.ci95] for name, s in summaries.items()}
    return rates | {"comparison": [comparison.difference, comparison.p_value, *comparison.ci95]}


def write_the_tools_files():
    board = TaskToolSet("files")
    first, second = (board.task_create(name, metadata={"n": 1}) for name in ("Plan", "Café"))
    first, second = first["task"]["id"], second["task"]["id"]
    board.task_update(first, status="in_progress", owner="ann", add_blocks=[second])
    board.task_append_note(second, "Two\nlines.")
    finding = call("finding_add", title="Shell call", severity="high", file="app.py", line=5)
    llm = script(
        finding, call("generate_report", format="json", output_file="report.json"), "Done."
    )
    ReActAgent(llm=llm, toolset=[ReportToolSet()]).run("Report.", workspace="files", trace=False)
    memory = MarkdownFileMemory("files/memory.md")
    for note in NOTES:
        memory.append(note)
    return [board.task_get(task) for task in (first, second)]


def record():
    os.environ[RECORDING] = "1"
    for thread in THREADS:
        killed(lambda thread=thread: go_on(thread))
    write_experiment()
    run_experiment("experiment.json", "results", epochs=2, limit=2)
    killed(lambda: run_experiment("cut-off.json", "cut-off"))
    Path("files").mkdir()
    expected = {"board": write_the_tools_files(), "figures": figures("results")}
    expected["basket"] = go_on("whole").final_result
    Path("stores.json").write_text(json.dumps(expected))
