"""Parsers turn a model's text into a ``Decision``."""

from qitos.kit.parser.native import NativeToolCallParser
from qitos.kit.parser.react import ReActTextParser

__all__ = ["NativeToolCallParser", "ReActTextParser"]
