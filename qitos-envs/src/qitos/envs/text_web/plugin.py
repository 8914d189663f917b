"""Registers the text web env by name."""

from qitos.sdk import Register, hookimpl


@hookimpl
def qitos_register_envs(register: Register) -> None:
    summary = "The host, with a text browser for web pages, PDFs, search and archives."
    register("text-web", "qitos.envs.text_web.env:TextWebEnv", summary)
