"""How much longer a fan-out to 8 children takes than one to a single child.

Method: a parent decides in code to call ``fanout``, so only the children wait for a model. Each
child is a ReActAgent that makes one model call, which takes 100 ms: a sleep in a callable, or a
loopback server behind the OpenAI-compatible transport. The whole parent run is timed, with every
trace written to a temporary folder. Figures are medians of runs that alternate between the two
sizes, after one of each to warm up.

    python benchmarks/fanout.py [REPEATS]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from qitos import AgentRegistry, AgentSpec
from qitos.kit import ReActAgent
from support.agents import CallsInOrder
from support.http import completion, serve

LATENCY = 0.1
CHILDREN = 8


def slow_answer(messages):
    time.sleep(LATENCY)
    return "Final Answer: ok"


def seconds_for(children, llm, logdir):
    team = AgentRegistry([AgentSpec("worker", "Works.", ReActAgent(llm=llm))])
    tasks = [{"agent": "worker", "task": f"Part {n}."} for n in range(children)]
    parent = CallsInOrder([("fanout", {"tasks": tasks})], toolset=[team.get_fanout_tool(CHILDREN)])
    started = time.perf_counter()
    result = parent.run("Do every part.", return_state=True, trace_logdir=logdir)
    seconds = time.perf_counter() - started
    assert result.records[0].action_results[0]["succeeded"] == children
    return seconds


def row(label, llm, repeats):
    with tempfile.TemporaryDirectory() as logdir:
        pairs = [[seconds_for(n, llm, logdir) for n in (1, CHILDREN)] for _ in range(repeats + 1)]
    one, many = (statistics.median(column) for column in zip(*pairs[1:], strict=True))
    return f"| {label} | {one * 1000:.0f} ms | {many * 1000:.0f} ms | {many / one:.2f} |"


def main(repeats=15):
    from qitos.models import OpenAICompatibleModel

    print(f"| Model | 1 child | {CHILDREN} children | Ratio |\n|---|---|---|---|")
    print(row("callable", slow_answer, repeats))
    with serve(lambda request: completion(slow_answer(request))) as server:
        server.socket.listen(4 * CHILDREN)  # the default queue of 5 would drop connections
        print(row("HTTP", OpenAICompatibleModel("m", base_url=server.url), repeats))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
