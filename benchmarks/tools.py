"""Memory of the file and shell tools on huge inputs, and the speed of grep_files.

Memory: each case runs through the engine in a new process, after a small run of the same tool has
loaded all code. The figure is the growth of that process's peak resident size. The files are 1 GB
of 80-byte lines, and 1 GB with no newline at all.

Speed: 50,000 files of about 2 kB in 500 folders, in the page cache. grep_files is called through
its registry, and plain `rg -n` with the same pattern and case rule writes to a pipe. They take
turns, and each figure is the median of 9. grep_files stops at its default of 100 matches.

Needs ripgrep and 2.3 GB of temporary space. Run: python benchmarks/tools.py [memory|grep]
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from qitos import AgentModule, Decision, StateSchema
from qitos.kit.toolset import codebase_tools, coding_tools

LINE = b"2026-01-01 12:00:00 INFO a line of an ordinary log file, padded to eighty bytes\n"
LINES = 10**9 // len(LINE)
MEMORY_CASES = {
    "run_command, 500 MB of output": ("run_command", {"command": "head -c 500000000 FILE"}),
    "read_file, 1 GB": ("read_file", {"path": "FILE"}),
    "view, last lines of 1 GB": ("view", {"path": "FILE", "view_range": ["LAST", -1]}),
    "grep_files, 1 GB": ("grep_files", {"pattern": "needle", "path": "FILE"}),
    "append_file, 1 GB": ("append_file", {"path": "FILE", "content": "more"}),
    "view, one line of 1 GB": ("view", {"path": "FILE.line"}),
    "search, one line of 1 GB": ("search", {"path": "FILE.line", "keyword": "needle"}),
}
PATTERNS = {
    "rare word": "needle_7",
    "rare regex": r"def \w+_rare\(",
    "whole word, part of a common one": r"\bstep\b",
    "no match": "absent|missing",
    "in every file": "return",
}


class OneCall(AgentModule):
    def init_state(self, task, **kwargs):
        return StateSchema(task=task, max_steps=1)

    def decide(self, state, observation):
        return Decision.act([json.loads(state.task)])

    def reduce(self, state, observation, decision):
        return state


def measure_memory(folder, case):
    name, args = MEMORY_CASES[case]
    agent = OneCall(toolset=[coding_tools(folder, shell_timeout=300)])
    peaks = []
    for file, last in (("small", 1), ("big", LINES)):
        call = json.dumps({"name": name, "args": args})
        call = call.replace("FILE", file).replace('"LAST"', str(last))
        started = time.perf_counter()
        run = agent.run(call, return_state=True, trace_logdir=f"{folder}/runs")
        result = run.records[0].action_results[0]
        assert result["status"] == "success" and result.get("count", 1) == 1, result
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    megabytes = (peaks[1] - peaks[0]) / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"| {case} | {megabytes:.1f} | {time.perf_counter() - started:.1f} |")


def memory(folder):
    for suffix, line in (("", LINE), (".line", LINE.replace(b"\n", b" "))):
        (folder / f"small{suffix}").write_bytes(line + b"needle\n")
        with open(folder / f"big{suffix}", "wb") as stream:
            stream.writelines(line * 10_000 for _ in range(LINES // 10_000))
            stream.write(b"needle\n")
    print("| Case | Added memory (MB) | Seconds |\n|---|---:|---:|", flush=True)
    for case in MEMORY_CASES:
        subprocess.run([sys.executable, __file__, "case", folder, case], check=True)


def grep(folder):
    (folder / ".gitignore").write_text("build/\n*.pyc\n")
    for number in range(50_000):
        path = folder / f"package_{number // 100}" / f"module_{number}.py"
        path.parent.mkdir(exist_ok=True)
        body = "".join(f"def step_{n}(value):\n    return value + {number}\n\n" for n in range(45))
        path.write_text(body + ("def find_rare(): needle_7\n" if number % 2500 == 0 else ""))
    registry = codebase_tools(folder)
    print("| Pattern | Matches | ripgrep (ms) | grep_files (ms) | Ratio |")
    print("|---|---:|---:|---:|---:|")
    for label, pattern in PATTERNS.items():
        theirs, ours = [], []
        for _ in range(9):
            started = time.perf_counter()
            found = subprocess.run(["rg", "-ni", pattern, "."], cwd=folder, capture_output=True)
            between = time.perf_counter()
            result = registry.call("grep_files", pattern=pattern)
            ours.append(time.perf_counter() - between)
            theirs.append(between - started)
        count = found.stdout.count(b"\n")
        assert result["count"] == min(count, 100)
        rg, tool = (1000 * statistics.median(times) for times in (theirs, ours))
        print(f"| {label} | {count:,} | {rg:.0f} | {tool:.0f} | {tool / rg:.2f} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["case"]:
        measure_memory(*sys.argv[2:])
    else:
        for part in sys.argv[1:] or ["memory", "grep"]:
            with tempfile.TemporaryDirectory() as temporary:
                {"memory": memory, "grep": grep}[part](Path(temporary))
            print()
