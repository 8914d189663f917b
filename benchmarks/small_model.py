"""How many of ten one-tool questions ``qitos run`` solves with the 135M model, in each protocol.

A question counts if a tool returned the right number and the answer has it. The three worked
examples are those of examples/calculator.yaml. Start ``tests/tinymodel/serve 8080`` first.

    OPENAI_BASE_URL=http://127.0.0.1:8080/v1 python benchmarks/small_model.py
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from qitos.tracing import Trace

CONFIG = Path(__file__).parents[1] / "examples/calculator.yaml"
QUESTIONS = {
    "What is 17 times 23?": 391,
    "What is 905 plus 78?": 983,
    "Add 137 and 486.": 623,
    "Multiply 48 by 19.": 912,
    "What is 112 * 6?": 672,
    "What is 20 plus 22?": 42,
    "What is 73 times 41?": 2993,
    "Compute the sum of 61 and 350.": 411,
    "What is 518 + 264?": 782,
    "Multiply 85 by 27.": 2295,
}


def solves(protocol: str, question: str, logdir: str) -> bool:
    command = [sys.executable, "-m", "qitos", "run", CONFIG, question, "--json", "--logdir", logdir]
    done = subprocess.run([*command, "--set", f"protocol={protocol}"], capture_output=True)
    outcome, answer = json.loads(done.stdout), QUESTIONS[question]
    used_tool = any(
        answer in row["action_results"] for row in Trace(outcome["run_dir"]).step_rows()
    )
    return used_tool and str(answer) in re.findall(r"\d+", str(outcome["final_result"]))


def main() -> None:
    print("| protocol | solved of 10 |\n|---|--:|")
    with tempfile.TemporaryDirectory() as logdir:
        for protocol in ("react_text_v1", "native_tools_v1"):
            print(f"| `{protocol}` | {sum(solves(protocol, q, logdir) for q in QUESTIONS)} |")


if __name__ == "__main__":
    main()
