"""Do 1,000 runs at once fit under a limit of 1,024 open files?

Method: `qitos bench run` is started under `ulimit -n`, which sets the soft and the hard limit, with
as many threads as trials. Each trial makes two model calls over HTTP, with its trace on. The
loopback stub answers only when every trial has a request in flight, and the command's open files
and the runs' locks are counted at that moment.

    python benchmarks/open_files.py [RUNS [LIMIT]]
"""

import json
import resource
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil

from qitos.sdk import RunFolder

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.http import completion, serve


def main(runs=1000, limit=1024):
    def count():
        locked = sum(RunFolder(run_dir).is_alive() for run_dir in (folder / "out/runs").iterdir())
        files = psutil.Process(command.pid).num_fds()
        print(f"{runs} requests in flight, {locked} runs locked, {files} files open")

    def answer(request):
        everyone.wait()
        has_added = "Observation" in request.json["messages"][-1]["content"]
        return completion("Final Answer: 3" if has_added else "Action: add(a=1, b=2)")

    everyone = threading.Barrier(runs, count, timeout=500)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * runs + 64, most), most))  # for the stub
    with serve(answer) as stub, tempfile.TemporaryDirectory() as name:
        stub.socket.listen(runs)
        folder = Path(name)
        (folder / "tasks.csv").write_text("question,answer\n" + "What is 1 + 2?,3\n" * runs)
        model = {"use": "openai-compatible", "base_url": stub.url, "max_retries": 0, "timeout": 500}
        config = {"model": model, "protocol": "react_text_v1", "toolsets": ["math"]}
        experiment = {"config": config, "benchmark": "tasks.csv", "concurrency": runs, "retries": 0}
        (folder / "e.json").write_text(json.dumps(experiment))
        script = f'ulimit -n {limit} && exec "$0" -m qitos bench run e.json -o out'
        command = subprocess.Popen(["sh", "-c", script, sys.executable], cwd=folder)
        return command.wait()


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
