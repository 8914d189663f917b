"""What core itself registers, through the same hooks as any plugin."""

from qitos.plugins._hookspecs import Register, hookimpl


@hookimpl
def qitos_register_models(register: Register) -> None:
    register("scripted", "qitos.testing._scripted:ScriptedModel", "Plays back given replies.")


@hookimpl
def qitos_register_envs(register: Register) -> None:
    register("host", "qitos.core.host:HostEnv", "Files and commands on this machine. No sandbox.")


@hookimpl
def qitos_register_histories(register: Register) -> None:
    register("full", "qitos.core.history:History", "Keeps every message.")


@hookimpl
def qitos_register_branch_selectors(register: Register) -> None:
    register("first", "qitos.engine.search:FirstCandidateSelector", "Takes the first candidate.")


@hookimpl
def qitos_register_stop_criteria(register: Register) -> None:
    for name, target, summary in (
        ("final-result", "FinalResultCriteria", "Stops once the state has a final result."),
        ("max-steps", "MaxStepsCriteria", "Stops after a number of steps."),
        ("max-runtime", "MaxRuntimeCriteria", "Stops after a number of seconds."),
        ("max-tokens", "MaxTokensCriteria", "Stops after a number of tokens."),
        ("stagnation", "StagnationCriteria", "Stops when the state no longer changes."),
    ):
        register(name, f"qitos.engine.stop_criteria:{target}", summary)


@hookimpl
def qitos_register_checkpoint_stores(register: Register) -> None:
    register("memory", "qitos.checkpoint._memory:InMemoryCheckpointStore", "In this process.")
    register("sqlite", "qitos.checkpoint._sqlite:SqliteCheckpointStore", "In one SQLite file.")


@hookimpl
def qitos_register_commands(register: Register) -> None:
    for name, target, summary in (
        ("run", "run:run", "Run a configured agent on a task."),
        ("chat", "chat:chat", "Talk with a configured agent."),
        ("check", "config:check", "Check a config without calling a model."),
        ("init", "config:init", "Write a commented starter config."),
        ("config", "config:config", "Print the JSON Schema of config files."),
        ("rerun", "journal:rerun", "Check today's code against recorded runs, offline."),
        ("resume", "journal:resume", "Go on with a stopped run."),
        ("fork", "journal:fork", "Branch a run at a step, under new settings."),
        ("plugins", "plugins:plugins", "List, inspect, create and check plugins."),
        ("completion", "completion:completion", "Print a shell's completion script."),
    ):
        register(name, f"qitos.cli._{target}", summary)
