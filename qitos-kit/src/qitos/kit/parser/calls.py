"""Tool calls, in the shapes that models give them: ``name(a=1)`` and JSON of many kinds."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from qitos.kit.parser.literal import LiteralReader, read_embedded
from qitos.kit.parser.reply import CutOff, Malformed, Reply, normalize
from qitos.sdk import Action

NAME = r"\w(?>[\w/-]|[.:]{1,2}(?=\w))*+"
NOTHING = (
    r"[(\[]?(?:none|null|nil|nothing|n/a|not (?:needed|required|applicable)"
    r"|no (?:further |more )?(?:action|tool)s?|(?:answer|respond|reply) directly"
    r"|[-—–]++(?=[ \t\r]*+$))"
    r"(?![\w/-]|[.:]\w|\((?!\)))"
)
"""What models write in an action field that they do not use."""

NAME_KEYS = (
    *("tool", "toolname", "function", "functionname", "name"),
    *("action", "actionname", "recipientname"),
)
ARGUMENT_KEYS = (
    *("args", "arguments", "parameters", "params", "input", "inputs", "kwargs"),
    *("actioninput", "actionargs", "toolinput", "toolargs", "toolarguments"),
)
_WRAPPER_KEYS = ("function", "functioncall", "toolcall", "tooluse", "action", "tool", "command")
_BOOKKEEPING_KEYS = ("id", "type", "index", "callid", "actionid", "thought", "reason")

_NAME = re.compile(NAME)
_NOTHING = re.compile(rf"\s*+(?:{NOTHING}|\Z)", re.I)
_CALL = re.compile(rf"\s*+({NAME})\(")
_KEYWORD = re.compile(r"""(?:[\w$][\w$.-]*+|"(?>[^"\\]|\\.)*+"|'[^'\\]*+')\s*+[=:：]""")
_CHANNEL_SUFFIX = re.compile(r"(?:commentary|analysis)?(?:json|code)?\Z")


def is_unused(value: Any) -> bool:
    """Whether an action field is only a placeholder."""
    if isinstance(value, dict):
        return all(not item or is_unused(item) for item in value.values()) and all(
            normalize(key) in NAME_KEYS + ARGUMENT_KEYS for key in value
        )
    if isinstance(value, list):
        return all(map(is_unused, value))
    return not value or (isinstance(value, str) and bool(_NOTHING.match(value)))


def tool_name(reply: Reply, written: Any, position: int) -> str:
    """The tool that ``written`` means, without what chat templates and servers add to a name."""
    name = written.partition("<|")[0].strip() if isinstance(written, str) else ""
    if name in reply.tools:
        return name
    if len(name) > 200 or not _NAME.fullmatch(name):
        raise Malformed(f"{str(written)[:50]!r} is not the name of a tool", position)
    name = name.removeprefix("functions.")
    for candidate in (name, _CHANNEL_SUFFIX.sub("", name)):
        if candidate in reply.tools:
            return candidate
    aliased = [tool for tool in reply.tools if re.sub(r"[^\w-]", "_", tool) == name]
    return aliased[0] if len(aliased) == 1 else name


def read_arguments(reader: LiteralReader, tool: str) -> dict[str, Any]:
    """Reads what follows the opening bracket of ``tool(a=1, b="x")``."""
    named: dict[str, Any] = {}
    positional = []
    for _ in reader.items(")"):
        if is_keyword(reader):
            read_keyword(reader, named)
        elif named:
            raise reader.fault("name=value")
        else:
            positional.append(reader.value())
    for key, value in _name_positional(reader.reply, tool, positional, reader.position).items():
        reader.store(named, key, value)
    return named


def is_keyword(reader: LiteralReader) -> bool:
    reader.peek()
    return bool(_KEYWORD.match(reader.text, reader.position))


def read_keyword(reader: LiteralReader, named: dict[str, Any]) -> None:
    key = reader.key()
    if not (reader.take("=") or reader.take(":")):
        raise reader.fault('"="')
    reader.store(named, key, reader.value())


def _name_positional(reply: Reply, tool: str, values: list[Any], position: int) -> dict[str, Any]:
    if not values:
        return {}
    reply.repair("positional_arguments")
    names = list(reply.parameters(tool))
    is_mapping = len(values) == 1 and isinstance(values[0], dict)
    if is_mapping and (not names or values[0].keys() <= set(names)):
        return dict(values[0])
    if len(values) > len(names):
        raise Malformed(f"the arguments of {tool} have no names; write name=value", position)
    return dict(zip(names, values, strict=False))


def sole_argument(reply: Reply, tool: str, value: Any, position: int) -> dict[str, Any]:
    """A bare value is an argument only where the tool leaves no doubt which."""
    names = reply.required(tool) or list(reply.parameters(tool))
    if len(names) != 1:
        raise Malformed(f"the arguments of {tool} must be given by name", position)
    reply.repair("positional_arguments")
    return {names[0]: value}


def arguments_from(reply: Reply, tool: str, value: Any, position: int) -> dict[str, Any]:
    """``value`` may be an object, an object written as a string, or nothing."""
    if isinstance(value, str) and value.lstrip().startswith(("{", '"{')):
        reply.repair("arguments_as_string")
        return arguments_from(reply, tool, read_embedded(reply, value, position), position)
    if isinstance(value, dict):
        return value
    if value in (None, []) or (isinstance(value, str) and value.strip() in ("", "null", "None")):
        return {}
    return sole_argument(reply, tool, value, position)


def is_call(data: Any) -> bool:
    """Whether ``data`` is plainly a call, rather than data that happens to have a name."""
    if not isinstance(data, dict):
        return False
    fields = {normalize(key): value for key, value in data.items()}
    if any(isinstance(fields.get(key), dict) and is_call(fields[key]) for key in _WRAPPER_KEYS):
        return True
    schema = fields.get("parameters")
    is_definition = isinstance(schema, dict) and {"type", "properties"} <= schema.keys()
    has_name = any(isinstance(fields.get(key), str) for key in NAME_KEYS)
    return has_name and not is_definition and any(key in fields for key in ARGUMENT_KEYS)


def actions_from(reply: Reply, data: Any, position: int) -> list[Action]:
    """The calls in ``data``, which stands where a call belongs and ends at ``position``."""
    if isinstance(data, list):
        return [action for item in data for action in actions_from(reply, item, position)]
    if is_unused(data):
        return []
    if isinstance(data, dict):
        return _from_mapping(reply, data, position)
    if isinstance(data, str) and data.lstrip().startswith(("{", "[")):
        reply.repair("arguments_as_string")
        return actions_from(reply, read_embedded(reply, data, position), position)
    if isinstance(data, str) and (call := _CALL.match(data)):
        return [_from_call_text(reply, call, position)]
    return [Action(tool_name(reply, data, position))]


def _from_mapping(reply: Reply, data: Mapping[str, Any], position: int) -> list[Action]:
    keys = {normalize(key): key for key in data}
    names = (keys[key] for key in NAME_KEYS if key in keys)
    name_key = next((key for key in names if isinstance(data[key], str)), None)
    if name_key is None:
        return _from_nameless(reply, data, position)
    given = [keys[key] for key in ARGUMENT_KEYS if key in keys]
    if len(data) == 1:
        return actions_from(reply, data[name_key], position)
    if list(data) not in (["name", "args"], ["name", "arguments"]):
        reply.repair("foreign_shape")
    name = tool_name(reply, data[name_key], position)
    declared = reply.parameters(name)
    beside = {
        key: value
        for key, value in data.items()
        if key != name_key and (key in declared or normalize(key) not in _BOOKKEEPING_KEYS)
    }
    if not given or (given[0] in declared and not isinstance(data[given[0]], dict)):
        if not declared and any(key in data for key in ("id", "type")) and beside:
            raise Malformed(f'the arguments of {name} must be in "args"', position)
        return [Action(name, beside)]
    filled = [data[key] for key in given if data[key] not in (None, "", {}, [])]
    if len(filled) > 1 or (beside.keys() - {*given, "id", "type"}) & declared.keys():
        raise Malformed(f'all the arguments of {name} must be in one "args"', position)
    return [Action(name, arguments_from(reply, name, filled[0] if filled else None, position))]


def _from_nameless(reply: Reply, data: Mapping[str, Any], position: int) -> list[Action]:
    """``{"function": {...}}`` as OpenAI has it, or ``{"search": {"query": ...}}``."""
    reply.repair("foreign_shape")
    for key, value in data.items():
        if normalize(key) in _WRAPPER_KEYS and isinstance(value, dict):
            beside = {k: v for k, v in data.items() if normalize(k) in ARGUMENT_KEYS}
            return actions_from(reply, beside | value, position)
    if len(data) == 1:
        [(key, value)] = data.items()
        if isinstance(value, dict) and normalize(key) not in ARGUMENT_KEYS + NAME_KEYS:
            return [Action(tool_name(reply, key, position), value)]
    raise Malformed('a call has no "name"', position)


def _from_call_text(reply: Reply, call: re.Match[str], position: int) -> Action:
    reply.repair("foreign_shape")
    name = tool_name(reply, call[1], position)
    reader = LiteralReader(Reply(call.string, reply.tools, reply.repairs), call.end(), python=True)
    problem = f"{call.string[:50]!r} is not one complete call"
    try:
        action = Action(name, read_arguments(reader, name))
    except (CutOff, Malformed) as fault:
        raise Malformed(problem, position) from fault
    if reader.peek():
        raise Malformed(problem, position)
    return action
