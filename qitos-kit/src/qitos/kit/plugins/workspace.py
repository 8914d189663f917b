"""Registers the toolsets that work on a folder of files."""

from qitos.plugins.hookspecs import Register, hookimpl


@hookimpl
def qitos_register_toolsets(register: Register) -> None:
    register("math", "qitos.kit.tool.math:MathToolSet", "Adds and multiplies.")
