"""A run and its child agents in ATIF, the trajectory format of the harness Harbor."""

from __future__ import annotations

import base64
import json
import mimetypes
import os
import re
from pathlib import Path
from typing import Any

from qitos.qita.reading import IMAGE_ASSET, Json, damage_named
from qitos.qita.run import RunDir
from qitos.qita.step import ModelCall, Step, ToolCall, images_in
from qitos.qita.views import RunViews
from qitos.sdk import as_text, content_text, is_image_part, write_atomically

_VERSION = "ATIF-v1.7"  # the first that can embed sub-agents
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_COPIED: Json = {"is_copied_context": True}
_STARTED_BY_CALL = re.compile(r"children/\d+_act\.(\d+)_")


def write_atif(run: RunDir, path: Path) -> None:
    """ATIF names images by their paths, so they go to a folder beside the file."""
    images = _Images(f"{path.stem}.images")
    trajectory = _trajectory(run, run.row["run_id"], run.row["agent"], images)
    for name, content in {**images.files, path.name: json.dumps(trajectory).encode()}.items():
        (path.parent / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path.parent / name, content)


class _Images:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.files: dict[str, bytes] = {}

    def part(self, run: RunDir, image: str) -> Json:
        if asset := IMAGE_ASSET.fullmatch(image):
            kind, path = f"image/{asset[1]}", f"{self._folder}/{image}"
            self.files[path] = base64.b64decode(run.image_url(image).partition(",")[2])
        elif "://" in image and (kind := mimetypes.guess_type(image)[0] or "") in _IMAGE_TYPES:
            path = image
        else:  # ATIF has no place for an image of another type, or of an unknown one
            return {"type": "text", "text": f"[image: {image}]"}
        return {"type": "image", "source": {"media_type": kind, "path": path}}


def _trajectory(run: RunDir, own_id: str, name: str | None, images: _Images) -> Json:
    steps, manifest, row = list(run.sound_steps()), run.manifest, run.row
    children = {os.path.relpath(c.path, run.path): c for c in RunViews(run.path).children(run)}
    with damage_named(run.path):
        names = {child["folder"]: child["agent"] for step in steps for child in step.children}
        turns = _Turns(run, {folder: f"{own_id}/{folder}" for folder in children}, images).of(steps)
        usage = (manifest.get("summary") or {}).get("usage") or {}
        tools = [
            {"type": "function", "function": _pick(tool, "name", "description", "parameters")}
            for tool in manifest.get("tool_manifest") or ()
        ]
    agent = _given(
        name=name or "qitos",
        version=manifest.get("qitos_version", "unknown"),
        model_name=row["model"],
        tool_definitions=tools or None,
    )
    embedded = [
        _trajectory(child, f"{own_id}/{folder}", names.get(folder) or child.row["agent"], images)
        for folder, child in children.items()
    ]
    return _given(
        schema_version=_VERSION,
        session_id=row["run_id"],
        trajectory_id=own_id,
        agent=agent,
        steps=[{"step_id": number, **turn} for number, turn in enumerate(turns, 1)],
        final_metrics={f"total_{key}": n for key, n in _counts(usage).items()}
        | {"total_steps": len(turns)},
        subagent_trajectories=embedded or None,
        extra=_pick(row, "outcome", "stop_reason", "final_result", "error"),
    )


class _Turns:
    """ATIF's steps: one for each model call, and one for each message that no action explains."""

    def __init__(self, run: RunDir, child_ids: dict[str, str], images: _Images) -> None:
        self._run, self._child_ids, self._images = run, child_ids, images
        self._messages = run.source.pool().messages
        self._seen: set[int] = set()

    def of(self, steps: list[Step]) -> list[Json]:
        first_own = self._run.source.start().get("first_step", 0)
        opening = steps[0].asked if steps else None
        turns = self._opening(opening) if opening else [self._said("user", self._run.row["task"])]
        for step, following in zip(steps, [*steps[1:], None], strict=False):
            shown, others = self._news(step, following.asked if following else None)
            own = self._acting(step, shown) + [self._said(m["role"], m["content"]) for m in others]
            turns += [turn | _COPIED for turn in own] if step.step < first_own else own
        return turns

    def _opening(self, call: ModelCall) -> list[Json]:
        """Replies in the first request are examples, or come from an earlier run."""
        self._seen.update(ids := _ids(call))
        return [
            self._said(message["role"], message.get("content"))
            | (_COPIED if message["role"] in ("assistant", "tool") else {})
            | ({"extra": _pick(message, "tool_calls")} if message.get("tool_calls") else {})
            for message in map(self._messages.__getitem__, ids)
        ]

    def _news(self, step: Step, next_call: ModelCall | None) -> tuple[list[Json], list[Json]]:
        """The messages that showed the model this step's results, and the other new ones."""
        ids = _ids(next_call) if next_call else []
        replies = [at for at, n in enumerate(ids) if self._messages[n]["role"] == "assistant"]
        end = len(ids)
        if replies and step.asked and step.asked.reply:
            last = ids[replies[-1]]  # a message that is repeated keeps its id
            is_repeat = self._messages[last].get("content") == step.asked.reply.get("text")
            end = replies[-1] + 1 if last not in self._seen or is_repeat else end
        earlier = [self._messages[n] for n in ids[:end] if n not in self._seen]
        after = [self._messages[n] for n in ids[end:]]
        self._seen.update(ids)
        count = sum(message["role"] == "tool" for message in after) or int(bool(step.calls))
        prompts = [message for message in earlier if message["role"] in ("system", "user")]
        return after[:count], prompts + after[count:]

    def _acting(self, step: Step, shown: list[Json]) -> list[Json]:
        calls = [
            {"tool_call_id": _call_id(step, n), "function_name": c.name, "arguments": c.args or {}}
            for n, c in enumerate(step.calls)
        ]
        results = self._results(step, shown)
        acts = _given(
            tool_calls=calls or None, observation={"results": results} if results else None
        )
        turns = [_reply(call) | (acts if call is step.asked else {}) for call in step.model_calls]
        if not step.asked and (step.mode or acts):
            text = (step.thought or "") if step.answer is None else as_text(step.answer)
            turns.insert(0, {"source": "agent", "message": text, "llm_call_count": 0, **acts})
        return turns

    def _results(self, step: Step, shown: list[Json]) -> list[Json]:
        """As the model was shown them. Those that it was never shown are as they were recorded."""
        contents: list[Any] = [self._content(message["content"]) for message in shown]
        contents = contents or [self._recorded(call) for call in step.calls]
        results: list[Json] = [
            {"source_call_id": _call_id(step, n)} for n in range(len(step.calls))
        ]
        if len(contents) != len(results):  # one message has the results of several calls
            results += [{} for _ in contents]
        for result, content in zip(reversed(results), reversed(contents), strict=False):
            result |= _given(content=content)
        for child in step.children:
            if child_id := self._child_ids.get(child["folder"]):
                if not (by_call := _STARTED_BY_CALL.match(child["folder"])):
                    results.append({})
                refs = results[int(by_call[1]) if by_call else -1]
                refs.setdefault("subagent_trajectory_ref", []).append({"trajectory_id": child_id})
        return [result for result in results if result.keys() - {"source_call_id"}]

    def _recorded(self, call: ToolCall) -> str | list[Json] | None:
        if not call.finished:
            return None
        text = call.error if call.result is None and call.error else as_text(call.result)
        images = [
            {"type": "image_url", "image_url": {"url": url}} for url in images_in(call.result)
        ]
        return self._content([{"type": "text", "text": text}, *images])

    def _said(self, role: str, content: Any) -> Json:
        source = {"assistant": "agent", "system": "system"}.get(role, "user")
        return {"source": source, "message": self._content(content)}

    def _content(self, content: Any) -> str | list[Json]:
        if not (isinstance(content, list) and any(map(is_image_part, content))):
            return content_text(content)
        return [
            self._images.part(self._run, part["image_url"]["url"])
            if is_image_part(part)
            else {"type": "text", "text": content_text([part])}
            for part in content
        ]


def _reply(call: ModelCall) -> Json:
    reply = call.reply or {}
    logprobs = reply.get("logprobs")
    metrics = _counts(call.usage) | _given(
        prompt_token_ids=reply.get("prompt_token_ids"),
        completion_token_ids=reply.get("token_ids"),
        logprobs=logprobs and [token["logprob"] for token in logprobs],
        extra={"estimated": True} if call.usage.get("estimated") else None,
    )
    reasoning = (reply.get("extra") or {}).get("reasoning_content")
    return _given(
        source="agent",
        model_name=call.model,
        message=reply.get("text") or "",
        reasoning_content=reasoning and as_text(reasoning),
        metrics=metrics or None,
        llm_call_count=1,
        extra=_given(phase=call.phase, error=call.error),
    )


def _counts(usage: Json) -> Json:
    """A cost is given only if every call had a price."""
    is_priced = usage.get("priced") == usage.get("calls")
    counts = _pick(usage, "prompt_tokens", "completion_tokens", "cached_tokens")
    return counts | _given(cost_usd=usage.get("cost") if is_priced else None)


def _ids(call: ModelCall) -> list[int]:
    return [n for first, end in call.messages for n in range(first, end)]


def _call_id(step: Step, index: int) -> str:
    return f"call_{step.step + 1}_{index}"


def _pick(data: Json, *keys: str) -> Json:
    return _given(**{key: data.get(key) for key in keys})


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
