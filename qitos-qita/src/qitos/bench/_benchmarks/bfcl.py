"""BFCL's single-turn categories, from the ``bfcl-eval`` package, and their scorer."""

from __future__ import annotations

import builtins
import functools
import importlib.resources
import importlib.util
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from qitos.bench._benchmarks.bfcl_functions import offered, reference_calls, stand_ins
from qitos.bench._contracts import Benchmark, Sample, Score, Scorer, Solution, Submission
from qitos.sdk import (
    ConfigError,
    RunFolder,
    Task,
    TaskBudget,
    ToolError,
    ToolRegistry,
    as_list,
    as_text,
    did_you_mean,
)

_CATEGORIES = (
    *("simple_python", "simple_java", "simple_javascript"),
    *("multiple", "parallel", "parallel_multiple", "irrelevance"),
    *("live_simple", "live_multiple", "live_parallel", "live_parallel_multiple"),
    *("live_irrelevance", "live_relevance"),
)
_LANGUAGES = {"simple_java": "java", "simple_javascript": "javascript"}
_MODEL = "qitos"


class BFCL(Benchmark):
    """The Berkeley Function Calling Leaderboard. The calls in the first reply are the answer.

    Args:
        categories: One or more of its single-turn categories. Defaults to all 13.
    """

    name = "bfcl"
    scorer = "bfcl"
    answer_packages = ("bfcl_eval",)

    def __init__(self, categories: str | list[str] | None = None) -> None:
        self.categories = as_list(categories) or list(_CATEGORIES)
        self.split = "+".join(as_list(categories)) or "single_turn"
        for unknown in (name for name in self.categories if name not in _CATEGORIES):
            raise ConfigError(
                f'"{unknown}" is not a single-turn category of BFCL.'
                f"{did_you_mean(unknown, _CATEGORIES)} They are: {', '.join(_CATEGORIES)}."
            )

    def samples(self) -> Iterator[Sample]:
        for category in self.categories:
            has_answers = "relevance" not in category
            answers = _entries("possible_answer", category) if has_answers else {}
            for task_id, entry in _entries(".", category).items():
                truth = answers[task_id]["ground_truth"] if has_answers else None
                yield _sample(category, entry, truth)


class BFCLScorer(Scorer):
    """BFCL's own checker accepts the calls of the first reply."""

    expects_answer = False

    def check(self, sample: Sample) -> None:
        if not (isinstance(sample.expected, dict) and "category" in sample.expected):
            raise ValueError("the scorer bfcl scores only tasks of the benchmark bfcl")

    def score(self, submission: Submission) -> Score:
        from bfcl_eval.constants.enums import Language

        case, calls = submission.sample.expected, _first_calls(submission)
        category = case["category"]
        if calls is None:
            return Score(False, "There is no reply.")
        made = f"The calls were {as_text(calls)}." if calls else "There was no call."
        if case["truth"] is None:
            return Score(bool(calls) == (category == "live_relevance"), made)
        language = Language(_LANGUAGES.get(category, "python"))
        found = _checker()(case["functions"], calls, case["truth"], language, category, _MODEL)
        return Score(found["valid"], made if found["valid"] else f"{_complaint(found)} {made}")


def _entries(folder: str, category: str) -> dict[str, Any]:
    from bfcl_eval.constants.category_mapping import VERSION_PREFIX

    path = importlib.resources.files("bfcl_eval") / "data" / folder
    lines = (path / f"{VERSION_PREFIX}_{category}.json").read_bytes().splitlines()
    return {entry["id"]: entry for entry in map(json.loads, filter(None, lines))}


def _sample(category: str, entry: dict[str, Any], truth: Any) -> Sample:
    (messages,), functions = entry["question"], entry["function"]
    language = _LANGUAGES.get(category, "python")
    turns = [f"{message['role'].title()}: {message['content']}" for message in messages]
    objective = "\n\n".join(turns) if len(turns) > 1 else messages[0]["content"]
    calls = reference_calls(truth, functions, language) if truth else []
    case = {"category": category, "functions": functions, "truth": truth}
    return Sample(
        Task(entry["id"], objective, budget=TaskBudget(max_steps=1)),
        case,
        tools=[{"use": "bfcl", "functions": _offered(case)}],
        metadata={"category": category},
        solution=Solution([{functions[0]["name"]: {}}] if category == "live_relevance" else calls),
    )


def _offered(case: dict[str, Any]) -> list[dict[str, Any]]:
    return [offered(one, _LANGUAGES.get(case["category"], "python")) for one in case["functions"]]


def _first_calls(submission: Submission) -> list[dict[str, Any]] | None:
    """As ``[{name: arguments}]``. With no trace, the answer itself is that list."""
    if submission.run_dir is None:
        return submission.prediction if isinstance(submission.prediction, list) else None
    reply = ""
    for event in RunFolder(submission.run_dir).events():
        if event["type"] == "result" and isinstance(event.get("value"), dict):
            reply = as_text(event["value"].get("text") or "")
        elif event["type"] == "decision":
            tools = stand_ins(_offered(submission.sample.expected))
            return [_call(action, reply, tools) for action in event["data"]["actions"]]
    return None


def _call(action: dict[str, Any], reply: str, tools: ToolRegistry) -> dict[str, Any]:
    """Between tags, 5 and "5" look alike, so there the schema decides. Elsewhere the model does."""
    name, arguments = action["name"], action["args"]
    tags = (rf"""[<>="']{re.escape(key)}["']?[<>]""" for key in arguments)
    if (tool := tools.get(name)) and any(re.search(tag, reply) for tag in tags):
        with suppress(ToolError):  # the checker then says what is missing
            arguments = tool.convert(arguments)
    return {name: arguments}


def _complaint(found: dict[str, Any]) -> str:
    return " ".join(error for error in found["error"] if isinstance(error, str))


@functools.cache
def _checker() -> Any:
    """BFCL's checker, less its table of models, which imports the SDK of each.

    It asks that table only whether a model renames functions, and the engine undoes any renaming.
    """

    def importing(name: str, *rest: Any) -> Any:
        if name != "bfcl_eval.constants.model_config":
            return __import__(name, *rest)
        return SimpleNamespace(
            MODEL_CONFIG_MAPPING={_MODEL: SimpleNamespace(underscore_to_dot=False)}
        )

    spec = importlib.util.find_spec("bfcl_eval.eval_checker.ast_eval.ast_checker")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": importing}
    spec.loader.exec_module(module)
    return module.ast_checker
