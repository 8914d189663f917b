"""Each protocol is a prompt contract, the parser that reads replies to it, and their writer."""

from qitos.kit.protocol.decisions import (
    JsonDecisionProtocol,
    ReActTextProtocol,
    XmlDecisionProtocol,
)
from qitos.kit.protocol.terminus import TerminusJsonProtocol, TerminusXmlProtocol
from qitos.kit.protocol.tool_calls import MiniMaxToolCallProtocol, NativeToolsProtocol

__all__ = [
    "JsonDecisionProtocol",
    "MiniMaxToolCallProtocol",
    "NativeToolsProtocol",
    "ReActTextProtocol",
    "TerminusJsonProtocol",
    "TerminusXmlProtocol",
    "XmlDecisionProtocol",
]
