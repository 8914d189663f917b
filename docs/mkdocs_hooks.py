"""Fits pages that are written to be read in the repository to the site that MkDocs builds."""

import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

README = Path(__file__).parents[1] / "README.md"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Makes the README the site's home page."""
    home = re.sub(r"\]\((?!https?:|#)", "](../", README.read_text(encoding="utf-8"))
    files.append(File.generated(config, "index.md", content=home.replace("](../docs/", "](")))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Spells out links to files that the site lacks, and unescapes the bars in tables' code."""
    markdown = markdown.replace("](../README.md", "](index.md")
    markdown = re.sub(r"\[([^]]*)\]\(\.\./([^)]*)\)", _path_in_repository, markdown)
    return re.sub(r"(?m)^\|.*", lambda row: re.sub(r"`.*?`", _unescaped, row[0]), markdown)


def _path_in_repository(link: re.Match[str]) -> str:
    label, path = link.groups()
    return f"`{path}`" if label.startswith("`") else f"{label} (`{path}`)"


def _unescaped(code: re.Match[str]) -> str:
    return code[0].replace(r"\|", "|")
