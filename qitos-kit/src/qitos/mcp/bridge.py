"""An MCP server's tools and results in QitOS's terms."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from qitos.mcp.servers import MCPServer, MCPServerStdio
from qitos.sdk import FunctionTool, ToolError, ToolPermission, as_text

if TYPE_CHECKING:
    from mcp.types import CallToolResult, Tool

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_NO_REASON = "The tool failed, and the server did not say why."


@dataclass(frozen=True)
class ToolFilter:
    """Which of an MCP server's tools are offered.

    A tool is kept if it passes all that is given. Names may be patterns, such as ``git_*``.

    ``filter_func`` gets the tool's name on the server.
    """

    allowed_tool_names: Collection[str] | None = None
    blocked_tool_names: Collection[str] | None = None
    filter_func: Callable[[str], bool] | None = None

    def matches(self, name: str) -> bool:
        allowed = self.allowed_tool_names is None or _is_listed(name, self.allowed_tool_names)
        if not allowed or _is_listed(name, self.blocked_tool_names or ()):
            return False
        return self.filter_func is None or bool(self.filter_func(name))


def _is_listed(name: str, patterns: Collection[str]) -> bool:
    listed = [patterns] if isinstance(patterns, str) else patterns
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in listed)


async def mcp_server_to_function_tools(
    server: MCPServer, tool_filter: ToolFilter | None = None, name_prefix: str | None = None
) -> list[FunctionTool]:
    """The tools of a connected server. They work in any thread or loop until ``cleanup``."""
    return [
        as_function_tool(tool, server, name_prefix, server.call_tool)
        for tool in await server.list_tools()
        if tool_filter is None or tool_filter.matches(tool.name)
    ]


def as_function_tool(
    tool: Tool,
    server: MCPServer,
    name_prefix: str | None,
    send: Callable[[str, dict[str, Any]], Awaitable[CallToolResult]],
) -> FunctionTool:
    """A tool is taken to change things unless the server's hints say that it does not."""

    def call(**arguments: Any) -> Awaitable[dict[str, Any]]:
        return _converted(send(tool.name, arguments))

    hints = tool.annotations
    read_only = bool(hints and hints.read_only_hint)
    is_local = isinstance(server, MCPServerStdio)
    return FunctionTool(
        call,
        f"{name_prefix}__{tool.name}" if name_prefix else tool.name,
        tool.description or tool.title or "",
        parameters={"type": "object", "properties": {}, **tool.input_schema},
        read_only=read_only,
        concurrency_safe=read_only,
        idempotent=bool(hints and hints.idempotent_hint),
        permissions=ToolPermission(
            filesystem_read=is_local,
            filesystem_write=is_local and not read_only,
            network=not (is_local and hints and hints.open_world_hint is False),
            command=is_local and not read_only,
        ),
    )


async def _converted(pending: Awaitable[CallToolResult]) -> dict[str, Any]:
    result = await pending
    pieces = [_piece(block) for block in result.content]
    text = "\n".join(piece for piece in pieces if isinstance(piece, str))
    structured = _news_in(result.structured_content, result.content, text)
    if not pieces and structured is not None:
        text, structured = as_text(structured), None
    if result.is_error:
        said = [text, "" if structured is None else as_text(structured)]
        raise ToolError("\n".join(filter(None, said)) or _NO_REASON)
    converted: dict[str, Any] = {"status": "success", "content": text}
    if images := [piece for piece in pieces if isinstance(piece, dict)]:
        converted["images"] = images
    return converted if structured is None else converted | {"structured": structured}


def _news_in(structured: Any, blocks: list[Any], text: str) -> Any:
    """Servers mostly send one result in both forms, and the model should read it once."""
    dumped = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in blocks]
    texts = [text, *(block.text for block in blocks if block.type == "text")]
    items = [_json_in(part) for part in texts[1:]]  # a list may come as a block for each item
    is_wrapper = isinstance(structured, dict) and len(structured) == 1
    forms = [structured, *(structured.values() if is_wrapper else ())]
    if blocks and any(one in forms for one in (dumped, items, *texts, *map(_json_in, texts))):
        return None
    blobs = [block.get("data") or block.get("resource", {}).get("blob") for block in dumped]
    return _without(structured, set(filter(None, blobs)))


def _without(data: Any, blobs: set[str]) -> Any:
    """An image is no use as base64 text."""
    if isinstance(data, dict):
        return {key: _without(value, blobs) for key, value in data.items()}
    if isinstance(data, list):
        return [_without(item, blobs) for item in data]
    return "[binary data]" if data in blobs else data


def _piece(block: Any) -> str | dict[str, Any]:
    """A content block as text, or as an image part."""
    if block.type == "text":
        return str(block.text)
    if block.type == "resource_link":
        return f"[{block.name}]({block.uri})"
    source = block.resource if block.type == "resource" else block
    if hasattr(source, "text"):
        return str(source.text)
    if source.mime_type not in _IMAGE_TYPES:
        return f"[{source.mime_type or 'binary'} data, not shown]"
    encoded = source.blob if block.type == "resource" else source.data
    return {"type": "image_url", "image_url": {"url": f"data:{source.mime_type};base64,{encoded}"}}


def _json_in(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
