"""Memories: records kept outside the chat window."""

from qitos.kit.memory.markdown_file import MarkdownFileMemory
from qitos.kit.memory.recent import SummaryMemory, WindowMemory
from qitos.kit.memory.vector import VectorMemory

__all__ = [
    "MarkdownFileMemory",
    "SummaryMemory",
    "VectorMemory",
    "WindowMemory",
    "markdown_file_memory",
    "summary_memory",
    "vector_memory",
    "window_memory",
]

# The factory helpers take just what the classes take.
window_memory = WindowMemory
summary_memory = SummaryMemory
vector_memory = VectorMemory
markdown_file_memory = MarkdownFileMemory
