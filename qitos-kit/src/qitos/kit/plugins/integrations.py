"""Registers the web, document, audit and MCP toolsets by name."""

from qitos.sdk import Register, hookimpl


@hookimpl
def qitos_register_toolsets(register: Register) -> None:
    for name, target, summary in (
        ("web", "web:WebToolSet", "HTTP requests, and web pages as text."),
        ("text-browser", "browser:TextBrowserToolSet", "Searches and reads in the text-web env."),
        ("notebook", "notebook:NotebookToolSet", "Reads and edits Jupyter notebooks."),
        ("epub", "epub:EpubToolSet", "Lists, reads and searches the chapters of an EPUB."),
        ("report", "report:ReportToolSet", "Collects findings; writes Markdown, JSON or SARIF."),
        ("security-audit", "security:SecurityAuditToolSet", "Reviews a repository, read-only."),
    ):
        register(name, f"qitos.kit.tool.{target}", summary)
    summary = "The tools of an MCP server, over stdio or HTTP."
    register("mcp", "qitos.mcp:MCPToolSet", summary, requires=["mcp"], extra="mcp")
