"""How often `qitos why` names a planted step, and how often it names one where there is none.

    python benchmarks/why_accuracy.py [RUNS] [RUNS_WITH_NO_DECISIVE_STEP]

Each run has 20 steps, in which a loopback model notes 19 codes and answers with one more. A code is
sound or not by a hash that only the model and the scorer know, so a transcript shows nothing. The
scorer wants every code sound. The model errs at 1 to 2% of steps. A trial, which has no seed, gets
its planted fault; its forks have seeds, and get the model as it is.

Runs with no decisive step come in three kinds, in turn: the model has no chance; each step wears
the chance down by a twentieth; each step wears it down by a fifth of what is left.
"""

import hashlib
import json
import random
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import fmean

from qitos import tool
from qitos.bench import Scorer, read_results, run_experiment, why

STEPS = 20
CHANCES = {
    "hopeless": lambda worn: 0,
    "linear": lambda worn: 0.9 * (1 - worn / STEPS),
    "geometric": lambda worn: 0.9 * 0.8**worn,
}


@tool
def note(code: str) -> str:
    """Note a code."""
    return "noted"


def is_sound(code):
    return hashlib.sha256(code.encode()).digest()[0] % 2 == 0


class Codes(Scorer):
    def score(self, submission):
        *codes, last = submission.prediction.split()
        return is_sound(last) and (
            submission.sample.expected != "planted" or all(map(is_sound, codes))
        )


def reply_to(request):
    said = [m["content"] for m in request["messages"] if m["role"] == "assistant"]
    task = next(m["content"] for m in request["messages"] if m["role"] == "user")
    kind, number = task.split()[-2:]
    codes, plan = re.findall(r'code="(\w+)"', " ".join(said)), random.Random(task)
    fault, error_rate = plan.randrange(STEPS), plan.uniform(0.01, 0.02)
    draw = random.Random(f"{request.get('seed')} {number} {len(said)}")
    if "seed" not in request:
        sound = kind == "planted" and len(said) != fault
    elif kind == "planted":
        sound = draw.random() >= error_rate
    else:
        worn = sum(not is_sound(code) for code in codes)
        sound = len(said) < STEPS - 1 or draw.random() < CHANCES[kind](worn)
    while is_sound(code := f"{draw.getrandbits(32):08x}") != sound:
        pass
    if len(said) < STEPS - 1:
        return f'Action: note(code="{code}")'
    return f"Final Answer: {' '.join([*codes, code])}"


class Server(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": reply_to(request)}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def main(planted=200, others=60):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Server)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    kinds = ["planted"] * planted + [[*CHANCES][n % 3] for n in range(others)]
    tasks = [
        {"id": n, "prompt": f"Note codes. {k} {n}", "expected": k} for n, k in enumerate(kinds)
    ]
    model = {"use": "openai-compatible", "base_url": f"http://127.0.0.1:{server.server_port}/v1"}
    config = {"model": model, "protocol": "react_text_v1", "max_steps": STEPS}
    config["toolsets"] = ["why_accuracy:note"]
    with tempfile.TemporaryDirectory() as name:
        folder, found = Path(name), {kind: [] for kind in kinds}
        (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
        experiment = {"config": config, "benchmark": "tasks.jsonl", "scorer": "why_accuracy:Codes"}
        (folder / "e.json").write_text(json.dumps(experiment))
        run_experiment(folder / "e.json", folder / "out")
        for trial in read_results(folder / "out").arms["default"].trials:
            task = tasks[int(trial.task_id)]
            fault = random.Random(task["prompt"]).randrange(STEPS)
            found[task["expected"]].append((fault, why(trial.run_dir)))
            print(".", end="", file=sys.stderr, flush=True)
    print()
    for kind, runs in found.items():
        named = sum(diagnosis.step is not None for _, diagnosis in runs)
        exact = sum(diagnosis.step == fault for fault, diagnosis in runs)
        print(
            f"{kind}: {len(runs)} runs, a step named in {named}"
            + (f", the planted one in {exact}" if kind == "planted" else "")
            + f"; {fmean(diagnosis.rollouts for _, diagnosis in runs):.1f} forks each;"
            + f" {dict(Counter(diagnosis.verdict for _, diagnosis in runs))}"
        )
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
