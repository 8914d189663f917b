"""A docstring as the description of a function and of its parameters."""

from __future__ import annotations

import re
from collections.abc import Collection

from docstring_parser import DocstringStyle, ParseError, parse

_PARAMETERS = "Arg(?:ument)?s|Param(?:eter)?s"
_KEYWORDS = f"(?:Keyword|Other|Optional) (?:{_PARAMETERS})|Kwargs"
_FOR_PROGRAMMERS = "Returns?|Yields?|Raises?|Except(?:ions)?|Attributes?|Receives?|Warns?"
_INDENTED = r"(?:[ \t].*\n|\n)*"
_UNDERLINE = r"[ \t]*\n-{3,}[ \t]*\n"
_UNTIL_A_TITLE = rf"(?:(?!.+{_UNDERLINE}).*\n)*"
_NUMPY_ENTRY = rf"(?!.+{_UNDERLINE})(?:\S+ *(?::.*)?|\S.*(?=\n[ \t]))\n(?:\n*[ \t].*\n)*"
_FIELD_NAME = r"[:@][^:\n]+:(?!`)"  # not a role, such as :class:`Path`
_FIELD = (
    rf"(?m)^(?![:@](?:note|warning|attention|deprecated)\b){_FIELD_NAME}.*\n"
    rf"(?:(?!{_FIELD_NAME}).+\n|\n+[ \t].*\n)*"
)
_CODE = r"(?:```.*\n(?:(?!```).*\n)*```.*\n|>>>.*\n(?:.+\n)*)"

_KEYWORD_SECTION = re.compile(rf"(?mi)^(?:{_KEYWORDS}):[ \t]*\n({_INDENTED})")
# What is not prose for the model: the parameters, which are shown apart, and notes for programmers.
_SECTIONS = {
    DocstringStyle.GOOGLE: rf"(?m)^(?:{_PARAMETERS}|{_FOR_PROGRAMMERS}):.*\n{_INDENTED}"
    rf"|^Examples?:.*\n{_INDENTED}(?:{_CODE}\n*)*|^(?=>>>){_CODE}",
    DocstringStyle.NUMPYDOC: rf"(?m)^(?:{_PARAMETERS}|{_KEYWORDS}|{_FOR_PROGRAMMERS}){_UNDERLINE}"
    rf"(?:(?!.+{_UNDERLINE}).+\n)*(?:\n|[ \t].*\n|{_NUMPY_ENTRY})*"
    rf"|^(?:Examples?|See [Aa]lso|Related|References?){_UNDERLINE}{_UNTIL_A_TITLE}",
    DocstringStyle.REST: _FIELD,
    DocstringStyle.EPYDOC: _FIELD,
}


def read_docstring(text: str, parameters: Collection[str]) -> tuple[str, dict[str, str]]:
    """The description, with all prose wherever it stands, and what is said of each parameter."""
    parsed = parse(text)
    opening = (parsed.description or "").strip()
    notes = {p.arg_name: _one_line(p.description or "") for p in parsed.params}

    def take_keywords(section: re.Match[str]) -> str:
        entries = _entries(section[1])
        notes.update(entries | notes)
        # Those that only **kwargs takes have no other place to be shown.
        return "" if entries and entries.keys() <= set(parameters) else section[0]

    rest = re.sub(_SECTIONS[parsed.style or DocstringStyle.REST], "\n", _after(opening, text))
    paragraphs = re.split(r"\n\s*\n(?=\S)", _KEYWORD_SECTION.sub(take_keywords, rest))
    shown = " ".join(notes.get(name, "") for name in parameters)
    prose = [p.strip() for p in paragraphs if _one_line(p) not in shown]
    return "\n\n".join(filter(None, [opening, *prose])), notes


def _after(opening: str, text: str) -> str:
    """What follows the opening, which the parser gives with its spacing changed."""
    lines = text.split("\n")
    filled = [index for index, line in enumerate(lines) if line.strip()]
    count = sum(bool(line.strip()) for line in opening.split("\n"))
    return "".join(f"{line}\n" for line in lines[filled[count] :]) if count < len(filled) else ""


def _entries(section: str) -> dict[str, str]:
    try:
        found = parse(f"\nArgs:\n{section}", DocstringStyle.GOOGLE).params
    except ParseError:
        return {}  # it is prose, and is shown as such
    return {entry.arg_name: _one_line(entry.description or "") for entry in found}


def _one_line(text: str) -> str:
    return " ".join(text.split())
