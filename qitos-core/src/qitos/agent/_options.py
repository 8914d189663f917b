"""Reports a keyword that an agent is built with, and that none of its code reads."""

from __future__ import annotations

import difflib
import inspect
import logging
from collections.abc import Iterable
from types import CodeType
from typing import Any

from qitos.core.errors import ConfigError
from qitos.engine._keywords import RUN_ARGUMENTS

log = logging.getLogger("qitos")

_GUARDS = ("permissions", "approve")
_WAYS_TO_CODE = ("__code__", "__wrapped__", "fget", "func")
_OTHER_NAMES = {"model": "llm", "tools": "toolset", "instructions": "system_prompt"}


def check_options(agent_class: type, base: type, keywords: Iterable[str]) -> None:
    """Warn of each of ``keywords``, unless code that the class adds to ``base`` reads ``config``.

    One that was meant to guard its tools is refused, since they would run unguarded.
    """
    own = [cls for cls in agent_class.__mro__ if cls not in base.__mro__]
    if any(_reads_config(member) for cls in own for member in vars(cls).values()):
        return
    constructors = (vars(cls)["__init__"] for cls in (*own, base) if "__init__" in vars(cls))
    taken = [name for init in constructors for name in inspect.signature(init).parameters]
    for keyword in keywords:
        wanted = _OTHER_NAMES.get(keyword, keyword)
        meant = next(iter(difflib.get_close_matches(wanted, [*taken, *RUN_ARGUMENTS], 1, 0.8)), "")
        if meant == keyword and keyword in taken:  # a subclass uses it, and passes it on as well
            continue
        if meant in taken:
            advice = f'Did you mean "{meant}"?'
        elif meant:
            advice = f"Pass {meant}= to agent.run."
        elif not keyword.isidentifier():
            advice = "Inside YAML's braces, put quotes around a text that has a comma."
        else:
            advice = "Leave it out, or read it from self.config."
        problem = f"{agent_class.__name__} does not use {keyword}=. {advice}"
        if meant in _GUARDS and meant not in taken:
            raise ConfigError(problem)
        log.warning("%s", problem)


def _reads_config(member: Any) -> bool:
    if isinstance(member, CodeType):
        parts = (*member.co_names, *member.co_consts)
        return any(part == "config" if type(part) is str else _reads_config(part) for part in parts)
    is_method = hasattr(type(member), "__get__")  # or a property, or a decorator around either
    return is_method and any(_reads_config(getattr(member, name, None)) for name in _WAYS_TO_CODE)
