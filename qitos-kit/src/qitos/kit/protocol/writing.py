"""Values written so that the parsers read back exactly what was meant."""

from __future__ import annotations

import re
from typing import Any

from qitos.kit.parser.strings import quote
from qitos.sdk import Action, Decision, as_text, is_structure, read_json, to_data

# What could end a raw value early, or change how it is read.
_STRUCTURAL = re.compile(r"</?(?:parameter|keystrokes)|<!\[CDATA\[|\]<\]minimax", re.I)
_TAG = re.compile(r"<[^\s<>`][^<>`]{0,120}>|\[/?think\]|◁/?think▷", re.I)


def actions_of(decision: Decision[Any], protocol: str, *, can_wait: bool = False) -> list[Action]:
    """The decision's actions. Raises ``ValueError`` if the format cannot say what it decides."""
    decision.validate()
    if decision.mode not in ("act", "final") and not (can_wait and decision.mode == "wait"):
        raise ValueError(f'{protocol} cannot write a decision of mode "{decision.mode}".')
    return [Action.of(action) for action in decision.actions] if decision.mode == "act" else []


def write_json(value: Any) -> str:
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{quote(str(k))}: {write_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(write_json, value)) + "]"
    data = to_data(value)
    return write_json(data) if isinstance(data, str | dict | list) else as_text(data)


def write_tagless_json(value: Any) -> str:
    return write_json(value).replace("<", "\\u003c")


def write_text(value: Any) -> str:
    """A string as it is, and anything else as the JSON that a tool's schema converts back."""
    return value if isinstance(value, str) else write_json(value)


def needs_mark(value: Any) -> bool:
    """Whether plain text would leave a doubt between a string and a list, an object or null."""
    return value is None or (isinstance(value, str) and is_structure(read_json(value)))


def write_prose(text: str) -> str:
    """A thought on one line, with its tags quoted so that none is taken for markup."""
    return _TAG.sub(r"`\g<0>`", " ".join(text.split()))


def write_xml_text(text: str) -> str:
    if "<" in text or "&" in text or "]]>" in text:
        return write_cdata(text)
    return text


def write_cdata(text: str) -> str:
    return "<![CDATA[" + text.replace("]]>", "]]]]><![CDATA[>") + "]]>"


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def write_raw_element(tag: str, attributes: str, value: Any) -> str:
    """An element of a format with no escapes. What it cannot hold is marked as JSON."""
    text = write_text(value)
    if needs_mark(value) or _STRUCTURAL.search(text) or text.lstrip().startswith("<item"):
        attributes += ' encoding="json"'
        text = write_tagless_json(value)
    return f"<{tag} {attributes}>{text}</{tag}>"
