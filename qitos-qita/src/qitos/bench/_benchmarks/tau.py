"""τ-bench's airline and retail tasks, and their scorer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from qitos.bench._benchmarks.tau_env import Domain, TauEnv, open_domain, tau_module
from qitos.bench._contracts import Benchmark, Sample, Score, Scorer, Solution, Submission
from qitos.sdk import Action, ConfigError, Env, EnvSpec, RunFolder, Task, TaskBudget, as_list


class TauBench(Benchmark):
    """τ-bench: an agent that follows a policy serves a simulated customer.

    Args:
        domain: airline or retail.
        split: test, or for retail also train or dev.
        max_steps: The replies that the agent may give in one talk.
    """

    name = "tau-bench"
    scorer = "tau-bench"

    def __init__(
        self, domain: Domain, split: Literal["test", "train", "dev"] = "test", max_steps: int = 30
    ) -> None:
        if domain == "airline" and split != "test":
            raise ConfigError(f'The airline domain has only the split "test", and no "{split}".')
        self.domain, self.max_steps = domain, max_steps
        self._split, self.split = split, f"{domain}-{split}"

    def samples(self) -> Iterator[Sample]:
        tau, user = open_domain(self.domain, self._split), _their_user()
        for index, task in enumerate(tau.tasks):
            env, budget = EnvSpec("tau-bench", {"domain": self.domain}), TaskBudget(self.max_steps)
            calls = [Action(action.name, action.kwargs) for action in task.actions]
            yield Sample(
                Task(str(index), tau.wiki, env_spec=env, budget=budget),
                task.model_dump(),
                solution=_Calls(list(task.outputs), calls=calls),
                user={**user, "persona": task.instruction},
            )


class TauScorer(Scorer):
    """τ-bench's own reward: the database is right, and the user was told what they asked for."""

    needs_live_env = True
    expects_answer = False

    def check(self, sample: Sample) -> None:
        if getattr(sample.task.env_spec, "type", None) != "tau-bench":
            raise ValueError("the scorer tau-bench scores only tasks of the benchmark tau-bench")

    def score(self, submission: Submission) -> Score:
        env, said = submission.live_env, as_list(submission.prediction)
        assert isinstance(env, TauEnv)
        if submission.run_dir is not None:  # else a solution is being checked, with no talk
            events = RunFolder(submission.run_dir).events()
            turns = [event["data"] for event in events if event["type"] == "user_turn"]
            if not (env.is_terminal() or any(turn["ended"] for turn in turns)):
                return Score(False, "The run stopped before the talk had ended.")
            said = [turn["agent"] for turn in turns if not turn.get("opening")]
        graded = env.grade(submission.sample.expected, said)
        untold = [text for text, found in getattr(graded.info, "outputs", {}).items() if not found]
        if untold:
            return Score(False, f"The user was not told: {', '.join(untold)}.")
        is_right = graded.reward == 1
        return Score(is_right, "" if is_right else "The database is not as the task requires.")


@dataclass
class _Calls(Solution):
    calls: Sequence[Action] = ()

    def apply(self, env: Env) -> list[str]:
        return [error for call in self.calls if (error := env.step(call).error)]


def _their_user() -> dict[str, str]:
    """The prompt and greeting of τ-bench's ``llm`` user, read off the request that it makes."""
    theirs = tau_module("envs.user").LLMUserSimulationEnv
    user: Any = object.__new__(theirs)  # its constructor calls a model
    user.generate_next_message = lambda messages: messages
    system, greeting = user.reset("{persona}")
    return {"system_prompt": system["content"], "greeting": greeting["content"]}
