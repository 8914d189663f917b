"""Method templates: each an agent, with the critic that drives it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.recipes.lats import LATSAgent as LATSAgent
    from qitos.recipes.lats import LATSCritic as LATSCritic
    from qitos.recipes.lats import LATSState as LATSState
    from qitos.recipes.magentic_one import MagenticOneOrchestrator as MagenticOneOrchestrator
    from qitos.recipes.magentic_one import MagenticOneState as MagenticOneState
    from qitos.recipes.magentic_one import ProgressCritic as ProgressCritic
    from qitos.recipes.moa import MoACritic as MoACritic
    from qitos.recipes.moa import MoAOrchestrator as MoAOrchestrator
    from qitos.recipes.moa import MoAState as MoAState
    from qitos.recipes.reflexion import ReflexionAgent as ReflexionAgent
    from qitos.recipes.reflexion import ReflexionCritic as ReflexionCritic
    from qitos.recipes.reflexion import ReflexionState as ReflexionState
    from qitos.recipes.self_refine import SelfRefineAgent as SelfRefineAgent
    from qitos.recipes.self_refine import SelfRefineCritic as SelfRefineCritic
    from qitos.recipes.self_refine import SelfRefineState as SelfRefineState
else:
    from qitos.sdk import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
