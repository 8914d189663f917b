"""Decisions written as XML."""

from __future__ import annotations

import functools
import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from qitos.kit.parser import calls, markup
from qitos.kit.parser.keys import KeyedParser, Keys, spellings
from qitos.kit.parser.literal import LiteralReader
from qitos.kit.parser.markup import Element, Tag
from qitos.kit.parser.reply import CutOff, Malformed, Reply, normalize
from qitos.kit.parser.scan import Draft, Scan, compile_marks
from qitos.sdk import Action, Decision

NAMED_ARGUMENTS = ("arg", "argument", "param", "parameter")
ARGUMENT_LISTS = ("args", "arguments", "params", "parameters", "actioninput", "toolinput")
_ROOTS = ("response", "decision", "terminus")
_NAME_ATTRIBUTES = ("name", "tool", "tool_name", "function")
_CALL_TEXT = re.compile(rf"({calls.NAME})\(")


@functools.cache
def _marks(names: tuple[str, ...]) -> re.Pattern[str]:
    return compile_marks(
        tag=rf"</?{spellings((*_ROOTS, *names))}(?=[\s/>])",
        comment=r"<!--",
        doctype=r"<!(?:DOCTYPE|ENTITY)\b",
        unfinished=r"<(?:[a-z][\w-]*+)?\Z",
        foreign=r"<function=|<invoke\s",
    )


class XmlScan(Scan):
    """Gathers the elements of each ``<response>``. A subclass says what they decide."""

    def __init__(self, reply: Reply, keys: Keys, start: int, *more_tags: str) -> None:
        names = (*keys.thought, *keys.reflection, *keys.action, *keys.final, *more_tags)
        super().__init__(reply, _marks(names), start)
        self.keys = keys
        self.draft = Draft(start, start)
        self.root: Tag | None = None

    @abstractmethod
    def fill(self, tag: Tag) -> int:
        """Read the element that ``tag`` opens into ``self.draft``, and return where it ends."""

    def read(self, mark: re.Match[str]) -> int:
        if mark.lastgroup == "comment":
            end = self.text.find("-->", mark.end())
            if end < 0:
                raise CutOff("a comment")
            return end
        if mark.lastgroup == "doctype":
            raise Malformed("a reply may not declare a document type or entities", mark.end())
        if mark.lastgroup == "unfinished":
            raise CutOff("a tag")
        if mark.lastgroup == "foreign":
            self.closed = True
            return mark.end()
        return self._tag(markup.read_tag(self.reply, mark.start()))

    def observe(self, position: int) -> None:
        if self.draft.actions:
            self.finish(position)
        super().observe(position)

    @property
    def acts(self) -> bool:
        return bool(self.draft.actions) or super().acts

    def decision(self) -> Decision[Action]:
        if self.root and not self.closed:
            if not self.draft.decides:
                raise CutOff(f"<{self.root.name}>")
            self.reply.repair("unclosed_root")
        self.finish(len(self.text))
        self.reasoning = self.reasoning and markup.decode(self.reasoning)
        return super().decision()

    def finish(self, end: int) -> None:
        """End the current draft."""
        self.draft.end = end
        self.add(self.draft)
        self.draft, self.root = Draft(end, end), None

    def text_of(self, tag: Tag) -> tuple[str, int]:
        element = markup.read_element(self.reply, tag, cdata=True, among_tags=False)
        return markup.decode(element.body.strip()), element.end

    def _tag(self, tag: Tag) -> int:
        name = normalize(tag.name)
        if not self.root and not tag.empty and self.reply.is_mention(tag.start, tag.end):
            return tag.end
        if name in _ROOTS:
            return self._root(tag)
        if tag.closes:
            raise Malformed(f"</{tag.name}> closes nothing", tag.end)
        if name in self.keys.thought:
            self.draft.thought, end = self.text_of(tag)
            return end
        if name in self.keys.reflection:
            self.draft.meta["reflection"], end = self.text_of(tag)
            return end
        return self.fill(tag)

    def _root(self, tag: Tag) -> int:
        if not tag.closes:
            self.finish(tag.start)
            self.root = tag
            self.draft.mode = tag.attributes.get("mode", "").strip().lower() or None
            if self.fence is not None:
                self.reply.repair("markdown")
        elif self.root and self.draft.mode == "final" and not self.draft.decides:
            start = max(self.root.end, self.markup[-1][1] if self.markup else 0)
            text = self.text[start : tag.start].strip()
            self.draft.answer = markup.decode(text) if text and text[0] != "<" else None
        if tag.closes or tag.empty:
            self.draft.aside = self.reply.is_in_sentence(self.draft.start, tag.end)
            self.finish(tag.end)
        return tag.end


class XmlParser(KeyedParser):
    """The ``xml_*_tags`` options take priority over the ``*_keys`` ones."""

    def __init__(
        self,
        *,
        thought_keys: Sequence[str] | None = None,
        reflection_keys: Sequence[str] | None = None,
        action_keys: Sequence[str] | None = None,
        final_keys: Sequence[str] | None = None,
        xml_think_tags: Sequence[str] | None = None,
        xml_reflection_tags: Sequence[str] | None = None,
        xml_action_tags: Sequence[str] | None = None,
        xml_final_tags: Sequence[str] | None = None,
    ) -> None:
        super().__init__(
            thought_keys=xml_think_tags or thought_keys,
            reflection_keys=xml_reflection_tags or reflection_keys,
            action_keys=xml_action_tags or action_keys,
            final_keys=xml_final_tags or final_keys,
        )


class XmlDecisionParser(XmlParser):
    """Reads ``<action name="tool"><arg>value</arg></action>`` and ``<final_answer>``."""

    protocol = "xml_decision_v1"

    def _scan(self, reply: Reply, start: int) -> Scan:
        return _DecisionScan(reply, self.keys, start)


class _DecisionScan(XmlScan):
    expected = (
        'Write <action name="tool_name"><arg_name>value</arg_name></action> or '
        "<final_answer>...</final_answer>, with any value that holds tags in <![CDATA[...]]>."
    )

    def fill(self, tag: Tag) -> int:
        if normalize(tag.name) in self.keys.final:
            answer, end = self.text_of(tag)
            self.draft.answer = self.draft.answer or answer or None
        else:
            actions, end = self._actions(tag)
            self.draft.actions += actions
        if not self.root:
            self.reply.repair("missing_root")
            self.draft.start, self.draft.aside = (
                tag.start,
                self.reply.is_in_sentence(tag.start, end),
            )
            self.draft.joins = not self.draft.aside
            self.finish(end)
        return end

    def _actions(self, tag: Tag) -> tuple[list[Action], int]:
        attributes = {key: markup.decode(value) for key, value in tag.attributes.items()}
        key = next((key for key in _NAME_ATTRIBUTES if key in attributes), None)
        name = attributes.pop(key) if key else None
        start = markup.skip_space(self.reply, tag.end)
        if tag.empty:
            elements, end = list[Element](), tag.end
        elif self.text.startswith("<", start) and not self.text.startswith("<![", start):
            elements, closer = markup.children(self.reply, start, cdata=True)
            if closer.name.lower() != tag.name.lower():
                raise Malformed(f"<{tag.name}> is closed by </{closer.name[:50]}>", closer.start)
            end = closer.end
        else:
            return self._from_text(tag, name, start)
        if name is None and elements:
            name, elements = self._name_from_child(elements, end)
        if calls.is_unused(name) and not elements:
            return [], end
        tool = calls.tool_name(self.reply, name, end)
        args = self._arguments(tool, elements, end)
        if not elements or tool in self.reply.tools:
            declared = self.reply.parameters(tool)
            args = {k: v for k, v in attributes.items() if k in declared or not elements} | args
        return [Action(tool, args)], end

    def _name_from_child(self, elements: list[Element], end: int) -> tuple[str, list[Element]]:
        self.reply.repair("foreign_shape")
        for element in elements:
            if normalize(element.tag.name) in calls.NAME_KEYS:
                return element.body.strip(), [other for other in elements if other is not element]
        raise Malformed("an action has no name", end)

    def _from_text(self, tag: Tag, name: str | None, start: int) -> tuple[list[Action], int]:
        """An action that holds JSON, a call as ReAct writes it, or one bare value."""
        is_prose = not self.root and name is None and start < len(self.text)
        if is_prose and self.text[start] not in "{[<" and not _CALL_TEXT.match(self.text, start):
            word = LiteralReader(self.reply, start).key() if self.text[start].isalpha() else ""
            if not word or not calls.is_unused(word):
                raise Malformed("an action has no name", start)
        text, end = self.text_of(tag)
        if calls.is_unused(name) and calls.is_unused(text):
            return [], end
        self.reply.repair("foreign_shape")
        if name is None:
            return calls.actions_from(self.reply, text, end), end
        tool = calls.tool_name(self.reply, name, end)
        return [Action(tool, calls.arguments_from(self.reply, tool, text, end))], end

    def _arguments(self, tool: str, elements: list[Element], end: int) -> dict[str, Any]:
        declared = self.reply.parameters(tool)
        if len(elements) == 1 and is_argument_list(elements[0], declared):
            self.reply.repair("foreign_shape")
            inner = markup.inner_elements(self.reply, elements[0], cdata=True)
            if inner is None:
                return calls.arguments_from(self.reply, tool, markup.decode(elements[0].body), end)
            elements = inner
        shape = self.reply.shape(tool)
        values: dict[str, list[Any]] = {}
        for element in elements:
            tag = element.tag
            label = tag.label or tag.attributes.get("key") if tag.kind in NAMED_ARGUMENTS else None
            key = markup.decode(label) if label else tag.name
            value = markup.value_of(self.reply, element, shape.part(key), xml=True)
            values.setdefault(key, []).append(
                tag.attributes.get("value", value) if tag.empty else value
            )
        return {key: given[0] if len(given) == 1 else given for key, given in values.items()}


def is_argument_list(element: Element, declared: dict[str, Any]) -> bool:
    """Whether ``<args>`` wraps the arguments, rather than being one of them."""
    is_list = normalize(element.tag.name) in ARGUMENT_LISTS and element.tag.name not in declared
    return is_list and element.body.lstrip()[:1] in ("", "<", "{")
