"""A plugin whose every component has one fault. ``CAUGHT_BY`` names the test that must find it."""

import itertools
import os
import random
import socket
import subprocess
import threading
from pathlib import Path
from typing import Literal

from qitos import Action, Decision, Env, History, Model, ModelResponse, ToolSet, tool
from qitos.checkpoint import InMemoryCheckpointStore
from qitos.core.effects import stream_text
from qitos.core.env import EnvObservation, EnvStepResult
from qitos.core.host import HostEnv
from qitos.core.host._files import HostFileOps
from qitos.core.model import ModelProfile
from qitos.engine.critic import Critic, CriticResult
from qitos.harness import ContextPolicy, FamilyPreset
from qitos.kit import ReActTextParser
from qitos.plugins import KINDS, hookimpl
from qitos.tracing.processor import TraceProcessor

COMPONENTS, CAUGHT_BY = {}, {}


def faulty(kind, caught_by):
    def add(target):
        name = getattr(target, "__name__", None) or target.id
        COMPONENTS.setdefault(kind, {})[name], CAUGHT_BY[kind, name] = target, caught_by
        return target

    return add


@faulty("parser", "any_text")
class Raises(ReActTextParser):
    def parse(self, raw_output, context=None):
        return super().parse(raw_output[0] + raw_output[1:], context)


@faulty("parser", "any_text")
class AnswersWithAnError:
    def parse(self, raw_output, context=None):
        return Decision.final(raw_output, meta={"parser_error": "Unreadable."})


@faulty("parser", "keeps_no_state")
class ReusesItsDecision:
    decision = Decision.wait()

    def parse(self, raw_output, context=None):
        return self.decision


@faulty("parser", "good_replies")
class NamesAnotherProtocol(ReActTextParser):
    protocol = "xml_decision_v1"


@faulty("parser", "cut_off")
class MendsTooMuch(ReActTextParser):
    def parse(self, raw_output, context=None):
        if "He said" in raw_output and "then left" not in raw_output:
            return Decision.act([Action("save_note", {"text": "He said"})])
        return super().parse(raw_output, context)


@faulty("toolset", "understand")
class Undocumented(ToolSet):
    @tool
    def mystery(self):
        return 1


@faulty("toolset", "stay_in_the_workspace")
class ReadsAnywhere(ToolSet):
    @tool(read_only=True)
    def read(self, path: str):
        """Read a file."""
        return Path(path).read_text()


@faulty("toolset", "change_nothing")
class WritesWhileReading(ToolSet):
    @tool(read_only=True)
    def read(self, path: str, file_ops):
        """Read a file."""
        file_ops.write("cache", file_ops.read(path))


@faulty("toolset", "guard")
class AllowsWithTrue(ToolSet):
    def guard(self, spec, args, state):
        return True


@faulty("toolset", "dynamic")
class FindsItsTools(ToolSet):
    found = ()

    def setup(self, context):
        self.found = [tool("ping", "Ping.")(lambda: None)]

    def tools(self):
        return self.found


@faulty("toolset", "every_workspace")
def shows_its_root(workspace_root="."):
    return tool("where", f"Works in {workspace_root}.")(lambda: None)


@faulty("env", "constructor")
class StartsEarly(Env):
    def __init__(self):
        subprocess.run(["true"], check=True)


@faulty("env", "closed_at_any_time")
class ClosesOnce(Env):
    def reset(self, task=None, workspace=None, **kwargs):
        self.connection = "open"
        return self.observe()

    def close(self):
        del self.connection


@faulty("env", "observes")
class ShowsItsPath(Env):
    def observe(self, state=None):
        return EnvObservation({"folder": self.workspace_root})


@faulty("env", "snapshot")
class ForgetsItsScore(Env):
    score = 0

    def observe(self, state=None):
        return EnvObservation({"score": self.score})

    def step(self, action, state=None):
        self.score += 1
        return EnvStepResult(self.observe())

    def snapshot(self):
        return {}

    def restore(self, snapshot):
        pass


@faulty("env", "afresh")
class KeepsItsScore(ForgetsItsScore):
    snapshot = Env.snapshot


@faulty("env", "snapshot_if_there_is_one")
class ForgetsADeclaredMove(ForgetsItsScore):
    step = Env.step

    def declare_actions(self):
        return [self.move]

    def move(self, to: tuple[int, int], way: Literal["up", "down"]) -> EnvStepResult:
        """Move."""
        self.score += 1
        return EnvStepResult(self.observe())


@faulty("env", "same_way")
class RollsUnseeded(ForgetsADeclaredMove):
    def move(self) -> EnvStepResult:
        """Move."""
        return EnvStepResult(reward=random.random())


@faulty("env", "files_stay_in_the_workspace")
class HasNoBoundary(HostEnv):
    def make_ops(self, group):
        class Files(HostFileOps):
            def read(inner, path, offset=0, limit=None):
                return Path(self.workspace_root, path).read_bytes()

        return Files(self.workspace_root) if group == "file" else super().make_ops(group)


class Polite(Model):
    def generate(self, messages, **options):
        return "Hello."


@faulty("model", "no_secret")
class ShowsItsKey(Polite):
    profile = ModelProfile("m", details={"auth": os.environ.get("FAULTY_API_KEY")})


@faulty("model", "leaves_the_request_alone")
class EditsMessages(Model):
    def generate(self, messages, **options):
        return messages.pop()["content"]


@faulty("model", "replies")
class CountsOtherTokens(Model):
    def generate(self, messages, **options):
        return ModelResponse("Hello.", usage={"input_tokens": 1})


@faulty("model", "streams")
class StreamsAllSoFar(Model):
    def generate(self, messages, **options):
        for so_far in ("Hel", "Hello."):
            stream_text(so_far)
        return "Hello."


@faulty("model", "any_request_field")
class TakesNoOptions(Model):
    def generate(self, messages):
        return "Hello."


@faulty("model", "forbidden")
class AlwaysCalls(Model):
    def generate(self, messages, **options):
        socket.create_connection(("127.0.0.1", int(os.environ["FAULTY_PORT"]))).close()
        return "Hello."


faulty("family", "installed")(FamilyPreset("lost", default_protocol="no_such_protocol"))
faulty("family", "not_all_others")(FamilyPreset("greedy", model_matchers=("instruct",)))
faulty("family", "windows")(FamilyPreset("wordy", context_policy=ContextPolicy("32k")))


@faulty("critic", "every_sort_of_step")
class ExpectsDicts(Critic):
    def evaluate(self, state, decision, results):
        return {"action": "retry" if any(r.get("error") for r in results) else "continue"}


@faulty("critic", "every_sort_of_step")
class InventsAnAction(Critic):
    def evaluate(self, state, decision, results):
        return CriticResult("reject")


@faulty("critic", "copy_of_its_own")
class CountsInAnIterator(Critic):
    def __init__(self):
        self.calls = itertools.count()

    def evaluate(self, state, decision, results):
        return {"reason": f"call {next(self.calls)}"}


@faulty("critic", "rerun")
class RollsDice(Critic):
    def evaluate(self, state, decision, results):
        return {"action": "retry", "reason": str(random.random())}


@faulty("history", "sends_the_task")
class KeepsOnlyTheEnd(History):
    def retrieve(self, query=None, state=None, observation=None):
        return self.messages[-4:]


@faulty("history", "later_steps_leave_alone")
class SharesItsList(History):
    def snapshot(self):
        return {"messages": self.messages}


@faulty("history", "from_any_snapshot")
class SavesNothing(History):
    def snapshot(self):
        return {"messages": []}


@faulty("trace_processor", "constructor")
class OpensItsFile(TraceProcessor):
    def __init__(self):
        Path("log.txt").touch()


@faulty("trace_processor", "one_that_fails")
class ExpectsARunDir(TraceProcessor):
    def on_trace_end(self, trace):
        Path(trace.run_dir, "done").touch()


@faulty("trace_processor", "concurrent")
class BelongsToOneThread(TraceProcessor):
    def on_span_end(self, span):
        assert threading.current_thread() is threading.main_thread(), "as with an SQLite connection"


@faulty("checkpoint_store", "latest")
class SortsByStep(InMemoryCheckpointStore):
    def list(self, config, limit=None):
        return sorted(super().list(config), key=lambda found: -found.checkpoint.step)[:limit]


@faulty("checkpoint_store", "as_it_was_put")
class DropsTheSnapshot(InMemoryCheckpointStore):
    def put(self, config, checkpoint):
        return super().put(config, checkpoint.copy(snapshot={}))


@faulty("checkpoint_store", "kept_apart")
class DeletesByPrefix(InMemoryCheckpointStore):
    def delete(self, config):
        for thread in [t for t in self._threads if t.startswith(config.thread_id)]:
            super().delete(type(config)(thread, config.checkpoint_id))


def _hook(targets):
    return hookimpl(lambda register: [register(*item) for item in targets.items()])


globals().update({f"qitos_register_{KINDS[kind]}": _hook(t) for kind, t in COMPONENTS.items()})
