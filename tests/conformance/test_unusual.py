"""Components that keep every rule in an unusual way, which no suite may fail."""

import random
from collections import Counter, deque
from datetime import date

from qitos import Action, Env, Model, ModelResponse, effect, testing
from qitos.core.effects import stream_text, wants_stream
from qitos.core.env import EnvObservation, EnvStepResult
from qitos.engine.critic import Critic
from qitos.engine.search import BranchSelector


class KeepsADeque(Critic):
    def __init__(self):
        self.modes = deque(maxlen=3)

    def evaluate(self, state, decision, results):
        self.modes.append(decision.mode)
        return {"reason": " ".join(self.modes)}


class TestACriticWithADeque(testing.CriticConformance):
    spec = KeepsADeque


class SavesRichValues(Critic):
    def __init__(self):
        self.modes = Counter()

    def evaluate(self, state, decision, results):
        self.modes[decision.mode] += 1
        return {"score": self.modes[decision.mode]}

    def snapshot(self):
        return {"modes": self.modes.copy(), "since": date(2020, 1, 1)}

    def restore(self, snapshot):
        self.modes = snapshot["modes"].copy()


class TestASnapshotThatIsNotJson(testing.CriticConformance):
    spec = SavesRichValues


class DrawsFromTheSystem(BranchSelector):
    def select(self, candidates, state, obs):
        return candidates[effect("draw", lambda: random.SystemRandom().randrange(len(candidates)))]


class TestChanceThroughAnEffect(testing.BranchSelectorConformance):
    spec = DrawsFromTheSystem


class StartsAnywhere(Env):
    place = 0

    def reset(self, task=None, workspace=None, **kwargs):
        self.place = random.random()
        return self.observe()

    def observe(self, state=None):
        return EnvObservation({"place": self.place})

    def step(self, action, state=None):
        self.place += 1
        return EnvStepResult(self.observe(), reward=1)


class TestAnEnvWithARandomStart(testing.BasicEnvConformance):
    spec, actions = StartsAnywhere, [Action("walk")]


class ThinksAloud(Model):
    def generate(self, messages, **options):
        if wants_stream():
            stream_text("One and two.", "reasoning")
            stream_text("It is ")
            stream_text("3.")
        return ModelResponse("It is 3.", extra={"reasoning_content": "One and two."})


class TestAModelThatStreamsItsReasoning(testing.ModelConformance):
    spec = ThinksAloud


class OnlyEnds:
    def on_run_end(self, *arguments): ...


class TestAHookWithNoBase(testing.HookConformance):
    spec = OnlyEnds
