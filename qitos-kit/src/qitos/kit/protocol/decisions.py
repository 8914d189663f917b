"""The general text protocols: ReAct, JSON and XML."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from qitos.kit.parser import JsonDecisionParser, ReActTextParser, XmlDecisionParser
from qitos.kit.parser.reply import normalize
from qitos.kit.parser.xml_decision import ARGUMENT_LISTS
from qitos.kit.protocol.schema import decision_schema
from qitos.kit.protocol.writing import (
    actions_of,
    escape,
    needs_mark,
    write_cdata,
    write_json,
    write_prose,
    write_tagless_json,
    write_text,
    write_xml_text,
)
from qitos.sdk import Action, Decision, PromptProtocol, ToolSpec

_PLAIN_NAME = re.compile(r"[A-Za-z_][\w-]*")


class ReActTextProtocol(PromptProtocol):
    """The protocol in which a reply has a Thought, and an Action or a Final Answer."""

    id = "react_text_v1"
    contract = """\
To use a tool, reply with these two lines, then stop and wait for the Observation:
Thought: <short reasoning>
Action: <tool_name>(arg=value, ...)
Put strings in double quotes. When you know the answer, reply:
Final Answer: <the answer>"""

    def parser(self) -> ReActTextParser:
        return ReActTextParser()

    def write(self, decision: Decision[Any]) -> str:
        lines = [f"Thought: {write_prose(decision.rationale)}"] if decision.rationale else []
        for action in actions_of(decision, self.id):
            args = (
                f"{key if _PLAIN_NAME.fullmatch(key) else write_json(key)}={write_json(value)}"
                for key, value in action.args.items()
            )
            lines.append(f"Action: {action.name}({', '.join(args)})")
        if decision.mode == "final":
            lines.append(f"Final Answer: {write_text(decision.final_answer)}")
        return "\n".join(lines)


class JsonDecisionProtocol(PromptProtocol):
    """The protocol in which a reply is one JSON object."""

    id = "json_decision_v1"
    contract = """\
Reply with one JSON object and nothing else. To use a tool:
{"thought": "<short reasoning>", "action": {"name": "<tool_name>", "args": {"<arg>": <value>}}}
For several calls at once, give a list of them as "actions". When you know the answer:
{"thought": "<short reasoning>", "final_answer": "<the answer>"}"""

    def parser(self) -> JsonDecisionParser:
        return JsonDecisionParser()

    def write(self, decision: Decision[Any]) -> str:
        actions = actions_of(decision, self.id, can_wait=True)
        calls = [{"name": action.name, "args": action.args} for action in actions]
        fields: dict[str, Any] = {"thought": decision.rationale} if decision.rationale else {}
        if calls:
            fields |= {"action": calls[0]} if len(calls) == 1 else {"actions": calls}
        elif decision.mode == "final":
            fields["final_answer"] = decision.final_answer
        else:
            fields["mode"] = "wait"
        return write_json(fields)

    def response_schema(self, tools: Sequence[ToolSpec]) -> dict[str, Any]:
        return decision_schema(tools)


class XmlDecisionProtocol(PromptProtocol):
    """The protocol in which a reply is written in XML tags."""

    id = "xml_decision_v1"
    contract = """\
Reply with one <response> element and nothing else. To use a tool:
<response mode="act">
<think>short reasoning</think>
<action name="tool_name"><arg_name>value</arg_name></action>
</response>
Write lists and objects as JSON, and wrap a value that holds < or & in <![CDATA[...]]>.
When you know the answer:
<response mode="final">
<final_answer>the answer</final_answer>
</response>"""

    def parser(self) -> XmlDecisionParser:
        return XmlDecisionParser()

    def write(self, decision: Decision[Any]) -> str:
        lines = [f"<think>{escape(decision.rationale)}</think>"] if decision.rationale else []
        lines += map(_xml_action, actions_of(decision, self.id, can_wait=True))
        if decision.mode == "final":
            answer = write_text(decision.final_answer)
            text = write_xml_text(answer) if answer == answer.strip() else write_cdata(answer)
            lines.append(f"<final_answer>{text}</final_answer>")
        return "\n".join([f'<response mode="{decision.mode}">', *lines, "</response>"])

    def write_results(self, results: Sequence[str]) -> str:
        return "\n".join(f"<observation>{result}</observation>" for result in results)


def _xml_action(action: Action) -> str:
    args = "".join(_xml_argument(key, value) for key, value in action.args.items())
    return f'<action name="{action.name}">{args}</action>'


def _xml_argument(key: str, value: Any) -> str:
    tag, attributes = key, ""
    if not _PLAIN_NAME.fullmatch(key) or normalize(key) in ARGUMENT_LISTS:
        tag, attributes = "arg", ' name="{}"'.format(escape(key).replace('"', "&quot;"))
    if needs_mark(value):
        return f'<{tag}{attributes} encoding="json">{write_tagless_json(value)}</{tag}>'
    return f"<{tag}{attributes}>{write_xml_text(write_text(value))}</{tag}>"
