"""Models whose replies depend only on their prompts, and an env for them to act in."""

import json
import re
from pathlib import Path

from qitos import AgentSpec, Env
from qitos.core.env import EnvObservation, EnvStepResult
from qitos.kit import ReActAgent
from qitos.recipes import (
    LATSAgent,
    MagenticOneOrchestrator,
    MoAOrchestrator,
    ReflexionAgent,
    SelfRefineAgent,
)


def text_of(messages):
    return "\n".join(str(message["content"]) for message in messages)


def turns(messages):
    return sum(message["role"] == "assistant" for message in messages)


def heard(model, prompts):
    """``model``, adding the text of each request to ``prompts``."""

    def listening(messages):
        prompts.append(text_of(messages))
        return model(messages)

    return listening


def ledger(speaker="", instruction="", *, done=False, progress=True, loop=False):
    flags = {"is_request_satisfied": done, "is_progress_being_made": progress, "is_in_loop": loop}
    return json.dumps({**flags, "next_speaker": speaker, "instruction_or_question": instruction})


class Lock(Env):
    """Opens to the keys b, a. It jams for good on any other two, and has no snapshot."""

    def reset(self, task=None, workspace=None, **kwargs):
        self.pressed = ""
        return super().reset(task, workspace)

    def observe(self, state=None):
        return EnvObservation({"pressed": self.pressed or "nothing"})

    def step(self, action, state=None):
        self.pressed += action.args["key"]
        done = len(self.pressed) >= 2
        return EnvStepResult(self.observe(), done, float(self.pressed == "ba") if done else None)


class SavedLock(Lock):
    def snapshot(self):
        return self.pressed

    def restore(self, snapshot):
        self.pressed = snapshot


def locksmith(messages):
    """Presses a, a, until a reflection that it wrote itself says otherwise."""
    text = text_of(messages)
    if "Reflect in" in text:
        return "Begin with b." if '"pressed": "aa"' in text else "No idea."
    if "You judge" in text:
        return "Score: 0.5"
    key = "b" if "Begin with b." in messages[0]["content"] and not turns(messages) else "a"
    return f"Action: press(key='{key}')"


def scribe(messages):
    """Appends the wrong word to a file, and after a reflection the right one."""
    text = text_of(messages)
    if "Reflect in" in text:
        return "Write right."
    if "You judge" in text:
        return "Score: 0.5"
    word = "right" if "Write right." in text else "wrong"
    append = f"Action: append_file(path='{word}.txt', content='{word}')"
    return "Final Answer: written" if turns(messages) else append


def only_the_right_file(task, answer, workspace):
    found = {path.name: path.read_text() for path in Path(workspace).glob("*.txt")}
    return found == {"right.txt": "right"}


def bisector(messages):
    """Guesses the middle of the range that its drafts and their critiques leave."""
    text, low, high = text_of(messages), 0, 16
    guesses = map(int, re.findall(r"Draft \d+:\n(\d+)", text))
    for guess, hint in zip(guesses, re.findall(r"too (low|high)", text), strict=False):
        low, high = (guess, high) if hint == "low" else (low, guess)
    return str((low + high) // 2)


def near_eleven(task, answer):
    miss = int(answer) - 11
    return 1 - abs(miss) / 16, f"It is too {'high' if miss > 0 else 'low'}."


def knows(letter):
    """A proposer that knows one letter, and repeats any that it is shown."""
    return lambda messages: "".join(sorted({letter, *aggregator(messages)}))


def aggregator(messages):
    """Keeps the letters that every proposal has."""
    proposals = [set(p) for p in re.findall(r"Proposal \d+:\n(\w+)", text_of(messages))]
    is_last = proposals and all(len(proposal) > 1 for proposal in proposals)
    return "".join(sorted(set.intersection(*proposals) if is_last else set().union(*proposals)))


def director(messages):
    """Follows its plan. Only a fact learnt from a failure changes that plan."""
    system, text = messages[0]["content"], messages[-1]["content"]
    if "fact sheet" in system:
        return "GIVEN the web is down" if "From web: down" in text else "LOOK UP the code"
    if "numbered plan" in system:
        return "1. Ask files" if "GIVEN the web is down" in text else "1. Ask web"
    code = re.search(r"From files: (\d+)", text)
    if "final answer" in system:
        return code[1] if code else "unknown"
    speaker = re.search(r"1\. Ask (\w+)", text)[1]
    return ledger(
        speaker,
        "Find the code.",
        done=bool(code),
        progress="down\n" not in f"{text}\n" or speaker == "files",
    )


def specialists(wrap=lambda model: model):
    return [
        AgentSpec(
            name,
            f"Reads the {name}.",
            ReActAgent(llm=wrap(lambda messages, a=answer: f"Final Answer: {a}")),
        )
        for name, answer in (("web", "down"), ("files", "4711"))
    ]


def solvable(name, wrap=lambda model: model):
    """A template, its run's keywords, and the answer that it should come to."""
    opened = '{"pressed": "ba"}'
    files = {"toolset": ["codebase"], "evaluator": only_the_right_file}
    return {
        "self-refine": lambda: (SelfRefineAgent(wrap(bisector), 5, 1.0, near_eleven), {}, "11"),
        "reflexion": lambda: (ReflexionAgent(wrap(locksmith)), {"env": SavedLock()}, opened),
        "lats": lambda: (LATSAgent(wrap(locksmith), samples=1), {"env": Lock()}, opened),
        "lats-files": lambda: (
            LATSAgent(wrap(scribe), samples=1, **files),
            {"workspace": "w"},
            "written",
        ),
        "moa": lambda: (
            MoAOrchestrator(wrap(aggregator), [wrap(knows(c)) for c in "abc"], max_rounds=2),
            {},
            "abc",
        ),
        "magentic-one": lambda: (
            MagenticOneOrchestrator(wrap(director), specialists(wrap), 2),
            {},
            "4711",
        ),
    }[name]()


def never_satisfied(task, answer):
    return False
