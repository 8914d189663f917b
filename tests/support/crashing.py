"""Kills a real process in the middle of a run, resumes it, and checks what happened.

The child is forked from this process, so a trial costs milliseconds. Each model and tool call
adds a line to ``calls.log`` before it returns, which is the side effect that must not repeat.
"""

import errno
import os
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

import qitos
from qitos import tool
from qitos.core.errors import TraceError
from qitos.engine import Critic
from qitos.kit import ReActAgent
from qitos.tracing import Trace, TraceWriter

STEPS = 4
FAILED = 2
PACKAGE = os.path.dirname(qitos.__file__)

# Every process of a command keeps the named pipe open, which shows if any is left.
PAY_IN_SHELL = "exec 9<>held; sleep {pause}; echo {name} | cat >>calls.log; {then}"
LEFT_RUNNING = {"e1": "(setsid sleep 600 &)", "e3": "nohup sleep 600 &"}


class Job:
    """Each step makes two parallel payments, one lone payment, and starts a child that pays.

    With ``shell``, two steps also pay by a shell command, and leave a process running.
    """

    def __init__(self, folder, pause=0.0, shell=False):
        self.run_dir, self.log, self.pause = Path(folder, "run"), Path(folder, "calls.log"), pause
        self.signals_after = {}
        self.options = {"workspace": str(folder)} if shell else {}
        os.mkfifo(Path(folder, "held"))
        job = self

        def pay(name: str):
            job.note(name)
            return "ok"

        @tool
        def command(name: str, process_ops):
            line = PAY_IN_SHELL.format(pause=4 * pause, name=name, then=LEFT_RUNNING[name])
            result = process_ops.run(f"({line}) >/dev/null 2>&1")
            return "ok" if result.returncode == 0 else result

        def model(messages):
            task = messages[1]["content"]
            step = sum(message["role"] == "assistant" for message in messages)
            job.note(f"model {task} {step}")
            if task != "main":
                return "Final Answer: ok" if step else f"Action: pay(name='{task}')"
            calls = [
                f"together(name='a{step}')",
                f"together(name='b{step}')",
                f"pay(name='c{step}')",
            ]
            calls += [f"child(name='d{step}')"] if step == 1 else []
            calls += [f"command(name='e{step}')"] if shell and f"e{step}" in LEFT_RUNNING else []
            return (
                "Final Answer: done" if step == STEPS else "".join(f"Action: {c}\n" for c in calls)
            )

        @tool(composite=True)
        def child(name: str):
            return ReActAgent(llm=model, toolset=[pay]).run(name)

        class Picky(Critic):
            def evaluate(self, state, decision, results):
                return {"action": "retry" if state.current_step == 2 else "continue"}

        class Main(ReActAgent):
            def init_state(self, task, **kwargs):
                assert not job.has_processes(), "a resume began beside a command of the killed run"
                return super().init_state(task, **kwargs)

        together = qitos.function_tool("together", concurrency_safe=True)(pay)
        tools = [pay, together, child, *[command] * shell]
        self.agent, self.critic = Main(llm=model, toolset=tools), Picky

    def has_processes(self):
        try:
            os.close(os.open(self.log.with_name("held"), os.O_WRONLY | os.O_NONBLOCK))
        except OSError as error:
            if error.errno != errno.ENXIO:  # nobody has it open
                raise
            return False
        return True

    def note(self, line):
        time.sleep(self.pause)
        with self.log.open("a") as log:
            log.write(f"{line}\n")
        if line in self.signals_after:
            os.kill(os.getpid(), self.signals_after.pop(line))
        time.sleep(self.pause)

    def go(self):
        """Resume the run, or start it if it never began."""
        options = {"critics": [self.critic()], **self.options}
        if self.run_dir.exists():
            try:
                return qitos.resume(self.run_dir, self.agent, **options)
            except TraceError:
                assert not self.log.exists(), "a run that made a call must be resumable"
                self.run_dir.rename(f"{self.run_dir}-{time.time_ns()}")
        writer = TraceWriter(self.run_dir.parent, "run")
        return self.agent.run("main", return_state=True, trace=writer, **options)

    def go_until_killed(
        self,
        *,
        at_call=None,
        in_payment=None,
        after_seconds=None,
        number=signal.SIGKILL,
        group=False,
    ):
        """``at_call`` counts function calls within QitOS. Returns False if the run ended first."""
        if (pid := os.fork()) == 0:
            try:
                if group:
                    os.setpgid(0, 0)
                if at_call is not None:
                    _signal_at_call(at_call, number)
                if in_payment is not None:
                    self.signals_after[in_payment] = number
                self.go()
            except Exception:
                traceback.print_exc()
                os._exit(FAILED)
            finally:
                os._exit(1 if sys.exc_info()[0] else 0)
        if group:
            os.setpgid(pid, pid)  # here too, since either of us may come first
        if after_seconds is not None:
            time.sleep(after_seconds)
            (os.killpg if group else os.kill)(pid, number)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status != FAILED, "the run failed before it was killed"
        return status != 0

    def finish_and_check(self):
        """Returns how many tool calls were reported as of unknown outcome."""
        before = self._effects()
        finished_steps = Trace(self.run_dir).step_rows() if before else []
        result = self.go()
        assert (result.final_result, result.step_count) == ("done", STEPS + 1)
        assert not self.has_processes(), "a command has outlived the run"
        rows = Trace(self.run_dir).step_rows()
        assert rows[: len(finished_steps)] == finished_steps, "a finished step was lost"
        assert len((self.run_dir / "steps.jsonl").read_text().splitlines()) == len(rows)

        calls, unknown = Counter(self.log.read_text().splitlines()), 0
        for key, effect in self._effects().items():
            was_cut_off = key in before and (before[key].result or {}).get("value") != "ok"
            if effect.intent["name"] in ("pay", "together", "command"):
                is_unknown = effect.result["value"] != "ok"
                assert is_unknown == was_cut_off, f"{key} was misreported"
                made = calls.pop(effect.intent["request"]["name"], 0)
                assert made == 1 or (made == 0 and is_unknown), f"{key} ran {made} times"
                unknown += is_unknown
        journals = "".join(path.read_text() for path in self.run_dir.rglob("events.jsonl"))
        answered = journals.count('"value":{"text"')
        assert answered == len(calls), "a finished model call was made again"
        assert sum(calls.values()) <= journals.count('"kind":"model"'), "a call is unrecorded"
        assert qitos.rerun(self.run_dir, self.agent, critics=[self.critic()]).matched
        return unknown

    def _effects(self):
        effects = {}
        for run_dir in (self.run_dir, *self.run_dir.glob("children/*")):
            events = run_dir / "events.jsonl"
            if events.exists() and b'"type":"intent"' in events.read_bytes():
                effects |= {(run_dir, p): e for p, e in Trace(run_dir).effects.items()}
        return effects


def _signal_at_call(count, number):
    import itertools
    import threading

    calls = itertools.count()

    def watch(frame, event, argument):
        if frame.f_code.co_filename.startswith(PACKAGE) and next(calls) == count:
            os.kill(os.getpid(), number)

    threading.setprofile(watch)
    sys.setprofile(watch)
