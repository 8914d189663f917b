"""An agent says how a run's state begins and changes. Runs share it, so it keeps nothing itself."""

from dataclasses import dataclass, field
from typing import Any

from qitos import Action, AgentModule, Decision, StateSchema


@dataclass
class VotingState(StateSchema):
    votes: list[str] = field(default_factory=list)


class VotingAgent(AgentModule[VotingState, Any, Action]):
    """Asks the model once a step, and answers with what it has said most often.

    Args:
        llm: The model. A config gives its own.
        samples: How many times to ask.
    """

    name = "voting"

    def __init__(self, llm: Any = None, samples: int = 3, **parts: Any) -> None:
        if samples < 1:
            raise ValueError(f"samples must be 1 or more, not {samples}.")
        super().__init__(llm=llm, **parts)
        self.samples = samples

    def init_state(self, task: str, **kwargs: Any) -> VotingState:
        return VotingState(task=task, max_steps=kwargs.get("max_steps", self.samples + 1))

    def decide(self, state: VotingState, observation: Any) -> Decision[Action]:
        if len(state.votes) == self.samples:
            return Decision.final(self.best_so_far(state))
        question = f"{state.task}\nEnd with Final Answer: and then the answer alone."
        reply = self.llm([{"role": "user", "content": question}])
        return Decision.wait(meta={"vote": reply.rpartition("Final Answer:")[2].strip()})

    def reduce(
        self, state: VotingState, observation: Any, decision: Decision[Action]
    ) -> VotingState:
        if "vote" in decision.meta:
            state.votes.append(decision.meta["vote"])
        return state

    def best_so_far(self, state: VotingState) -> str | None:
        return max(state.votes, key=state.votes.count, default=None)
