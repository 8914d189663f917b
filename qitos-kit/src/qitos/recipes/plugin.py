"""Registers the method templates and their critics by name."""

from qitos.sdk import Register, hookimpl


@hookimpl
def qitos_register_agents(register: Register) -> None:
    for name, target, summary in (
        ("self-refine", "self_refine:SelfRefineAgent", "Drafts, reads a critique, and refines."),
        ("reflexion", "reflexion:ReflexionAgent", "Tries again, with reflections on its failures."),
        ("lats", "lats:LATSAgent", "Monte Carlo tree search over its actions."),
        ("moa", "moa:MoAOrchestrator", "Layers of proposers, then an aggregator."),
        (
            "magentic-one",
            "magentic_one:MagenticOneOrchestrator",
            "Keeps ledgers, directs specialists, and plans again when stuck.",
        ),
    ):
        register(name, f"qitos.recipes.{target}", summary)


@hookimpl
def qitos_register_critics(register: Register) -> None:
    for name, target, summary in (
        ("self-refine", "self_refine:SelfRefineCritic", "Sends drafts back, and keeps the best."),
        ("reflexion", "reflexion:ReflexionCritic", "Judges a trial, and reflects on a failure."),
        ("lats", "lats:LATSCritic", "Backs rewards up, and selects by UCB1."),
        ("moa", "moa:MoACritic", "Collects proposals, then asks for their synthesis."),
        ("progress", "magentic_one:ProgressCritic", "Counts stalls, and calls for a new plan."),
    ):
        register(name, f"qitos.recipes.{target}", summary)
