import math
import re
from pathlib import Path

from teams.standins import ledger, text_of

from qitos.bench import compare_to_baseline, read_results, run_experiment, summarize
from support.http import completion, serve

EXPERIMENT = Path(__file__).parents[2] / "examples/experiments/methods.yaml"


def hasty(request):
    """Forgets the loose bolts, unless it is told of them or has a second look at an answer."""
    messages = request.json["messages"]
    text = text_of(messages)
    crates, bolts, loose = map(
        int, re.search(r"(\d+) crates of (\d+) bolts and (\d+)", text).groups()
    )
    packed = math.prod((crates, bolts))
    if "You grade" in text:
        is_right = str(packed + loose) in text
        return completion("Score: 1" if is_right else "Feedback: Add the rest.\nScore: 0")
    if "Reflect in" in text:
        return completion("Add the rest.")
    if "is_request_satisfied" in text:
        speaker = "checker" if "From calculator" in text else "calculator"
        return completion(ledger(speaker, "Go.", done="From checker" in text))
    looks_again = "Add the rest." in text or str(packed) in text
    return completion(str(packed + loose * looks_again))


def test_the_example_compares_all_five_with_react(monkeypatch):
    with serve(hasty) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("QITOS_MODEL", "hasty")
        run_experiment(EXPERIMENT, "out", limit=1, epochs=1)
    results = read_results("out")
    rates = {arm: summarize(rows).success_rate for arm, rows in results.arms.items()}
    methods = ["self-refine", "reflexion", "lats", "moa", "magentic-one"]
    assert rates == {"react": 0, **dict.fromkeys(methods, 1)}
    assert len(compare_to_baseline(results)) == 5
