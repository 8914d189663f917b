"""Plan and act: draft a numbered plan, then carry it out one step at a time."""

from dataclasses import dataclass, field

from qitos import AgentModule, Decision, StateSchema
from qitos.kit import PLAN_DRAFT_PROMPT, PLAN_EXEC_SYSTEM_PROMPT, render_prompt
from qitos.kit.planning import NumberedPlanBuilder, PlanCursor
from qitos.sdk import is_error

SCRIPT = [
    "1. Multiply 12 by 7.\n2. Add 16 to the product.",
    "Thought: The first step.\nAction: multiply(a=12, b=7)",
    "Thought: The second step.\nAction: add(a=84, b=16)",
    "Final Answer: 100",
]
cursor = PlanCursor()


@dataclass
class PlanState(StateSchema):
    plan: list[str] = field(default_factory=list)
    plan_cursor: int = 0


class PlanAndActAgent(AgentModule):
    def init_state(self, task, **kwargs):
        return PlanState(task=task)

    def decide(self, state, observation):
        if state.plan:
            return None  # ask the model
        prompt = render_prompt(PLAN_DRAFT_PROMPT, {"task": state.task})
        plan = NumberedPlanBuilder().build(self.llm, prompt) or [state.task]
        return Decision.wait("Drafted a plan.", meta={"plan": plan})

    def build_system_prompt(self, state):
        step = cursor.current(state) or "Give the final answer."
        return render_prompt(PLAN_EXEC_SYSTEM_PROMPT, {"current_step": step})

    def reduce(self, state, observation, decision):
        results = observation["action_results"]
        if "plan" in decision.meta:
            cursor.init(state, decision.meta["plan"])
        elif results and not any(map(is_error, results)):
            cursor.advance(state)
        return state


def main(llm) -> None:
    agent = PlanAndActAgent(llm=llm, toolset=["math"], model_parser="react")
    print(agent.run("There are 12 boxes of 7 pens, and 16 loose. How many pens?", render=True))


if __name__ == "__main__":
    from _model import configured_or

    main(configured_or({"use": "scripted", "replies": SCRIPT}))
