"""The names and signatures that a program can use, as plain data.

``surface.json`` is such a listing of QitOS 0.1.0: each package's exports, and the modules that its
manual and its specification mention. It is never made again.
"""

import dataclasses
import dis
import enum
import importlib
import inspect
from importlib.metadata import entry_points

import click

from qitos import plugins

KINDS = {
    inspect.Parameter.POSITIONAL_ONLY: "positional",
    inspect.Parameter.POSITIONAL_OR_KEYWORD: "either",
    inspect.Parameter.KEYWORD_ONLY: "keyword",
    inspect.Parameter.VAR_POSITIONAL: "*",
    inspect.Parameter.VAR_KEYWORD: "**",
}


def shown(value):
    """A default or a constant, in a form that does not say where its class lives."""
    if isinstance(value, enum.Enum):
        return shown(value.value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(shown, value))}]"
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    return "an object"


def parameters(function):
    """Each as ``[name, kind]``, and then its default if it has one."""
    return [
        [p.name, KINDS[p.kind], *([] if p.default is p.empty else [shown(p.default)])]
        for p in inspect.signature(function).parameters.values()
    ]


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("qitos.")


def members(cls):
    found = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        annotated = vars(base).get("__annotations__", {})
        for name in [*annotated, *vars(base)]:
            if not name.startswith("_") or name == "__call__":
                value = getattr(cls, name, None)
                is_method = inspect.isfunction(value) or inspect.ismethod(value)
                found[name] = {"parameters": parameters(value)} if is_method else {}
        for method in filter(inspect.isfunction, vars(base).values()):
            for step in dis.get_instructions(method):
                if step.opname == "STORE_ATTR" and not step.argval.startswith("_"):
                    found.setdefault(step.argval, {})
    return found


def describe(value):
    if isinstance(value, enum.EnumType):
        return {"members": {m.name: {"value": shown(m)} for m in value}}
    if inspect.isclass(value):
        is_built = is_ours(value.__init__) or dataclasses.is_dataclass(value)
        return {
            **({"parameters": parameters(value)} if is_built else {}),
            "members": members(value),
            "bases": [base.__name__ for base in value.__mro__[1:]],
            "abstract": sorted(getattr(value, "__abstractmethods__", ())),
        }
    return {"parameters": parameters(value)} if inspect.isroutine(value) and callable(value) else {}


def find(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def commands(command=None, name=None):
    """Each command by its full name, with its arguments in order and its flags."""
    if command is None:
        scripts = entry_points(group="console_scripts")
        return {
            **commands(plugin_commands(), "qitos"),
            **commands(scripts["qita"].load(), "qita"),
        }
    found = {name: {}}
    for place, given in enumerate(p for p in command.params if isinstance(p, click.Argument)):
        found[name][f"argument {place}"] = {"required": given.required, "count": given.nargs}
    for given in (p for p in command.params if isinstance(p, click.Option)):
        facts = {"required": given.required, "is_flag": given.is_flag, "multiple": given.multiple}
        facts["choices"] = sorted(getattr(given.type, "choices", ()))
        found[name] |= dict.fromkeys([*given.opts, *given.secondary_opts], facts)
    for part, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, f"{name} {part}")
    return found


def plugin_commands():
    return click.Group(commands={c.name: c.load() for c in plugins.catalog()["command"]})


def components():
    """The options of each of our components, by ``kind/name``."""
    return {
        f"{c.kind}/{c.name}": sorted(plugins.options_of(c.kind, c.name)) * (c.kind != "command")
        for kind in plugins.KINDS
        for c in plugins.catalog()[kind]
        if c.distribution.startswith("qitos-")
    }
