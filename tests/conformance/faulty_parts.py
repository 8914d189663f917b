"""More components with one fault each, as in faulty.py: those of the smaller kinds."""

import random
import sqlite3
from pathlib import Path
from typing import ClassVar

from qitos import AgentModule, Decision, Memory, StateSchema, Task
from qitos.bench import Benchmark, Executor, LocalWorker, Sample, Scorer
from qitos.engine.hooks import EngineHook
from qitos.engine.search import BranchSelector, Search
from qitos.engine.stop_criteria import StopCriteria
from qitos.kit import MarkdownFileMemory, WindowMemory
from qitos.kit.protocol import ReActTextProtocol
from qitos.plugins import KINDS, create, hookimpl

COMPONENTS, CAUGHT_BY = {}, {}


def faulty(kind, caught_by):
    def add(target):
        name = target.__name__
        COMPONENTS.setdefault(kind, {})[name], CAUGHT_BY[kind, name] = target, caught_by
        return target

    return add


@faulty("protocol", "reads_what_it_writes")
class WritesAnotherFormat(ReActTextProtocol):
    def parser(self):
        return create("parser", "xml")


@faulty("protocol", "all_that_it_needs")
class DropsResults(ReActTextProtocol):
    def write_results(self, results):
        return results[-1]


@faulty("protocol", "schema")
class PromisesJson(ReActTextProtocol):
    def response_schema(self, tools):
        return {"type": "object"}


@faulty("memory", "every_form_of_query")
class ExpectsAMapping(WindowMemory):
    def retrieve(self, query=None, state=None, observation=None):
        return super().retrieve({**query})


@faulty("memory", "max_items")
class GivesEverything(WindowMemory):
    def retrieve(self, query=None, state=None, observation=None):
        return super().retrieve()


@faulty("memory", "durable")
class HidesItsFile(MarkdownFileMemory):
    durable = False


@faulty("memory", "snapshot")
class SavesNoRecords(WindowMemory):
    def snapshot(self):
        return {}


@faulty("memory", "threads")
class HoldsAConnection(Memory):
    def __init__(self):
        self.database = sqlite3.connect(":memory:")

    def append(self, item):
        self.database.execute("select 1")

    def retrieve(self, query=None, state=None, observation=None):
        return []


@faulty("embedder", "order")
class SortsItsBatch:
    def embed(self, texts):
        return [[len(text), 1.0] for text in sorted(texts)]


@faulty("embedder", "one_length")
class PadsEachBatch:
    def embed(self, texts):
        return [[1.0] * max(map(len, texts)) for _ in texts]


@faulty("search", "any_branch")
class ScoresOnlyTheFirst(Search):
    def score(self, state, obs, candidates):
        return [1.0]


@faulty("search", "no_candidates")
class BacktracksToText(Search):
    def backtrack(self, state):
        return "start"


@faulty("branch_selector", "any_branch")
class GivesAnIndex(BranchSelector):
    def select(self, candidates, state, obs):
        return 0


@faulty("branch_selector", "rerun")
class DrawsUnrecorded(BranchSelector):
    def select(self, candidates, state, obs):
        return random.choice(candidates)


@faulty("stop_criteria", "whether_to_stop")
class GivesABool(StopCriteria):
    def should_stop(self, state, step_count, runtime_info=None):
        return False


@faulty("stop_criteria", "whether_to_stop")
class InventsAReason(StopCriteria):
    def should_stop(self, state, step_count, runtime_info=None):
        return step_count > 5, "bored", None


@faulty("hook", "can_call")
class Misspelt(EngineHook):
    def on_after_steps(self, ctx, engine): ...


@faulty("hook", "every_sort_of_run")
class ExpectsAnAnswer(EngineHook):
    def on_run_end(self, result, engine):
        result.final_result.strip()


@faulty("hook", "every_sort_of_run")
class EditsEvents(EngineHook):
    def on_event(self, event, engine):
        event["seen"] = True


@faulty("hook", "steer")
class EditsTheState(EngineHook):
    def on_after_reduce(self, ctx, engine):
        ctx.state.metadata["steps"] = ctx.step_id


class Answers(AgentModule):
    def init_state(self, task, **kwargs):
        return StateSchema(task=task)

    def decide(self, state, observation):
        return Decision.final("3")

    def reduce(self, state, observation, decision):
        return state


@faulty("agent", "as_it_was")
class CountsOnItself(Answers):
    steps = 0

    def reduce(self, state, observation, decision):
        self.steps += 1
        return state


@faulty("agent", "state_of_its_own")
class SharesItsNotes(Answers):
    notes: ClassVar = {}

    def init_state(self, task, **kwargs):
        return StateSchema(task=task, metadata=self.notes)


@faulty("agent", "rerun")
class Guesses(Answers):
    def decide(self, state, observation):
        return Decision.final(random.random())


@faulty("command", "click_command")
def undecorated(): ...


@faulty("benchmark", "same_each_time")
class WalksASet(Benchmark):
    def samples(self):
        return [Sample(Task(word, f"Say {word}."), word) for word in set("abcdefghijklmnop")]


@faulty("benchmark", "with_its_scorer")
class RepeatsAnId(Benchmark):
    def samples(self):
        return [Sample(Task("one", "Say 1."), "1")] * 2


@faulty("scorer", "any_answer")
class GivesWords(Scorer):
    def score(self, submission):
        return "right"


@faulty("scorer", "workspace_as_it_is")
class TidiesUp(Scorer):
    def score(self, submission):
        Path(submission.workspace, "answer.txt").unlink(missing_ok=True)
        return True


@faulty("executor", "runs_trials")
class HasOneWorker(Executor):
    def start(self):
        self.only = LocalWorker()

    def worker(self):
        return self.only


def _hook(targets):
    return hookimpl(lambda register: [register(*item) for item in targets.items()])


globals().update({f"qitos_register_{KINDS[kind]}": _hook(t) for kind, t in COMPONENTS.items()})
