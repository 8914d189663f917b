"""Parsers turn a model's text into a ``Decision``.

Each reads the reply once, from left to right (``scan``), and steps over every argument value, so
that nothing inside a value is ever taken for a label, a tag or a call.
"""

from qitos.kit.parser.json_decision import JsonDecisionParser
from qitos.kit.parser.native import MiniMaxToolCallParser, NativeToolCallParser
from qitos.kit.parser.react import ReActTextParser
from qitos.kit.parser.terminus import TerminusJsonParser, TerminusXmlParser
from qitos.kit.parser.xml_decision import XmlDecisionParser

__all__ = [
    "JsonDecisionParser",
    "MiniMaxToolCallParser",
    "NativeToolCallParser",
    "ReActTextParser",
    "TerminusJsonParser",
    "TerminusXmlParser",
    "XmlDecisionParser",
]
