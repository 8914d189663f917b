"""Does an experiment's memory or rate change with its size?

Method: `qitos bench run` is started as a user would start it, on 1,000 and then on 10,000 tasks,
with 8 threads. Each trial is one model call over HTTP to a loopback stub in this process, with its
trace, its score and its row. Memory is the peak resident size of the whole command, final report
included. The rate is trials a second between the stub's first and last request. CPU time is the
command's own over the same span, which a busy machine disturbs less than it does the rate.

    python benchmarks/experiment_scale.py [SIZE...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.http import completion, serve

REPLY = completion("Final Answer: 4", usage={"prompt_tokens": 20, "completion_tokens": 5})


def measure(size, folder):
    """Peak megabytes, trials a second, and CPU milliseconds a trial."""
    marks = []

    def answer(request):
        if not marks or len(stub.requests) == size:
            marks.append((time.perf_counter(), sum(psutil.Process(command.pid).cpu_times()[:2])))
        return REPLY

    with serve(answer) as stub:
        tasks = (f"t{n},What is {n} + 4 - {n}?,4\n" for n in range(size))
        (folder / "tasks.csv").write_text("id,question,answer\n" + "".join(tasks))
        model = {"use": "openai-compatible", "base_url": stub.url}
        config = {"model": model, "protocol": "react_text_v1", "toolsets": ["math"]}
        experiment = {"config": config, "benchmark": "tasks.csv", "concurrency": 8}
        (folder / "e.json").write_text(json.dumps(experiment))
        argv = [sys.executable, "-m", "qitos", "bench", "run", "e.json", "-o", "out", "--json"]
        command = subprocess.Popen(argv, cwd=folder, stdout=subprocess.PIPE)
        arm = json.load(command.stdout)["arms"]["default"]
        usage = os.wait4(command.pid, 0)[2]
    assert (arm["trials"], arm["success_rate"]) == (size, 1), arm
    (started, cpu_before), (ended, cpu_after) = marks[0], marks[-1]
    return usage.ru_maxrss / 1024, size / (ended - started), 1000 * (cpu_after - cpu_before) / size


def main():
    print("| Trials | Peak memory | Trials a second | CPU a trial |\n|---|---|---|---|")
    for size in map(int, sys.argv[1:] or (1_000, 10_000)):
        with tempfile.TemporaryDirectory() as folder:
            megabytes, rate, cpu = measure(size, Path(folder))
        print(f"| {size:,} | {megabytes:.0f} MB | {rate:.0f} | {cpu:.1f} ms |", flush=True)


if __name__ == "__main__":
    main()
