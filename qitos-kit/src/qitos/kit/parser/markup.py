"""Tags, as models write them: with raw ``<`` and ``&``, and whole documents inside a value.

An XML library would refuse most of that. This reader also knows nothing of DTDs, so it cannot
resolve an entity.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from qitos.kit.parser.literal import read_embedded
from qitos.kit.parser.reply import MAX_DEPTH, CutOff, Malformed, Reply, TooDeep
from qitos.kit.parser.scan import DEEP
from qitos.sdk import Shape

M3_PREFIX = "]<]minimax[>["
M3 = rf"(?:{re.escape(M3_PREFIX)})?"

_TAG = re.compile(
    rf"(?P<prefix>{M3})<(?P<closes>/?)(?P<name>[^\W\d][\w.:-]*+)"
    r"""(?P<attributes>(?>[^<>"'/]++|"[^"]*+"|'[^']*+'|/(?!>))*+)(?P<empty>/?)>"""
)
_ATTRIBUTE = re.compile(
    r"(?:(?<![\w.:-])([\w.:-]++)\s*+)?"
    r"""=\s*+(?:"([^"]*+)"|'([^']*+)'|“([^“”]*+)”|([^\s"']++))"""
)
_SPACE = re.compile(r"(?>\s++|<!--(?>[^-]|-(?!->))*+-->)*+")
_TAG_FOLLOWS = re.compile(r"\s*+(?:<[/!]?[^\W\d]|<!--|\]<\]|(?:</?|\]<?)?\Z)")
_UNFINISHED = re.compile(rf"{M3}(?:<[^>]*+|\](?:<[\w\]\[>]*+)?)?\Z")
_BOUNDARY = re.compile(r"<!\[CDATA\[|<(/?)([^\W\d][\w.:-]*+)(?=[\s>=/])([^<>]*+>)?")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.S)
_RAW_TAG = re.compile(r"<(?:/?[^\W\d][^<>]*+>|!)")
_ENTITY = re.compile(r"&(?:(amp|lt|gt|quot|apos)|#([0-9]{1,7})|#[xX]([0-9a-fA-F]{1,6}));")
_PREDEFINED = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}


@dataclass
class Tag:
    name: str
    attributes: dict[str, str]
    """The value in Qwen's ``<function=tide>`` is under the empty name."""
    start: int
    end: int
    closes: bool
    empty: bool
    prefixed: bool

    @property
    def kind(self) -> str:
        return self.name.lower().rpartition(":")[2]

    @property
    def label(self) -> str | None:
        return self.attributes.get("name") or self.attributes.get("")


@dataclass
class Element:
    tag: Tag
    body: str
    end: int


def skip_space(reply: Reply, position: int) -> int:
    return reply.end_of(_SPACE, position)


def read_tag(reply: Reply, position: int) -> Tag:
    if not (tag := _TAG.match(reply.text, position)):
        if _UNFINISHED.match(reply.text, position):
            raise CutOff("a tag")
        raise Malformed(f"a tag was expected at {reply.excerpt(position)}", position)
    attributes = {a[1] or "": a[a.lastindex or 0] for a in _ATTRIBUTE.finditer(tag["attributes"])}
    flags = (bool(tag[part]) for part in ("closes", "empty", "prefix"))
    return Tag(tag["name"], attributes, position, tag.end(), *flags)


def read_element(reply: Reply, tag: Tag, *, cdata: bool, among_tags: bool = True) -> Element:
    """The text up to the tag that closes ``tag``, untouched.

    Tags of the same name nest. With ``among_tags``, a closing tag that text follows is text too.
    """
    if tag.empty:
        return Element(tag, "", tag.end)
    text, name, depth, position = reply.text, tag.name.lower(), 0, tag.end
    while found := _BOUNDARY.search(text, position):
        position = found.end()
        if not found[2]:
            end = text.find("]]>", position) if cdata else position
            position = end if end >= 0 else len(text)
            continue
        prefixed = text.endswith(M3_PREFIX, 0, found.start())
        if found[2].lower() != name or not found[3] or (tag.prefixed and not prefixed):
            continue
        if not found[1]:
            is_spoken_of = among_tags and reply.is_mention(*found.span())
            depth += not (found[3].endswith("/>") or is_spoken_of)
        elif depth:
            depth -= 1
        elif not among_tags or _TAG_FOLLOWS.match(text, position):
            body = text[tag.end : found.start() - prefixed * len(M3_PREFIX)]
            _check_depth(body)
            return Element(tag, body, position)
    _check_depth(text[tag.end :])
    raise CutOff(f"<{tag.name[:50]}>")


def children(reply: Reply, position: int, *, cdata: bool) -> tuple[list[Element], Tag]:
    """The elements from ``position`` on, and the closing tag that follows them."""
    elements = []
    while not (tag := read_tag(reply, skip_space(reply, position))).closes:
        elements.append(read_element(reply, tag, cdata=cdata))
        position = elements[-1].end
    return elements, tag


def inner_elements(reply: Reply, element: Element, *, cdata: bool) -> list[Element] | None:
    """The children of ``element``, or ``None`` if it holds anything else."""
    inner = Reply(f"{element.body}</end>", reply.tools)
    try:
        elements, closer = children(inner, 0, cdata=cdata)
    except (CutOff, Malformed):
        return None  # it is text that happens to begin with "<"
    return elements if closer.end == len(inner.text) else None


def decode(body: str) -> str:
    """XML text as a string. A value with raw tags was not escaped, so it stays as it is."""
    parts = _CDATA.split(body)
    if any(_RAW_TAG.search(part) for part in parts[::2]):
        return body
    if len(parts) > 1 and not "".join(parts[::2]).strip():
        return "".join(parts[1::2])
    return "".join(p if i % 2 else _ENTITY.sub(_character, p) for i, p in enumerate(parts))


def is_json(element: Element) -> bool:
    """``encoding="json"`` carries what a format without escapes could not."""
    return element.tag.attributes.get("encoding") == "json"


def value_of(reply: Reply, element: Element, schema: Any, *, xml: bool) -> Any:
    """An argument: text, unless its tags or its schema say that it has parts or is null."""
    if is_json(element):
        return read_embedded(reply, element.body, element.end)
    body, shape = element.body, _shape_of(schema)
    has_parts = M3_PREFIX in body if element.tag.prefixed else shape.kinds & {"array", "object"}
    parts = inner_elements(reply, element, cdata=xml) if has_parts else None
    if parts and ("string" not in shape.kinds or ("array" in shape.kinds and _are_items(parts))):
        return _structure(reply, parts, shape, xml)
    if "" in element.tag.attributes:  # Qwen puts the value on lines of its own
        newline = "\r\n" if body.startswith("\r\n") else "\n"
        return shape.read_text(body.removeprefix(newline).removesuffix(newline))
    return shape.read_text(decode(body) if xml else body)


def _structure(reply: Reply, parts: list[Element], shape: Shape, xml: bool) -> Any:
    names = [part.tag.name for part in parts]
    are_fields = all(shape.part(name).kinds for name in names)
    is_list = ("array" in shape.kinds or _are_items(parts)) and not are_fields
    if is_list or len(set(names)) < len(names):
        return [value_of(reply, part, shape.part(i), xml=xml) for i, part in enumerate(parts)]
    shape = shape.tagged({part.tag.name: decode(part.body).strip() for part in parts})
    return {p.tag.name: value_of(reply, p, shape.part(p.tag.name), xml=xml) for p in parts}


def _are_items(parts: list[Element]) -> bool:
    return all(part.tag.name == "item" for part in parts)


def types_of(schema: Any) -> set[str]:
    return _shape_of(schema).kinds


def _shape_of(schema: Any) -> Shape:
    return schema if isinstance(schema, Shape) else Shape(schema)


def _character(entity: re.Match[str]) -> str:
    if entity[1]:
        return _PREDEFINED[entity[1]]
    code = int(entity[2]) if entity[2] else int(entity[3], 16)
    return chr(code) if 0 < code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF else entity[0]


def _check_depth(body: str) -> None:
    is_deep_json = DEEP.match(body) and not body.lstrip().startswith("<")
    if is_deep_json or (
        body.count("</") >= MAX_DEPTH and any(h >= MAX_DEPTH for h in _heights(body))
    ):
        raise TooDeep


def _heights(body: str) -> Iterator[int]:
    """How many levels each element holds. Tags that never close, such as ``<br>``, add none."""
    names: list[str] = []
    tallest = [0]
    still_open: Counter[str] = Counter()
    for closes, name, _ in _BOUNDARY.findall(body.lower()):
        if not closes:
            names.append(name)
            tallest.append(0)
            still_open[name] += 1
        elif still_open[name]:
            height, popped = 0, None
            while popped != name:
                popped, height = names.pop(), max(height, tallest.pop())
                still_open[popped] -= 1
            tallest[-1] = max(tallest[-1], height + 1)
            yield height + 1
