"""Plays the 200 tau-airline conversations over loopback HTTP, then reruns them with it off.

The server runs in another process. Times are wall seconds.

    python benchmarks/tau_rerun.py PATH/TO/gpt-4o-airline.json
"""

import json
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import qitos

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import tau
from support.http import serve


def run_server(conversations, pipe) -> None:
    mismatches = []
    with serve(tau.recorded_server(conversations, mismatches)) as server:
        pipe.send(server.url)
        pipe.recv()
    pipe.send(len(mismatches))


def main(path: str) -> None:
    conversations = json.loads(Path(path).read_text())
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=run_server, args=(conversations, theirs), daemon=True).start()
    url = ours.recv()
    agents = [tau.build_agent(c, number, url) for number, c in enumerate(conversations)]
    with tempfile.TemporaryDirectory() as logdir:
        tau.play(tau.build_agent(conversations[0], 0, url), conversations[0], logdir)  # imports
        started = time.perf_counter()
        played = [tau.play(a, c, logdir) for a, c in zip(agents, conversations, strict=True)]
        live = time.perf_counter() - started
        ours.send("stop")
        mismatches = ours.recv()
        started = time.perf_counter()
        matched = sum(
            all(qitos.rerun(run_dir, agent).matched for run_dir in run_dirs)
            for agent, run_dirs in zip(agents, played, strict=True)
        )
        offline = time.perf_counter() - started
    print("| requests unlike the recording | conversations matched | live s | rerun s |")
    print(f"|--:|--:|--:|--:|\n| {mismatches} | {matched} | {live:.1f} | {offline:.1f} |")


if __name__ == "__main__":
    main(sys.argv[1])
