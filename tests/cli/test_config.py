import json
import os
from pathlib import Path

import jsonschema
import pytest
import yaml

import qitos
from qitos import ConfigError
from qitos.config import Config, load_config, read_document
from qitos.config._schema import config_schema
from qitos.config._variables import read_dotenv
from support.agents import manifest_of
from support.cli import scripted, write_config

MODEL = scripted("Action: add(a=1, b=2)", "Final Answer: 3")
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


@pytest.fixture(autouse=True)
def _own_environment():
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "agent:\n  system_prompt: |\n    é\n    b\nmax_steps: 3\n"),
        ("a.toml", 'max_steps = 3\n[agent]\nsystem_prompt = """\né\nb\n"""\n'),
        ("a.JSON", '{"max_steps": 3,\n"agent": {"system_prompt": "é\\nb\\n"}}'),
    ],
)
def test_a_file_from_windows_reads_as_a_clean_one(name, text, encoding):
    Path(name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load_config(name).data == {"max_steps": 3, "agent": {"system_prompt": "é\nb\n"}}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_dotenv_as_people_write_it(encoding):
    text = "export A=1\r\n\r\n# note\r\nB = \"two words\" # why\r\nC='${A}'\r\nD=${A}/v1\r\n"
    Path(".env").write_bytes(text.encode(encoding))
    assert read_dotenv(Path(".env")) == {"A": "1", "B": "two words", "C": "${A}", "D": "1/v1"}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("A=1\n\nA=2", ":3: A appears twice"),
        ('A="open', ":1: expected"),
        ("A", ":1: expected"),
        ("A=${NOPE}", "NOPE"),
    ],
)
def test_a_bad_dotenv(text, problem):
    Path(".env").write_text(text)
    with pytest.raises(ConfigError, match=problem):
        load_config(None)


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 150))


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("a.yaml", "model: a\nenv: b\nmodel: c", 'a.yaml:3: the key "model" appears twice'),
        ("a.yaml", "a: {<<: {x: 1}, y: 1, y: 2}", '"y" appears twice'),
        ("a.json", '{"a": {"b": 1, "b": 2}}', '"b" appears twice'),
        ("a.toml", "a = 1\na = 2", 'a.toml:2: the key "a" appears twice'),
        ("a.yaml", "#" * 1_000_001, "over 1 MB"),
        ("a.yaml", LAUGHS, "aliases expanded"),
        ("a.yaml", CHAIN, "100 levels"),
        ("a.yaml", "a: &a [*a]", "alias"),
        ("a.yaml", "[" * 400_000, "100 levels"),
        ("a.json", "[" * 400_000, "100 levels"),
        ("a.json", "[" * 101 + "]" * 101, "100 levels"),
        ("a.toml", "a = " + "[" * 400_000, "100 levels"),
        ("a.toml", "a." * 400_000 + "a = 1", "100 levels"),
        ("a.yaml", "a: !!python/object/apply:os.getcwd []", "a.yaml:1"),
        ("a.yaml", "agent:\n\tuse: react", "a.yaml:2: .*not tabs"),
        ("a.toml", "a =\u00a01", "no-break space"),
        ("a.json", "```json\n{}\n```", "Markdown fence"),
        ("a.json", '{"a": 1,\n}', "no comma"),
        ("a.yaml", "trailing comma: 1\ntrailing comma: 2", 'a.yaml:2: .*"trailing comma"'),
        ("a.yaml", "model: {base_url: ${URL}}", "in quotes"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused(name, text, problem):
    Path(name).write_text(text)
    with pytest.raises(ConfigError, match=problem):
        read_document(name)


def test_merges_and_dates():
    Path("a.yaml").write_text("a: &a {x: 1, v: 2024-10-21}\nb: &b {<<: *a, x: 2}\nc: {<<: *b}")
    assert read_document("a.yaml")["c"] == {"x": 2, "v": "2024-10-21"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"critcs": []}, 'no key named "critcs". Did you mean "critics"?'),
        (
            {"critics": ["self-reflect"]},
            'critics[0]: no critic named "self-reflect". Did you mean "self-reflection"?',
        ),
        (
            {"toolsets": ["math", "codng"]},
            'toolsets[1]: no toolset named "codng". Did you mean "coding"?',
        ),
        ({"toolsets": ["editor", "coding"]}, 'toolsets[1]: Two tools are named "view"'),
        (
            {"toolsets": [{"use": "web", "timout": 1}]},
            'unknown option "timout" (did you mean "timeout"?)',
        ),
        ({"toolsets": [{"use": "web", "timeout": "soon"}]}, "timeout: Input should be"),
        (
            {"agent": {"sytem_prompt": "x"}},
            'agent: unknown option "sytem_prompt". Did you mean "system_prompt"?',
        ),
        ({"agent": {"examples": [{"question": 1}]}}, "examples[0] must be"),
        ({"agent": "nowhere:Agent"}, "agent: "),
        ({"history": {"max_tokens": 1}}, "history: say which history"),
        ({"history_policy": {"max_mesages": 1}}, "max_messages"),
        ({"env": 5}, "env: expected the name"),
        ({"family": "qwn"}, 'Did you mean "qwen"?'),
        ({"max_steps": "many"}, "max_steps: Input should be"),
        ({"max_steps": 0}, "max_steps must be a positive"),
        ({"max_steps": True}, "max_steps: "),
        ({"max_cost": 1}, "max_cost: the model has no prices"),
        ({"permissions": {"deny": "add"}}, "permissions: "),
        ({"permissions": {"allow": 3}}, "permissions: "),
        ({"toolsets": ["shell"], "permissions": {"deny": ["run_comand"]}}, 'mean "run_command"'),
        ({"token_counter": "zzz"}, "token_counter: "),
        ({"model": {"use": "openai", "api_key": "${NOPE}"}}, "model.api_key: ${NOPE} is not set"),
        ({"model": None}, "OPENAI_BASE_URL"),
        ({"workspace": "nowhere"}, "workspace: "),
    ],
)
def test_a_mistake_names_the_file_and_the_key(keys, message):
    with pytest.raises(ConfigError) as caught:
        load_config(write_config(**{"model": MODEL, **keys})).check()
    assert str(caught.value).startswith("agent.json: ") and message in str(caught.value)


def test_variables_are_filled_in_and_recorded_unexpanded():
    Path(".env").write_text("STEPS=2\nWHO=Ada")
    prompt = "${WHO} ${UNSET:-x} $${WHO}"
    config = load_config(
        write_config(model=MODEL, agent={"system_prompt": prompt}, max_steps="${STEPS}")
    )
    assert config.build_agent().system_prompt == "Ada x ${WHO}"
    manifest = manifest_of(config.run("x").run_dir)
    assert (manifest["config"]["max_steps"], manifest["budget"]["max_steps"]) == ("${STEPS}", 2)
    assert manifest["components"]["agent"][0]["name"] == "react"


def test_overrides():
    path = write_config(critics=["judge"], env="host")
    changes = [
        "critics.0.n=2",
        "critics[1]=x",
        "env.a=[1, b]",
        "agent.system_prompt=Be: terse",
        "model.name=007",
    ]
    assert load_config(path, changes).data == {
        "critics": [{"use": "judge", "n": 2}, "x"],
        "env": {"use": "host", "a": [1, "b"]},
        "agent": {"system_prompt": "Be: terse"},
        "model": {"name": "007"},
    }
    for bad in ("critics.5=x", "nokey=1", "noequals"):
        with pytest.raises(ConfigError):
            load_config(path, [bad])


def test_a_family_chooses_the_protocol_of_any_model_and_reruns():
    result = Config({"model": scripted('{"final_answer": "hi"}'), "family": "qwen"}).run("x")
    assert result.final_result == "hi"
    assert qitos.rerun(result.run_dir).matched
    assert not qitos.rerun(result.run_dir, overrides={"family": "minimax"}).matched


def test_the_schema_accepts_good_configs_and_refuses_misspellings():
    validator = jsonschema.Draft202012Validator(json.loads(json.dumps(config_schema())))
    starter = yaml.safe_load((Path(qitos.__file__).parent / "cli/starter.yaml").read_text())
    assert validator.is_valid(starter)
    assert validator.is_valid(
        {"toolsets": ["coding", {"use": "web", "timeout": "${T}"}], "agent": "my:Agent"}
    )
    for bad in ({"toolsets": ["codng"]}, {"toolsets": [{"use": "web", "timout": 1}]}, {"steps": 1}):
        assert not validator.is_valid(bad)
