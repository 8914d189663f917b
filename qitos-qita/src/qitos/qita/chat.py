"""A run as chat-format rows for fine-tuning."""

from __future__ import annotations

from typing import Any

from qitos.qita.reading import Json, damage_named
from qitos.qita.run import RunDir, messages_of
from qitos.qita.step import ModelCall
from qitos.sdk import content_text, is_image_part


def chat_rows(run: RunDir) -> list[Json]:
    """One row for as long as each request extends the one before, so every reply stands after
    exactly what the model saw. A compaction or a changed prompt begins another row, in which the
    replies that are only context have ``weight: 0``.
    """
    calls = [step.asked for step in run.sound_steps() if step.mode and step.asked]
    with damage_named(run.path):
        pool = run.source.pool()
        conversations: list[tuple[int, ModelCall]] = []  # the size of its first request; its last
        request: list[Json] = []
        for call in (call for call in calls if call.reply is not None):
            earlier, request = request, messages_of(call, pool)
            same_options = conversations and conversations[-1][1].options == call.options
            if same_options and _extends(request, earlier):
                conversations[-1] = (conversations[-1][0], call)
            else:
                conversations.append((len(request), call))
        return [
            _row(run, messages_of(call, pool), given, call, pool.options[call.options])
            for given, call in conversations
        ]


def _extends(request: list[Json], earlier: list[Json]) -> bool:
    size = len(earlier)
    return (
        len(request) > size and request[size]["role"] == "assistant" and request[:size] == earlier
    )


def _row(run: RunDir, request: list[Json], given: int, call: ModelCall, options: Json) -> Json:
    reply = call.reply or {}
    aliases = {real: sent for sent, real in reply.get("tool_aliases", {}).items()}
    messages = [
        {key: value for key, value in message.items() if not key.startswith("_")}  # bookkeeping
        | {"content": _with_images(run, message.get("content"))}
        | ({"weight": 0} if index < given and message["role"] == "assistant" else {})
        for index, message in enumerate([*request, _as_message(reply)])
    ]
    messages = [_aliased(message, aliases) for message in messages]
    row = {"messages": _with_prompt(messages, _system_prompt_of(run, call))}
    if options.get("tools"):
        row["tools"] = [_aliased(tool, aliases) for tool in options["tools"]]
    return row


def _as_message(reply: Json) -> Json:
    calls = [
        {**call, "id": call.get("id") or f"call_last_{index}"}
        for index, call in enumerate(reply.get("tool_calls") or ())
    ]
    message = {**reply.get("extra", {}), "role": "assistant"}
    if calls:
        return message | {"content": reply.get("text"), "tool_calls": calls}
    return message | {"content": reply.get("text") or ""}


def _aliased(item: Json, aliases: dict[str, str]) -> Json:
    """A message, call or tool, with each tool under the name that it was sent by."""
    if item.get("tool_calls"):
        return item | {"tool_calls": [_aliased(call, aliases) for call in item["tool_calls"]]}
    if "function" in item:
        return item | {"function": _aliased(item["function"], aliases)}
    return item | {"name": aliases[item["name"]]} if item.get("name") in aliases else item


def _system_prompt_of(run: RunDir, call: ModelCall) -> str | None:
    """The model's own, which its backend adds to every request."""
    model = run.manifest.get("model") or {}
    details = model.get("details", {}) if model.get("name") == call.model else {}
    return details.get("system_prompt")


def _with_prompt(messages: list[Json], prompt: str | None) -> list[Json]:
    if prompt and messages[0]["role"] == "system":
        joined = f"{prompt}\n\n{content_text(messages[0]['content'])}"
        return [messages[0] | {"content": joined}, *messages[1:]]
    return [{"role": "system", "content": prompt}, *messages] if prompt else messages


def _with_images(run: RunDir, content: Any) -> Any:
    if isinstance(content, list):
        return [_with_images(run, part) for part in content]
    if is_image_part(content):
        image = content["image_url"]
        return {**content, "image_url": {**image, "url": run.image_url(image["url"])}}
    return content
