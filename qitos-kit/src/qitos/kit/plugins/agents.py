"""The general agent, the terminal view and the demo."""

from qitos.sdk import Register, hookimpl


@hookimpl
def qitos_register_agents(register: Register) -> None:
    register(
        "react", "qitos.kit.react:ReActAgent", "Asks the model at every step until it answers."
    )


@hookimpl
def qitos_register_hooks(register: Register) -> None:
    register("claude-style", "qitos.render:ClaudeStyleHook", "Shows a run in the terminal.")


@hookimpl
def qitos_register_commands(register: Register) -> None:
    register("demo", "qitos.kit.demo:demo", "Watch an agent fix a bug in a small temporary repo.")
