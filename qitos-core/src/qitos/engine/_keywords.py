"""Reports a keyword of a run that neither the engine nor the agent's ``init_state`` uses."""

from __future__ import annotations

import ast
import difflib
import dis
import functools
import inspect
import logging
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from qitos.core.errors import ConfigError

log = logging.getLogger("qitos")

ENGINE_ARGUMENTS = (
    *("workspace", "env", "parser", "protocol", "search", "critics", "stop_criteria"),
    *("history_policy", "run_spec", "experiment_spec", "budget", "permissions", "approve"),
    *("snapshots", "trace_processors", "checkpoint_store", "agent_registry", "branch_selector"),
    *("output_type", "deps"),
)
_LATER_KEYWORDS = ("output_type", "deps", "images")  # which an older agent may have as its own
_OTHER_ARGUMENTS = (
    *("max_steps", "return_state", "trace", "trace_logdir", "trace_prefix", "continue_from"),
    *("checkpoint_config", "hooks", "render_hooks", "render", "theme", "engine_kwargs", "images"),
)
RUN_ARGUMENTS = (*ENGINE_ARGUMENTS, *_OTHER_ARGUMENTS)
_GUARDS = ("permissions", "approve", "env", "workspace", "budget")
_PLACES = {
    **dict.fromkeys(("tools", "toolset", "toolsets"), "Give the agent its tools, as toolset=."),
    **dict.fromkeys(("llm", "model"), "Give the agent its model, as llm=."),
    **dict.fromkeys(("history", "memory"), "It is an argument of the agent."),
    **dict.fromkeys(("temperature", "seed"), "It is an option of the model."),
    **dict.fromkeys(("max_cost", "max_runtime_seconds"), "Set it in budget=TaskBudget(...)."),
    "max_tokens": "Limit the run with budget=TaskBudget(max_tokens=...), or a reply on the model.",
    "user": "To simulate one, give agent.run or Engine a qitos.SimulatedUser.",
    "logdir": 'Did you mean "trace_logdir"?',
}
_LOOKUPS = ("get", "pop", "setdefault")


def check_keywords(agent: Any, keywords: Iterable[str], also_known: Collection[str] = ()) -> None:
    """Warn of each of ``keywords`` that ``init_state`` will not use.

    One that was meant to confine the run is refused, since the run would go on unguarded.
    """
    for keyword in sorted(set(keywords) - {"max_steps"}):
        used, may_use_any = _keywords_of(agent.__class__)
        if keyword in used or "init_state" in vars(agent):
            continue
        known = [*RUN_ARGUMENTS, *also_known, *used]
        meant = next(iter(difflib.get_close_matches(keyword, known, 1, 0.8)), None)
        init_state, advice = f"{type(agent).__name__}.init_state", _advice(keyword, meant, known)
        if not may_use_any:
            problem = f"Nothing uses {keyword}=: neither this call nor {init_state}. {advice}"
            if meant in _GUARDS:
                raise ConfigError(problem)
            log.warning("%s", problem)
        elif meant not in (None, keyword, *used) or keyword == "permissions":
            log.warning("%s= goes to %s, and not to the engine. %s", keyword, init_state, advice)


def own_keywords(agent: Any) -> frozenset[str]:
    """The keywords of ``run`` that go to ``init_state`` instead, because it asks for them."""
    return _keywords_of(agent.__class__)[0].intersection(_LATER_KEYWORDS)


def _advice(keyword: str, meant: str | None, known: Collection[str]) -> str:
    if keyword in known:
        takers = "Engine(...) or agent.run(...)" if keyword in ENGINE_ARGUMENTS else "agent.run"
        return f"It is an argument of {takers}."
    if keyword in _PLACES:
        return _PLACES[keyword]
    return f'Did you mean "{meant}"?' if meant else "Leave it out, or read it in init_state."


@functools.lru_cache(maxsize=256)
def _keywords_of(agent_class: Any) -> tuple[frozenset[str], bool]:
    """The keywords that ``init_state`` names or looks up, and whether it may use others too."""
    used: set[str] = set()
    for cls in agent_class.__mro__:
        if "init_state" not in vars(cls):
            continue
        method = cls.init_state
        parameters = inspect.signature(method).parameters.values()
        used |= {p.name for p in parameters if p.kind is not p.VAR_KEYWORD} - {"self", "task"}
        rest = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), None)
        uses = set(_uses_of(rest, method)) if rest else set()
        used |= {use for use in uses if isinstance(use, str)}
        may_use_any = None in uses or hasattr(method, "__wrapped__")
        if may_use_any or super not in uses:
            return frozenset(used), may_use_any
    return frozenset(used), True


def _uses_of(name: str, method: Callable[..., Any]) -> Iterator[str | type[super] | None]:
    """For each use of ``**name``: the key, ``super`` if it is passed up, or else None."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(method)))
    except (OSError, TypeError, SyntaxError):  # typed at a prompt, so there is no source to read
        if any(name in str(step.argval) for step in dis.get_instructions(method)):
            yield None
        return
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    for node, parent in parents.items():
        if isinstance(node, ast.Name) and node.id == name:
            yield _use_in(parent, parents.get(parent))


def _use_in(parent: ast.AST, grandparent: ast.AST | None) -> str | type[super] | None:
    match parent, grandparent:
        case ast.Subscript(slice=ast.Constant(str(key))), _:
            return key
        case ast.Compare(ast.Constant(str(key)), [ast.In() | ast.NotIn()]), _:
            return key
        case ast.Attribute(attr=lookup), ast.Call(args=[ast.Constant(str(key)), *_]):
            return key if lookup in _LOOKUPS else None
        case ast.keyword(None), ast.Call(ast.Attribute(ast.Call(ast.Name("super")), "init_state")):
            return super
    return None
