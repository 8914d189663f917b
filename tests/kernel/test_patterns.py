"""Python 3.11.2, which Debian 12 ships, loses its place when a round of ``(?:...)*+`` fails midway.

``(?>...)*+`` means the same, and is right there too.
"""

import importlib
import re
from pathlib import Path
from re import _constants, _parser

ROOT = Path(__file__).parents[2]
ONE_STEP = {"ANY", "IN", "LITERAL", "NOT_LITERAL", "ATOMIC_GROUP"}


def unsafe_repeats(node):
    if not isinstance(node, _parser.SubPattern | list | tuple):
        return 0
    is_possessive = len(node) == 2 and node[0] is _constants.POSSESSIVE_REPEAT
    body = node[1][2] if is_possessive else None
    is_unsafe = is_possessive and not (len(body) == 1 and body[0][0].name in ONE_STEP)
    return is_unsafe + sum(map(unsafe_repeats, node))


def patterns_in(value):
    if isinstance(value, re.Pattern):
        yield value
    elif type(value) in (dict, list, tuple):
        for item in value.values() if type(value) is dict else value:
            yield from patterns_in(item)


def test_the_check_tells_the_two_forms_apart():
    found = [unsafe_repeats(_parser.parse(p)) for p in ("x|((?:ab?c)*+)", "(?>ab?c)*+[ab]++")]
    assert found == [1, 0]


def test_every_possessive_repeat_is_of_one_character_or_an_atomic_group():
    patterns = []
    for path in ROOT.glob("qitos-*/src/**/*.py"):
        if "re.compile" in path.read_text():
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts[2:])
            names = vars(importlib.import_module(name))
            patterns += patterns_in([v for key, v in names.items() if not key.startswith("__")])
    assert len(patterns) > 100
    assert [p.pattern for p in patterns if unsafe_repeats(_parser.parse(p.pattern, p.flags))] == []
