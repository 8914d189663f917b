"""The program in which math-verify runs. It answers each line of JSON with one, until stdin ends.

The library's own time limits are alarms, which work only on a main thread and count a busy
machine against the answer. Here the system ends a case that has used up its processor time.
"""

import json
import logging
import signal
import sys
from typing import Any


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    from math_verify import parse, verify

    def judge(expected: str, answer: str | None) -> bool:
        gold: list[Any] = parse(expected, parsing_timeout=None)
        if answer is None:
            return bool(gold)
        return bool(verify(gold, parse(answer, parsing_timeout=None), timeout_seconds=None))

    logging.disable()  # it warns that its limits are off
    judge("$x + 1$", "$1 + x$")  # the first case builds the grammar
    for line in sys.stdin:
        expected, answer, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        verdict = judge(expected, answer)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(verdict), file=replies, flush=True)


if __name__ == "__main__":
    main()
