"""``qitos plugins new`` from this editable install. tests/install covers wheels and pip."""

import runpy
import tomllib
from pathlib import Path

import pytest
import yaml

from qitos import ConfigError
from qitos.cli._scaffold import make_plugin
from qitos.plugins._hookspecs import KINDS, PLUGIN_API, hook_name
from support.agents import files_of
from support.cli import qitos

NOT_IN_THE_CONFIG = {
    "model",
    "family",
    "embedder",
    "agent",
    "benchmark",
    "scorer",
    "executor",
    "command",
}


def registered(folder):
    """``{kind: (name, target)}`` of a generated plugin."""
    (path,) = Path(folder).glob("src/*/plugin.py")
    module, found = runpy.run_path(str(path)), {}
    assert module["QITOS_PLUGIN_API"] == PLUGIN_API
    for kind in KINDS:
        if hook := module.get(hook_name(kind)):
            hook(lambda name, target, summary, kind=kind: found.update({kind: (name, target)}))
    return found


def test_two_plugins_share_no_name_and_keep_none_of_the_templates():
    assert qitos("plugins", "new", "Acme_Tools").returncode == 0
    first, second = registered("Acme_Tools"), registered(make_plugin("my-plugin-two"))
    assert list(first) == list(second) == list(KINDS)
    assert first["parser"] == ("acme-tools-shell-block", "acme_tools.parser:ShellBlockParser")
    assert second["toolset"] == ("my-plugin-two-csv", "my_plugin_two.toolset:CsvTools")
    assert all(name.startswith("acme-tools-") for name, _ in first.values())
    everything = str(files_of("Acme_Tools"))
    assert not any(text in everything for text in ("my-plugin", "my_plugin", ".pyc"))


def test_it_asks_the_registry_for_no_qitos_name():
    project = tomllib.loads((make_plugin("acme") / "pyproject.toml").read_text())["project"]
    assert project["entry-points"] == {"qitos": {"acme": "acme.plugin"}}
    wanted = [*project["dependencies"], *project["optional-dependencies"]["test"]]
    assert wanted == ["pytest>=9"]


@pytest.mark.parametrize("kinds", [*([kind] for kind in KINDS), ["history", "parser"]])
def test_only_the_chosen_kinds_are_kept(kinds):
    folder = make_plugin("acme", [kind.upper().replace("_", "-") for kind in kinds])
    names = registered(folder)
    assert set(names) == set(kinds)
    assert {p.stem for p in folder.glob("src/acme/*.py")} == {"__init__", "plugin", *kinds}
    assert {p.stem[5:] for p in folder.glob("tests/test_*.py")} == {"plugin", *kinds}
    assert (folder / "README.md").read_text().count("| `acme-") == len(kinds)
    config = yaml.safe_load((folder / "agent.yaml").read_text())
    assert str(config).count("acme-") == len(set(kinds) - NOT_IN_THE_CONFIG)


@pytest.mark.parametrize(
    ("name", "kinds", "message"),
    [
        *((name, [], "cannot name") for name in ("", "../up", "a/b", "a b", "1st", "a-", "é")),
        *((name, [], "cannot name") for name in ("a.b", "a\n", "a" * 65, 'a"')),
        *((name, [], "taken by QitOS") for name in ("qitos", "QitOS_Kit")),
        *((name, [], "taken by Python") for name in ("class", "json")),
        ("tests", [], "taken by"),
        ("yaml", [], "taken by an installed module"),
        ("acme", ["critics"], 'Did you mean "critic"'),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_made(name, kinds, message):
    with pytest.raises(ConfigError, match=message):
        make_plugin(name, kinds)
    assert list(Path().iterdir()) == []


def test_an_existing_folder_is_left_alone():
    Path("acme").mkdir()
    Path("acme/README.md").write_text("mine")
    done = qitos("plugins", "new", "acme")
    assert done.returncode == 2 and '"acme" already exists' in done.stderr
    assert files_of("acme") == {"README.md": b"mine"}
