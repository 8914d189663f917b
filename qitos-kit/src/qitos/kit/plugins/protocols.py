"""Registers the parsers and protocols by name."""

from qitos.plugins.hookspecs import Register, hookimpl


@hookimpl
def qitos_register_parsers(register: Register) -> None:
    register("native", "qitos.kit.parser:NativeToolCallParser", "A family's own call markup.")
    register("react", "qitos.kit.parser:ReActTextParser", "Thought, Action and Final Answer.")


@hookimpl
def qitos_register_protocols(register: Register) -> None:
    register("native_tools_v1", "qitos.kit.protocol:NativeToolsProtocol", "The API's tool calls.")
    register("react_text_v1", "qitos.kit.protocol:ReActTextProtocol", "ReAct text.")
