"""What an arm builds. A config's text names the user's code, and does not change with it."""

from __future__ import annotations

import ast
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from qitos.sdk import CONFIG_KEYS, Config, ConfigError, catalog, dumps, find_component, to_data

_TARGET = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")


def describe_build(config: Config, agent: Any) -> dict[str, str]:
    """A digest of each part, by a name for people. Comments and layout count for nothing."""
    texts = {
        f"the agent's {name}": value
        for name, value in vars(agent).items()
        if isinstance(value, str) and re.search("prompt|instruction|template", name)
    }
    texts["the agent's examples"] = dumps(to_data(agent.examples))
    texts["the tools"] = dumps(
        to_data([(s.name, s.description, s.parameters) for s in agent.tool_registry.specs])
    )
    with config.at("agent"):
        for module in _named_modules(config):
            texts |= _sources(module)
        texts |= dict(_registered_sources(config))
    return {
        name: hashlib.sha256(ascii(text).encode()).hexdigest()[:16] for name, text in texts.items()
    }


def _named_modules(config: Config) -> Iterator[Any]:
    for text in _targets({key: config.value(key) for key in config.data}):
        if _is_loaded(module := text.partition(":")[0]):
            with suppress(ConfigError):  # it only looks like one, as a model's tag may
                find_component("agent", text).load()
                yield sys.modules[module]


def modules_named_in(specs: Any) -> set[str]:
    return {text.partition(":")[0] for text in _targets(specs)}


def _targets(value: Any, is_toolset: bool = False) -> Iterator[str]:
    """Each ``module:attr``, and ``module:`` for a toolset that is a whole module."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _targets(item, key == "toolsets" or (is_toolset and key == "use"))
    elif isinstance(value, list):
        for item in value:
            yield from _targets(item, is_toolset)
    elif isinstance(value, str) and _TARGET.fullmatch(value):
        yield value
    elif is_toolset and isinstance(value, str) and _is_module_of_tools(value):
        yield f"{value}:"


def _is_module_of_tools(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_][\w.]*", name)) and name not in catalog()["toolset"]


def source_files(module: str, root: Path) -> set[Path]:
    """The files of a module that lies in ``root``, and of all that it imports from there."""
    found: set[Path] = set()
    waiting = [*_files_of(module, root)]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            above = path.relative_to(root).parents[:-1]
            packages = (root / folder / "__init__.py" for folder in above)
            waiting += [*_imported(_parse(path), path, root), *filter(Path.is_file, packages)]
    return found


def _is_loaded(module: str) -> bool:
    return module in sys.modules and module.partition(".")[0] != "qitos"


def _sources(module: Any) -> dict[str, str]:
    """Its code and, unless it is an installed library's, that of all it imports from beside it."""
    path = Path(getattr(module, "__file__", None) or "")
    if path.suffix != ".py" or not path.is_file():
        return {}
    root = path.parents[module.__name__.count(".") + (path.name == "__init__.py")]
    is_library = root.name in ("site-packages", "dist-packages")
    sources: dict[str, str] = {}
    waiting = [path]
    while waiting:
        if (name := (path := waiting.pop()).relative_to(root).as_posix()) not in sources:
            tree = _parse(path)
            sources[name] = ast.unparse(tree)
            waiting += () if is_library else _imported(tree, path, root)
    return sources


def _parse(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes(), str(path))
    except (OSError, SyntaxError) as error:
        raise ConfigError(
            f"{path}, which the agent's code imports, is unreadable: {error}"
        ) from error


def _imported(tree: ast.Module, path: Path, root: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        base, names = root, []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = path.parents[: node.level][-1] if node.level else root
            names = [f"{node.module or ''}.{name}" for name in ("", *(a.name for a in node.names))]
        for name in names:
            yield from (file for file in _files_of(name, base) if file.is_relative_to(root))


def _files_of(module: str, folder: Path) -> Iterator[Path]:
    stem = folder.joinpath(*module.split("."))
    return filter(Path.is_file, (Path(f"{stem}.py"), stem / "__init__.py"))


def _registered_sources(config: Config) -> Iterator[tuple[str, str]]:
    """A plugin's own class or function. Its module may be the script that runs the experiment."""
    for key in config.data:
        for _, spec in config.specs(key) if (kind := CONFIG_KEYS[key].kind) else ():
            name = spec if isinstance(spec, str) else spec.get("use")
            is_module = kind == "toolset" and _is_module_of_tools(name or "")
            if name and ":" not in name and kind != "model" and not is_module:
                target = find_component(str(kind), name).load()
                if _is_loaded(getattr(target, "__module__", "qitos")):
                    with suppress(OSError, TypeError):  # typed into a prompt, or no function
                        yield f'the {kind} "{name}"', inspect.getsource(target)
