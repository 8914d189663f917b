"""Real experiments, with a model that errs in several ways and always in the same places."""

import json
import random
import re
from pathlib import Path

from qitos import bench
from qitos.sdk import Model, ModelError, ModelProfile, ModelResponse


def priced(text, cost):
    usage = {"prompt_tokens": 120, "completion_tokens": 15, "total_tokens": 135, "cost": cost}
    return ModelResponse(text, usage=usage)


class Multiplier(Model):
    """Fails a task whose draw is above ``skill``, and none if it has a seed, as a fork does."""

    def __init__(self, skill=0.7, temperature=0.0, seed: int | None = None):
        self.skill, self.temperature = skill if seed is None else 2, temperature

    @property
    def profile(self):
        return ModelProfile("multiplier", priced=True, details={"skill": self.skill})

    def generate(self, messages, **options):
        task = next(m["content"] for m in messages if m["role"] == "user")
        a, b = map(int, re.findall(r"\d+", task)[:2])
        draws = random.Random(a * b)
        luck = draws.random() + self.temperature * (draws.random() - 0.3)
        way = draws.choice(["adds"] * 4 + ["loops"] * 2 + ["down"]) if luck > self.skill else None
        if way == "down":
            raise ModelError(f"The server answered 503 after {a} seconds.")
        seen = re.match(r"Observation: (\d+)", messages[-1]["content"])
        if seen and way != "loops":
            return priced(f"Final Answer: {seen[1]}", 0.0004)
        verb = "add" if way == "adds" else "multiply"
        return priced(f"Thought: I will {verb} {a} and {b}.\nAction: {verb}(a={a}, b={b})", 0.0004)


class Judge(Model):
    profile = ModelProfile("judge", priced=True)

    def generate(self, messages, **options):
        case = json.loads(messages[-1]["content"])
        if case["answer"] == case["reference"]:
            return priced("It agrees with the reference.\nVERDICT: CORRECT", 0.0002)
        return priced(f"{case['answer']} is far too small.\nVERDICT: INCORRECT", 0.0002)


def brevity():
    class Brevity(bench.Scorer):
        def score(self, submission):
            return 2 / max(len(submission.prediction or "no answer"), 2)

    return Brevity()


def write(folder, tasks=6, level="hard", **keys):
    """The experiment's file, with tasks that have a ``level``."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    pairs = [(12 + 7 * n, 31 + 5 * n) for n in range(tasks)]
    rows = (
        {"id": f"q{n}", "task": f"What is {a} times {b}?", "answer": str(a * b)}
        | {"metadata": {"level": level if n % 3 == 0 else "easy"}}
        for n, (a, b) in enumerate(pairs, 1)
    )
    Path(folder, "tasks.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    config = {"model": {"use": "qita.studies:Multiplier"}, "toolsets": ["math"], "max_steps": 3}
    data = {"name": "products", "config": config, "benchmark": "tasks.jsonl", "retries": 0}
    Path(folder, "products.json").write_text(json.dumps(data | keys))
    return Path(folder, "products.json")


JUDGED = {
    "judge": {"use": "judge", "model": {"use": "qita.studies:Judge"}},
    "brevity": "qita.studies:brevity",
}


def talk(folder):
    """One task, in which a simulated user books a table."""

    def script(*texts, cost):
        replies = [{"text": text, "usage": {"total_tokens": 90, "cost": cost}} for text in texts]
        return {"use": "scripted", "replies": replies}

    waiter = script(
        "Final Answer: Gladly. For how many?",
        "Thought: Two adults and two children.\nAction: add(a=2, b=2)",
        "Final Answer: A table for 4 is booked.",
        cost=0.001,
    )
    guest = script("Two adults, and <b>two</b> children.", "Thank you. ###STOP###", cost=0.0005)
    config = {"model": waiter, "toolsets": ["math"], "user": {"model": guest, "persona": "Polite."}}
    file = write(folder, config=config, scorer="contains")
    task = {"id": "table", "task": "I would like a table tonight.", "answer": "4"}
    Path(folder, "tasks.jsonl").write_text(json.dumps(task))
    return file
