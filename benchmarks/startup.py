"""Start-up cost beside ``import openai``: CPU time of a fresh process, median of 15, interleaved.

Each figure includes the interpreter's own start.
"""

import resource
import subprocess
import sys
from pathlib import Path
from statistics import median

COMMANDS = {
    "import openai": [sys.executable, "-c", "import openai"],
    "import qitos": [sys.executable, "-c", "import qitos"],
    "qitos plugins list": [Path(sys.executable).with_name("qitos"), "plugins", "list"],
}


def cpu_seconds(command: list) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    rounds = [[cpu_seconds(command) for command in COMMANDS.values()] for _ in range(15)]
    medians = [median(column) for column in zip(*rounds, strict=True)]
    print("| command | CPU ms | share of `import openai` |\n|---|--:|--:|")
    for name, seconds in zip(COMMANDS, medians, strict=True):
        print(f"| `{name}` | {seconds * 1000:.0f} | {seconds / medians[0]:.2f} |")


if __name__ == "__main__":
    main()
