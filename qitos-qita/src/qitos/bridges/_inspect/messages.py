"""Messages between the OpenAI format, which QitOS uses, and Inspect's classes."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    ContentImage,
    ContentText,
)
from inspect_ai.tool import ToolCall

from qitos.sdk import ConfigError, Messages, as_text, content_text, is_image_part, load_image

Json = dict[str, Any]

_PARTS = "inspect_content"  # a reply's own parts, since signed reasoning must go back as it came


def text_and_images(messages: Iterable[ChatMessage]) -> tuple[str, list[Json]]:
    texts, images = [], []
    for message in messages:
        texts.append(message.text)
        for part in () if isinstance(message.content, str) else message.content:
            if part.type == "image":
                images.append(load_image(part.image))
            elif part.type != "text":
                raise ConfigError(f"A QitOS agent takes text and images, not {part.type}.")
    return "\n\n".join(texts), images


def from_inspect(message: ChatMessage) -> Json:
    if message.role == "assistant":
        calls = tool_calls_of(message)
        return {"role": "assistant", "content": message.text} | (
            {"tool_calls": calls} if calls else {}
        )
    text, images = text_and_images([message])
    if message.role == "tool":
        text = f"Error: {message.error.message}" if message.error else text
        return {"role": "tool", "content": text, "tool_call_id": message.tool_call_id}
    content = [{"type": "text", "text": text}, *images] if images else text
    return {"role": message.role, "content": content}


def tool_calls_of(message: ChatMessageAssistant) -> list[Json]:
    return [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.function, "arguments": as_text(call.arguments)},
        }
        for call in message.tool_calls or ()
    ]


def extra_of(message: ChatMessageAssistant) -> Json:
    parts = [] if isinstance(message.content, str) else message.content
    if all(part.type == "text" and part.internal is None for part in parts):
        return {}
    thoughts = [p.summary if p.redacted else p.reasoning for p in parts if p.type == "reasoning"]
    reasoning = "\n".join(filter(None, thoughts))
    extra = {_PARTS: [part.model_dump(mode="json", exclude_none=True) for part in parts]}
    return extra | ({"reasoning_content": reasoning} if reasoning else {})


def to_inspect(messages: Messages, sent_as: Mapping[str, str]) -> Iterator[ChatMessage]:
    """``sent_as`` has the tools that go by another name."""
    names: dict[str, str] = {}
    for message in messages:
        role, content = message["role"], _content(message.get("content") or "")
        if role == "assistant":
            calls = [_call(call, sent_as) for call in message.get("tool_calls") or ()]
            names |= {call.id: call.function for call in calls}
            yield ChatMessageAssistant(content=_as_it_came(message), tool_calls=calls or None)
        elif role == "tool":
            call_id = message["tool_call_id"]
            yield ChatMessageTool(
                content=content, tool_call_id=call_id, function=names.get(call_id)
            )
        else:
            yield (ChatMessageUser if role == "user" else ChatMessageSystem)(content=content)


def _content(content: Any) -> Any:
    if isinstance(content, str):
        return content
    return [
        ContentImage(image=p["image_url"]["url"])
        if is_image_part(p)
        else ContentText(text=p["text"])
        for p in content
    ]


def _as_it_came(message: Mapping[str, Any]) -> Any:
    """A history may have shortened the text, and then only the other parts are as they were."""
    text, parts = content_text(message.get("content")), message.get(_PARTS)
    if not parts or content_text(parts) == text:
        return parts or text
    return [*(part for part in parts if part["type"] != "text"), *_text_part(text)]


def _text_part(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text else []


def _call(call: Json, sent_as: Mapping[str, str]) -> ToolCall:
    name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
    return ToolCall(id=call["id"], function=sent_as.get(name, name), arguments=arguments)
