import json
from pathlib import Path

import pytest

from qitos import ConfigError
from qitos.plugins import catalog, create
from qitos.plugins._first_party import NAMES
from qitos.plugins._registry import normalize_name
from support.cli import qitos, scripted, write_config

SITE = {"PYTHONPATH": "site"}


def install(name, *hooks, top=""):
    """A distribution as pip would lay it out. Each hook is ``(plural, body)``."""
    info = Path("site", f"{name}-1.2.dist-info")
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
    (info / "entry_points.txt").write_text(f"[qitos]\n{name} = {name}\n")
    code = "".join(
        f"@hookimpl\ndef qitos_register_{kind}(register):\n    {body}\n" for kind, body in hooks
    )
    Path("site", f"{name}.py").write_text(f"from qitos.plugins import hookimpl\n{top}\n{code}")
    return info


def listed(*arguments, **env):
    rows = json.loads(qitos("plugins", "list", "--json", *arguments, env=SITE | env).stdout)
    return {(row["distribution"], row["name"]): row for row in rows}


def test_a_broken_plugin_costs_only_its_own_components():
    install("crashes", top="import nowhere")
    install("exits", top="raise SystemExit(1)")
    install("future", ("critics", "register('new', 'x:y')"), top="QITOS_PLUGIN_API = 99")
    install(
        "partly",
        ("critics", "1 / 0"),
        ("critcs", "pass"),
        ("parsers", "register('fine', 'partly:P', 'Fine.')"),
    )
    install("extra", ("critics", "register('big', 'extra:B', requires=['nowhere'], extra='big')"))
    (install("damaged") / "METADATA").unlink()
    rows = listed()
    assert rows["partly", "fine"] == {
        "kind": "parser",
        "name": "fine",
        "distribution": "partly",
        "version": "1.2",
        "summary": "Fine.",
        "status": "ok",
        "error": None,
    }
    broken = {key: row["error"] for key, row in rows.items() if row["status"] == "broken"}
    assert {name for name, _ in broken} == {"crashes", "exits", "future", "partly", "damaged"}
    assert (
        "nowhere" in broken["crashes", "crashes"] and "Upgrade QitOS" in broken["future", "future"]
    )
    assert 'Did you mean "qitos_register_critics"' in broken["partly", "qitos_register_critcs"]
    assert (
        rows["extra", "big"]["status"] == "needs-extra"
        and "extra[big]" in rows["extra", "big"]["error"]
    )
    assert (
        qitos("run", write_config(model=scripted("Final Answer: ok")), "x", env=SITE).stdout
        == "ok\n"
    )
    remaining = listed(
        "--kind", "parser", QITOS_DISABLE_PLUGINS="Partly, qitos_kit,crashes,exits,future,damaged"
    )
    assert remaining == {}


def test_no_name_is_shadowed_silently():
    for name in ("one", "two"):
        body = "register('react', object); register('shout', 'qitos.kit.parser:JsonDecisionParser')"
        install(name, ("parsers", body))

    def check(parser):
        return qitos("check", write_config(model=scripted(), parser=parser), env=SITE)

    assert "react_text_v1" in check("REACT").stdout
    assert '"one/shout" or "two/shout"' in check("shout").stderr.replace(
        '"two/shout" or "one/shout"', '"one/shout" or "two/shout"'
    )
    assert "json_decision_v1" in check("two/shout").stdout


def test_a_plugin_adds_a_command():
    top = "import click\n@click.command()\ndef hello():\n    click.echo('hi')"
    install("greeter", ("commands", "register('hello', hello, 'Greets.')"), top=top)
    assert qitos("hello", env=SITE).stdout == "hi\n"
    assert "Greets." in qitos("--help", env=SITE).stdout


def test_show_lists_options_types_and_defaults():
    lines = qitos("plugins", "show", "memory", "window").stdout.splitlines()
    assert ["window_size", "integer", "20"] in [line.split()[:3] for line in lines]


def test_options_are_converted_and_the_runs_values_are_offered():
    class Component:
        def __init__(self, size: int = 1, llm=None):
            self.size, self.llm = size, llm

    assert create("memory", {"use": "Window", "window_size": "7"}).window_size == 7
    assert create("critic", Component, llm="the run's", workspace_root="x").llm == "the run's"
    with pytest.raises(ConfigError, match="no kind of component"):
        create("critics", "judge")


def test_the_table_of_first_party_names_is_complete():
    """It lets an error name the distribution to install. Add new components to it."""
    registered = {
        (c.distribution, c.kind, normalize_name(c.name))
        for c in catalog()
        if c.distribution in NAMES
    }
    assert registered == {
        (d, kind, n) for d, kinds in NAMES.items() for kind in kinds for n in kinds[kind].split()
    }


def test_every_first_party_component_loads():
    ours = [component for component in catalog() if component.distribution.startswith("qitos-")]
    assert len(ours) > 80 and all(component.load() and component.summary for component in ours)
