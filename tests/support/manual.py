"""The code blocks of the manual, and the marks that docs/contributing.md explains."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"^(?:<!-- ([\w-]+):? ?([^\n]*?) ?-->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL
)


@dataclass
class Block:
    mark: str
    argument: str
    language: str
    text: str


def blocks(page, *languages):
    found = [Block(*parts) for parts in BLOCK.findall(page.read_text())]
    return [block for block in found if not languages or block.language in languages]


def snippets(page, language):
    """What runs as it stands: not what is marked no-run, nor a file for the page's commands."""
    return [block.text for block in blocks(page, language) if not block.mark]
