"""A program written against the release still imports, calls and runs what it did.

The surface may grow, and a keyword that passed through ``**kwargs`` may get a name.
"""

import json
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from release import surface

from qitos import plugins
from qitos.config import Config

RELEASED = json.loads(Path(surface.__file__).with_suffix(".json").read_text())
BY_PLACE, BY_NAME = ("positional", "either"), ("either", "keyword")


def broken_calls(old, new):
    """Why some call that fitted the parameters ``old`` would not mean the same with ``new``."""
    placed = [p for p in new if p[1] in BY_PLACE]
    named = {p[0]: p for p in new if p[1] in BY_NAME}
    kept = []
    for place, (name, kind, *default) in enumerate(old):
        if kind in ("*", "**"):
            if kind not in (p[1] for p in new):
                yield f"{kind}{name} is gone"
            continue
        now = named.get(name) if kind in BY_NAME else next(iter(placed[place:]), None)
        kept.append(now)
        if now is None:
            yield f"{name} is gone"
        elif kind in BY_PLACE and placed[place : place + 1] != [now]:
            yield f"{name} has moved"
        elif default and now[2:] != default:
            yield f"{name} has lost its default {default[0]}"
    for parameter in new:
        if parameter not in kept and parameter[1] not in ("*", "**") and not parameter[2:]:
            yield f"{parameter[0]} is new and required"


def breaks(old, new):
    if "parameters" in old:
        yield from broken_calls(old["parameters"], new.get("parameters", []))
    if old.get("value") != new.get("value"):
        yield f"the value was {old.get('value')}"
    yield from (
        f"it is no {base} any more" for base in {*old.get("bases", ())} - {*new.get("bases", ())}
    )
    yield from (
        f"{name} is now abstract"
        for name in {*new.get("abstract", ())} - {*old.get("abstract", ())}
    )
    for name, member in old.get("members", {}).items():
        if name in new.get("members", {}):
            yield from (f"{name}: {why}" for why in breaks(member, new["members"][name]))
        else:
            yield f"{name} is gone"


@pytest.mark.parametrize("module", sorted({name.rpartition(".")[0] for name in RELEASED["names"]}))
def test_names_and_signatures(module):
    found = []
    for path, old in RELEASED["names"].items():
        if path.rpartition(".")[0] == module:
            value = surface.find(path)
            if "same_as" in old:
                assert value is surface.find(old["same_as"]), path
            else:
                found += (f"{path}: {why}" for why in breaks(old, surface.describe(value)))
    assert not found


@pytest.mark.parametrize(
    ("now", "problem"),
    [
        (lambda a, b=1, d=None, *, c=2, named=None, **rest: 0, None),
        (lambda b, a=1, *, c=2, **rest: 0, "a has moved"),
        (lambda a, *, b=1, c=2, **rest: 0, "b has moved"),
        (lambda a, b=2, *, c=2, **rest: 0, "b has lost its default 1"),
        (lambda a, b=1, **rest: 0, "c is gone"),
        (lambda a, b=1, *, c=2: 0, "**rest is gone"),
        (lambda a, b=1, *, c=2, d, **rest: 0, "d is new and required"),
    ],
)
def test_growth_is_told_from_a_break(now, problem):
    old = surface.parameters(lambda a, b=1, *, c=2, **rest: 0)
    assert next(broken_calls(old, surface.parameters(now)), None) == problem


def test_commands_and_flags():
    commands = surface.commands()
    for command, old in RELEASED["commands"].items():
        new = commands[command]
        for flag, was in old.items():
            now = new[flag]
            assert now["required"] <= was["required"], (command, flag)
            assert now.get("is_flag") == was.get("is_flag"), (command, flag)
            assert now.get("multiple", 0) >= was.get("multiple", 0), (command, flag)
            assert now.get("count") in (was.get("count"), -1), (command, flag)
            assert not now.get("choices") or {*was["choices"]} <= {*now["choices"]}, (command, flag)
        assert not any(new[flag]["required"] for flag in new.keys() - old.keys()), command


def test_components_and_their_options():
    now = surface.components()
    assert not [name for name, options in RELEASED["components"].items() if name not in now]
    assert not {
        name: lost
        for name, options in RELEASED["components"].items()
        if (lost := {*options} - {*now[name]})
    }


def test_config_keys():
    assert Config(dict.fromkeys(RELEASED["config_keys"])).data == {}


PLUGIN = """
from qitos.plugins import hookimpl

QITOS_PLUGIN_API = 1
"""
HOOK = """
@hookimpl
def {}(register):
    register("pinned", "builtins:dict", "A summary.", requires=("json",), extra="more")
"""


def test_plugin_hooks():
    Path("pinned.py").write_text(PLUGIN + "".join(map(HOOK.format, RELEASED["hooks"])))
    (info := Path("pinned-1.dist-info")).mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: pinned\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[qitos]\npinned = pinned\n")
    listing = subprocess.check_output([sys.executable, "-m", "qitos", "plugins", "list", "--json"])
    offered = {(c["kind"], c["status"]) for c in json.loads(listing) if c["name"] == "pinned"}
    assert offered == {(kind, "ok") for kind in RELEASED["hooks"].values()}
    assert {*RELEASED["hooks"].values()} <= {*plugins.KINDS}


def test_qita_routes(recorded):
    recorded("stores")
    recorded("untouched/computer-use/whole")
    [image] = Path("runs/run/assets").glob("*.png")
    pages = [
        *("", "run?id=runs/run", "replay?id=runs/run", "diff?a=runs/run&b=runs/run"),
        *("experiment?id=results", "static/main.js", f"image?id=runs/run&name={image.name}"),
    ]
    command = [sys.executable, "-m", "qitos.qita", "board", "--logdir", ".", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as qita:
        try:
            home = re.search(r"http://127\.0\.0\.1:\d+/", qita.stdout.readline())[0]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def get(path):
                with opener.open(home + path) as response:
                    return response.read()

            assert all(map(get, pages))
            assert len(json.loads(get("api/steps?id=runs/run&first=1&end=3"))) == 2
            for api in ("runs?page=1", "run?id=runs/run", "inspection?id=runs/run&step=1"):
                assert json.loads(get(f"api/{api}"))
            assert len(json.loads(get("api/chart?id=runs/run"))) == 3
        finally:
            qita.terminate()
