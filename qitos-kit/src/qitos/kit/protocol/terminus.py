"""The Terminus protocols, in which a model types into a terminal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qitos.kit.parser import TerminusJsonParser, TerminusXmlParser
from qitos.kit.parser.terminus import DEFAULT_SECONDS, MAX_SECONDS, TOOL
from qitos.kit.protocol.schema import record
from qitos.kit.protocol.writing import (
    actions_of,
    write_json,
    write_raw_element,
    write_text,
    write_xml_text,
)
from qitos.sdk import Decision, PromptProtocol, ToolSpec

_RULES = f"""\
Keystrokes are sent exactly as written, so end a command with a newline to run it. C-c and C-d, \
each on its own, press Ctrl+C and Ctrl+D. The duration is how many seconds to wait afterwards, \
{MAX_SECONDS:.0f} at most; empty keystrokes only wait. When the task is done and checked, send no \
commands, set task_complete to true, and give the result as the analysis."""


class TerminusJsonProtocol(PromptProtocol):
    """The protocol of a terminal agent that replies in JSON."""

    id = "terminus_json_v1"
    contract = f"""\
Reply with one JSON object and nothing else:
{{"analysis": "<what the terminal shows>", "plan": "<what you will do next>", \
"commands": [{{"keystrokes": "ls -la\\n", "duration": 0.5}}], "task_complete": false}}
{_RULES}"""

    def parser(self) -> TerminusJsonParser:
        return TerminusJsonParser()

    def write(self, decision: Decision[Any]) -> str:
        return write_json(_fields(decision, self.id))

    def response_schema(self, tools: Sequence[ToolSpec]) -> dict[str, Any]:
        text = {"type": "string"}
        command = record({"keystrokes": text, "duration": {"type": "number"}}, ["duration"])
        commands = {"type": "array", "items": command}
        fields = {"analysis": text, "plan": text, "commands": commands}
        return record(fields | {"task_complete": {"type": "boolean"}}, ["task_complete"])


class TerminusXmlProtocol(PromptProtocol):
    """The protocol of a terminal agent that replies in XML."""

    id = "terminus_xml_v1"
    contract = f"""\
Reply with one <response> element and nothing else. Do not escape <, > or &.
<response>
<analysis>what the terminal shows</analysis>
<plan>what you will do next</plan>
<commands>
<keystrokes duration="0.5">ls -la
</keystrokes>
</commands>
<task_complete>false</task_complete>
</response>
{_RULES}"""

    def parser(self) -> TerminusXmlParser:
        return TerminusXmlParser()

    def write(self, decision: Decision[Any]) -> str:
        fields = _fields(decision, self.id)
        notes = (f"<{key}>{write_xml_text(fields[key])}</{key}>" for key in ("analysis", "plan"))
        commands = (
            write_raw_element("keystrokes", f'duration="{c["duration"]}"', c["keystrokes"])
            for c in fields["commands"]
        )
        complete = f"<task_complete>{write_json(fields['task_complete'])}</task_complete>"
        lines = ["<response>", *notes, "<commands>", *commands, "</commands>", complete]
        return "\n".join([*lines, "</response>"])


def _fields(decision: Decision[Any], protocol: str) -> dict[str, Any]:
    commands = []
    for action in actions_of(decision, protocol, can_wait=True):
        if action.name != TOOL:
            raise ValueError(f'{protocol} can only call {TOOL}, not "{action.name}".')
        duration = action.args.get("duration_sec", DEFAULT_SECONDS)
        commands.append({"keystrokes": action.args.get("keystrokes", ""), "duration": duration})
    is_final = decision.mode == "final"
    return {
        "analysis": write_text(decision.final_answer) if is_final else decision.rationale or "",
        "plan": decision.meta.get("plan", ""),
        "commands": commands,
        "task_complete": is_final or bool(decision.meta.get("task_complete")),
    }
