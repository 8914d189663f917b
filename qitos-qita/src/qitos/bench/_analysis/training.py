"""An experiment's model calls as training data, in the columns that TRL's trainers read."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from qitos.bench._analysis.rows import Row
from qitos.bench._analysis.trials import Arm, Trial, natural_order
from qitos.sdk import Trace, TraceError, content_text

_DECISION = re.compile(r"(\d+)/decide/")
_KEPT_KEYS = ("name", "tool_call_id", "reasoning_content")
log = logging.getLogger("qitos")


class _Scored(NamedTuple):
    trial: Trial
    reward: float


def supervised_rows(
    arms: Iterable[Arm], min_score: float | None = None, max_score: float | None = None
) -> Iterator[Row]:
    """A ``prompt`` and its ``completion`` for each decision of each trial within those scores."""
    for facts, group in _groups(arms):
        for trial, reward in group:
            if _is_within(reward, min_score, max_score):
                own = {
                    "reward": float(reward),
                    **facts,
                    "epoch": trial.epoch,
                    "run_dir": trial.run_dir,
                }
                yield from (row | own for row in _decisions(trial))


def preference_rows(
    arms: Iterable[Arm], min_score: float | None = None, max_score: float | None = None
) -> Iterator[Row]:
    """For two trials of a task with unequal scores, their first different replies to one prompt.

    ``min_score`` is the least score of the ``chosen`` one, and ``max_score`` the ``rejected`` one's
    greatest.
    """
    for facts, group in _groups(arms):
        if len({reward for _, reward in group}) < 2:
            continue
        ranked = sorted(group, key=lambda scored: -scored.reward)
        played = [(reward, list(_decisions(trial))) for trial, reward in ranked]
        seen = set()
        for (high, better), (low, worse) in itertools.combinations(played, 2):
            is_wanted = _is_within(high, min_score, None) and _is_within(low, None, max_score)
            if high > low and is_wanted and (parting := _parting(better, worse)):
                won, lost = parting
                pair = paired(won, lost)
                if (essence := _essence(pair)) not in seen:
                    seen.add(essence)
                    rewards = {"chosen_reward": high, "rejected_reward": low}
                    yield pair | rewards | facts | {"step": won["step"]}


def exchange(trace: Trace, intent: Row, reply: Row) -> Row:
    """A recorded model call as ``prompt``, ``completion`` and, if it offered any, ``tools``."""
    request = trace.request(intent)
    sent_as = {name: alias for alias, name in reply.get("tool_aliases", {}).items()}
    prompt = [_message(message, sent_as) for message in request["messages"]]
    if own_prompt := trace.start["settings"]["model_system_prompt"]:
        first = [content_text(prompt.pop(0)["content"])] if prompt[0]["role"] == "system" else []
        prompt.insert(0, {"role": "system", "content": "\n\n".join([own_prompt, *first])})
    said = {"role": "assistant", "content": reply.get("text"), **reply.get("extra", {})}
    completion = _message(said | {"tool_calls": reply.get("tool_calls")}, sent_as)
    tools = [_renamed(tool, sent_as) for tool in request.get("tools", ())]
    return {"prompt": prompt, "completion": [completion]} | ({"tools": tools} if tools else {})


def paired(won: Row, lost: Row) -> Row:
    """Two exchanges with one prompt, as ``prompt``, ``chosen`` and ``rejected``."""
    asked: Row = {key: won[key] for key in ("prompt", "tools") if key in won}
    return asked | {"chosen": won["completion"], "rejected": lost["completion"]}


def _groups(arms: Iterable[Arm]) -> Iterator[tuple[Row, list[_Scored]]]:
    """The scored trials of each task in each arm, with the columns that they share."""
    for arm in arms:
        tasks = arm.by_task()
        for task in sorted(tasks, key=natural_order):
            group = [_Scored(t, reward) for t in tasks[task] if (reward := t.value()) is not None]
            facts = {"arm": arm.name, "task_id": task, "group": f"{arm.name}/{task}"}
            yield facts | {"group_rewards": [float(reward) for _, reward in group]}, group


def _is_within(score: float, least: float | None, most: float | None) -> bool:
    return (least is None or score >= least) and (most is None or score <= most)


def _decisions(trial: Trial) -> Iterator[Row]:
    if trial.run_dir is None:
        raise TraceError(f'A trial of the task "{trial.task_id}" has no QitOS trace to export.')
    trace = Trace(trial.run_dir)
    for path, effect in trace.effects.items():
        step, reply = _DECISION.match(path), (effect.result or {}).get("value")
        if not (step and effect.intent["kind"] == "model" and reply is not None):
            continue
        if reply.get("finish_reason") == "length":  # a template would end it as if it were whole
            log.warning(
                "%s: a reply that was cut off in step %s is left out.", trial.run_dir, step[1]
            )
            continue
        recorded = {
            "prompt_ids": reply.get("prompt_token_ids"),
            "completion_ids": reply.get("token_ids"),
            "logprobs": [token["logprob"] for token in reply.get("logprobs", ())],
        }
        row = exchange(trace, effect.intent, reply) | {k: v for k, v in recorded.items() if v}
        yield row | {"model": effect.intent["name"], "step": int(step[1])}


def _message(message: Mapping[str, Any], sent_as: Mapping[str, str]) -> Row:
    """Chat templates want text for ``content``, and a call's arguments as an object."""
    plain = {"role": message["role"], "content": message.get("content") or ""}
    plain |= {key: message[key] for key in _KEPT_KEYS if message.get(key)}
    for call in message.get("tool_calls") or ():
        function = _renamed(call, sent_as)["function"]
        with contextlib.suppress(ValueError, TypeError):  # what is not JSON stays as it was written
            function["arguments"] = json.loads(function["arguments"])
        given_id = {"id": call["id"]} if call.get("id") else {}
        plain.setdefault("tool_calls", []).append(
            {**given_id, "type": "function", "function": function}
        )
    return plain


def _renamed(holder: Row, sent_as: Mapping[str, str]) -> Row:
    name = holder["function"]["name"]
    return {**holder, "function": {**holder["function"], "name": sent_as.get(name, name)}}


def _parting(better: list[Row], worse: list[Row]) -> tuple[Row, Row] | None:
    for won, lost in zip(better, worse, strict=False):
        if _essence(won, "prompt") != _essence(lost, "prompt"):
            return None
        if _essence(won, "completion") != _essence(lost, "completion"):
            return won, lost
    return None


def _essence(row: Row, *columns: str) -> str:
    """Those messages and the tools, without the ids of calls, which servers draw at random."""
    messages = [
        (m["role"], m["content"], [call["function"] for call in m.get("tool_calls", ())])
        for column in columns or ("prompt", "chosen", "rejected")
        for m in row[column]
    ]
    return json.dumps([messages, row.get("tools")], sort_keys=True)
