"""Registers the parsers and protocols by name."""

from qitos.sdk import Register, hookimpl

# The parser's name, the protocol's name, and what the format is.
_FORMATS = {
    "ReActText": ("react", "react_text_v1", "Thought, Action and Final Answer lines."),
    "JsonDecision": ("json", "json_decision_v1", "One JSON object for each decision."),
    "XmlDecision": ("xml", "xml_decision_v1", "One XML element for each decision."),
    "MiniMaxToolCall": ("minimax", "minimax_tool_call_v1", "MiniMax's invoke tags."),
    "TerminusJson": ("terminus-json", "terminus_json_v1", "Keystrokes for a terminal, as JSON."),
    "TerminusXml": ("terminus-xml", "terminus_xml_v1", "Keystrokes for a terminal, as XML."),
}


@hookimpl
def qitos_register_parsers(register: Register) -> None:
    register("native", "qitos.kit.parser:NativeToolCallParser", "Any family's own call markup.")
    for stem, (name, _, summary) in _FORMATS.items():
        register(name, f"qitos.kit.parser:{stem}Parser", summary)


@hookimpl
def qitos_register_protocols(register: Register) -> None:
    register("native_tools_v1", "qitos.kit.protocol:NativeToolsProtocol", "The API's tool calls.")
    for stem, (_, name, summary) in _FORMATS.items():
        register(name, f"qitos.kit.protocol:{stem}Protocol", summary)
