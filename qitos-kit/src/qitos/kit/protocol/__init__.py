"""Each protocol is a prompt contract, the parser that reads replies to it, and their writer."""

from qitos.kit.protocol.decisions import (
    JsonDecisionProtocol,
    ReActTextProtocol,
    XmlDecisionProtocol,
)
from qitos.kit.protocol.terminus import TerminusJsonProtocol, TerminusXmlProtocol
from qitos.kit.protocol.tool_calls import MiniMaxToolCallProtocol, NativeToolsProtocol
from qitos.sdk import PromptProtocol, create

__all__ = [
    "JsonDecisionProtocol",
    "MiniMaxToolCallProtocol",
    "NativeToolsProtocol",
    "ReActTextProtocol",
    "TerminusJsonProtocol",
    "TerminusXmlProtocol",
    "XmlDecisionProtocol",
    "get_protocol",
]


def get_protocol(protocol_id: str) -> PromptProtocol:
    """The registered protocol with this id, such as ``react_text_v1``."""
    protocol: PromptProtocol = create("protocol", protocol_id)
    return protocol
