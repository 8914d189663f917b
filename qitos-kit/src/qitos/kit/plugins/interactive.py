"""Registers the terminal and computer-use components by name."""

from qitos.sdk import Register, hookimpl


@hookimpl
def qitos_register_toolsets(register: Register) -> None:
    register("terminal", "qitos.kit.tool.terminal:terminal_tools", "Types into a live terminal.")
    register(
        "computer-use",
        "qitos.kit.tool.computer_use:computer_use_tools",
        "Mouse and keyboard on a desktop.",
    )


@hookimpl
def qitos_register_agents(register: Register) -> None:
    register("terminus", "qitos.kit.terminus:TerminusAgent", "Works in a terminal by keystrokes.")
