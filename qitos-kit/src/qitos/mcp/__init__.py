"""Tools from Model Context Protocol servers. Connecting needs the ``mcp`` extra."""

from qitos.mcp.bridge import ToolFilter, mcp_server_to_function_tools
from qitos.mcp.servers import MCPServer, MCPServerStdio, MCPServerStreamableHttp
from qitos.mcp.toolset import MCPToolSet

__all__ = [
    "MCPServer",
    "MCPServerStdio",
    "MCPServerStreamableHttp",
    "MCPToolSet",
    "ToolFilter",
    "mcp_server_to_function_tools",
]
