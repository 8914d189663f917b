"""How parse time grows on hostile input: python benchmarks/parser_speed.py [KILOBYTES]

Each pattern is repeated to a size (250 kB by default) and to four times that, after each of several
openings, and given to every parser. The table has each parser's slowest input at the larger size,
and the worst growth among inputs slow enough to time. Linear growth is 4; quadratic would be 16.
The first column is the median time for a short, valid call.
"""

import gc
import statistics
import sys
import time

from qitos.core.action import Action
from qitos.core.decision import Decision
from qitos.core.tool import ToolSpec
from qitos.plugins import create

PARSERS = ("react", "json", "xml", "native", "terminus-json", "terminus-xml")
CONTEXT = {"tools": {"f": ToolSpec("f")}}
ANYWHERE = (
    " ",
    "\n",
    "a",
    "{",
    "<",
    '"',
    "\\",
    "```\n",
    "</think>",
    "a <think> b",
    "<think>a</think>",
)
STRING = ("\\", "C:\\a ", "\\d", "C:\\ta", ':"""a"""')
VALUE = ("<x>", "<a ", "</x>a", "<![CDATA[", "&#1", "<a></a>", "<!--")
# For each parser, the openings and what is repeated after each.
HOSTILE = {
    "react": {
        "": ("Action: f()\n", "Thought: a\n", "Action:\n", "a. Action: ", "Action: f(x=“</think>"),
        "Action: ": ("f() ", "`", "f", "Finish["),
        "Action: f(x=[": ("1,", "/*", "[],"),
        'Action: f(x="': STRING,
        "Final Answer: ": ("```\n", "<think>", "a </think> b"),
    },
    "json": {
        "": ('{"a":', "{a:b ", '{"action":"f"}', '{"action":"f"}a', "{a:“</think>", "[{", "{}"),
        '{"final_answer": "': STRING,
    },
    "xml": {
        "": ('<action name="f"/>', "<action ", '<action a="', "<response>", "a <action> b"),
        "<action ": ("a=“ ", "a", " "),
        '<action name="f"><x>': VALUE,
    },
    "native": {
        "": ("<tool_call>", '{"name": “', '{"name":1}', "call:f{}", "`<invoke name=f/>` a ", "to="),
        '<invoke name="f"><parameter name="x">': VALUE,
        "call:f{": ("a:1,", "a"),
    },
    "terminus-json": {'{"commands": [': ('{"keystrokes": "a"},',)},
    "terminus-xml": {"<commands>": ("<keystrokes>", "<keystrokes/>", "<keystrokes></keystrokes>a")},
}
ENDINGS = '\n")</x></action></parameter></invoke></commands>"}>\na'


def seconds(parser, text):
    start = time.process_time()
    parser.parse(text, CONTEXT)
    return time.process_time() - start


def typical_microseconds(parser):
    call = Action("send_terminal_keys", {"keystrokes": "ls -la\n", "duration_sec": 1.0})
    text = create("protocol", parser.protocol).write(Decision.act([call], "Look around."))
    return statistics.median(seconds(parser, text) for _ in range(500)) * 1e6


def main(size):
    gc.disable()  # one collection would pass for growth
    print(
        f"| Parser | Short call | Slowest at {4 * size // 1000} kB | Its pattern | Worst growth |"
    )
    print("|---|---|---|---|---|")
    for name in PARSERS:
        parser, rows = create("parser", name), []
        typical = typical_microseconds(parser)
        inputs = [(start, unit) for start, units in HOSTILE[name].items() for unit in units]
        for start, unit in inputs + [("a", unit) for unit in ANYWHERE]:
            small, large = (
                seconds(parser, start + unit * (n // len(unit)) + ENDINGS) for n in (size, 4 * size)
            )
            rows.append((large, large / small if large > 0.02 else 0, unit))
        slowest, growth = max(rows), max(row[1] for row in rows)
        print(f"| {name} | {typical:.0f} µs | {slowest[0]:.2f} s | {slowest[2]!r} | {growth:.1f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) * 1000 if len(sys.argv) > 1 else 250_000)
