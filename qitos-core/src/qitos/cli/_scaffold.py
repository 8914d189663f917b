"""``qitos plugins new``: a copy of the plugin template under another name."""

from __future__ import annotations

import importlib.util
import keyword
import re
import shutil
import sys
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from qitos.core.errors import ConfigError
from qitos.plugins import KINDS, catalog
from qitos.plugins._first_party import FIRST_PARTY
from qitos.plugins._hookspecs import hook_name
from qitos.plugins._registry import normalize_name

_TEMPLATE = "plugins-template"
_DISTRIBUTION, _PACKAGE = "my-plugin", "my_plugin"  # the template's own names
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")
_MAX_NAME_LENGTH = 64


def make_plugin(name: str, kinds: Sequence[str] = ()) -> Path:
    """Make the folder ``name``, with the example of each of ``kinds``, or with all of them."""
    distribution, package = _names(name)
    template = _find_template()
    unwanted = _unwanted_kinds(kinds)
    left_out = {file for kind in unwanted for file in (f"{kind}.py", f"test_{kind}.py")}
    names = {_DISTRIBUTION: distribution, _PACKAGE: package}

    def renamed(text: str) -> str:
        return re.sub("|".join(names), lambda found: names[found[0]], text)

    files = {
        renamed(path.relative_to(template).as_posix()): renamed(
            _without(unwanted, path.read_text("utf-8"))
        )
        for path in _source_files(template)
        if path.name not in left_out
    }
    _write(Path(name), files)
    return Path(name)


def _names(name: str) -> tuple[str, str]:
    """The distribution's name, and its package's."""
    if len(name) > _MAX_NAME_LENGTH or not _NAME.fullmatch(name):
        raise ConfigError(
            f'"{name[:100]}" cannot name a plugin. Start with a letter, and use up to '
            f"{_MAX_NAME_LENGTH} letters, digits and single hyphens, as in acme-tools."
        )
    distribution = normalize_name(name)
    package = distribution.replace("-", "_")
    if owner := _owner_of(distribution, package):
        raise ConfigError(f'The name "{name}" is taken by {owner}. Choose another.')
    return distribution, package


def _owner_of(distribution: str, package: str) -> str | None:
    if distribution in ("qitos", "qitos-workspace", *FIRST_PARTY):
        return "QitOS"
    if keyword.iskeyword(package) or package in sys.stdlib_module_names:
        return "Python"
    if package in ("conftest", "test", "tests"):
        return "the plugin's own tests"
    found = importlib.util.find_spec(package)
    is_plugin = any(normalize_name(c.distribution) == distribution for c in catalog())
    return "an installed module" if found and found.origin and not is_plugin else None


def _find_template() -> Path:
    """A wheel has it beside this file. An editable install has it at the top of the clone."""
    here = Path(__file__).resolve()
    for folder in (here.parent, *here.parents[4:5]):
        if (folder / _TEMPLATE).is_dir():
            return folder / _TEMPLATE
    raise ConfigError("This install of qitos-core has no plugin template. Install it again.")


def _unwanted_kinds(kinds: Sequence[str]) -> list[str]:
    wanted = [catalog()[kind].kind for kind in kinds] or KINDS
    return [kind for kind in KINDS if kind not in wanted]


def _source_files(template: Path) -> Iterator[Path]:
    """What the template's sdist would hold, so that nothing left by trying it out is copied."""
    project = tomllib.loads((template / "pyproject.toml").read_text("utf-8"))
    for entry in project["tool"]["hatch"]["build"]["targets"]["sdist"]["include"]:
        top = template / entry.lstrip("/")
        paths = top.rglob("*") if top.is_dir() else [top]
        yield from (path for path in paths if path.is_file() and "__pycache__" not in path.parts)


def _without(kinds: Sequence[str], text: str) -> str:
    """``text`` less each kind's hook, its table row, and the lines that end in ``# kind``."""
    for kind in kinds:
        hook = rf"\n\n@hookimpl\ndef {hook_name(kind)}\(.*\n(?:    .*\n)+"
        text = re.sub(rf"{hook}|^\| {kind} \|.*\n|^.*  # {kind}\n", "", text, flags=re.MULTILINE)
    return text


def _write(folder: Path, files: dict[str, str]) -> None:
    try:
        folder.mkdir()
        try:
            for path, text in files.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text, "utf-8")
        except BaseException:
            shutil.rmtree(folder)
            raise
    except FileExistsError:
        raise ConfigError(f'"{folder}" already exists. Choose another name, or move it.') from None
    except OSError as error:
        raise ConfigError(f'Cannot make "{folder}": {error.strerror}.') from error
