"""What core itself registers, through the same hooks as any plugin."""

from qitos.plugins.hookspecs import Register, hookimpl


@hookimpl
def qitos_register_models(register: Register) -> None:
    register("scripted", "qitos.core.scripted:ScriptedModel", "Plays back given replies.")


@hookimpl
def qitos_register_envs(register: Register) -> None:
    register("host", "qitos.core.host:HostEnv", "Files and commands on this machine. No sandbox.")


@hookimpl
def qitos_register_histories(register: Register) -> None:
    register("full", "qitos.core.history:History", "Keeps every message.")


@hookimpl
def qitos_register_checkpoint_stores(register: Register) -> None:
    register("memory", "qitos.checkpoint.memory:InMemoryCheckpointStore", "In this process.")
    register("sqlite", "qitos.checkpoint.sqlite:SqliteCheckpointStore", "In one SQLite file.")
