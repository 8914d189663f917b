"""What counts as a secret, and the ways in which part of one could get past redaction."""

import base64
import dataclasses
import functools
import json
import os
import random
import re
import string
import textwrap
from pathlib import Path
from urllib.parse import quote

import pytest
from pydantic import SecretStr

import qitos
from qitos import plugins
from qitos.core._secret_shapes import is_secret
from qitos.core.data import shorten
from qitos.core.host._output import OutputBuffer
from qitos.core.secrets import (
    child_environment,
    redact,
    redact_stream,
    register_environment_secrets,
    register_secret,
)
from qitos.envs.container import ContainerEnv
from qitos.kit.tool.background import BackgroundToolSet
from qitos.mcp import MCPServerStdio, MCPServerStreamableHttp
from support.agents import react, run, run_tools
from support.secrets import own_secrets

__all__ = ["own_secrets"]
pytestmark = pytest.mark.usefixtures("own_secrets")


@pytest.fixture
def key(request):
    """A key that no other test has registered."""
    draw = random.Random(request.node.name)
    return "".join(draw.choices(string.ascii_letters + string.digits, k=40))


def shows_part(secret, text, length=5):
    return any(secret[i : i + length] in text for i in range(len(secret) - length + 1))


@pytest.mark.parametrize(
    "setting",
    [
        "SECRETS_PROVIDER=kubernetes",
        "SECRET_NAME=prod/billing/stripe",
        "PARTITION_KEY=customerAccountId",
        "CACHE_KEY=user:profile:v2",
        "DEDUPE_KEY=orderNumber",
        "SSH_KEY=~/.ssh/id_ed25519",
        "GOOGLE_APPLICATION_CREDENTIALS=service-account.json",
        "JWT_PRIVATE_KEY=keys/signing.pem",
        "EOS_TOKEN=<|endoftext|>",
        "THINK_TOKEN=<|im_start|>",
        "STOP_TOKEN=Observation:",
        "SESSION_COOKIE=sessionid",
        "JWT_SECRET=development",
        "MYSQL_PASSWORD=wordpress",
    ],
)
def test_an_ordinary_value_is_left_alone(setting, monkeypatch):
    name, value = setting.split("=")
    monkeypatch.setenv(name, value)
    register_environment_secrets()
    assert redact(value) == value


@pytest.mark.parametrize(
    "setting",
    [
        "DB_PASSWORD=plum-ladder-orbit-seven",
        "DB_PASSWORD=WinterGarden",
        "DB_PASSWORD=xkqjzvbnwp",
        "DB_PASSWORD=supersecret",
        "DB_PASS=Autumn2031!",
        "SHOP_API_KEY=marmaladekey",
        "APP_KEY=Tangerine2031",
        "MAPS_KEY=QzXvBnMkLpWr",
        "CACHE_KEY=9f8a7c6e5d4b3a21",
        "SECRET_KEY_BASE=c0ffee15a9b8d7e6",
        "AWS_SECRET_ACCESS_KEY=/Jq7rXUt9FE2I/K7MD3NG/bPxR5iCYzW8k",
    ],
)
def test_a_password_or_key_is_hidden(setting, monkeypatch):
    name, value = setting.split("=")
    monkeypatch.setenv(name, value)
    register_environment_secrets()
    assert redact(value) == "[redacted]"


def test_generated_keys_are_hidden_under_any_secret_name():
    draw = random.Random(7)
    for alphabet in (string.hexdigits[:16], string.ascii_letters + string.digits + "/+"):
        for name in ("VENDOR_KEY", "CACHE_KEY", "DB_PASSWORD") * 200:
            assert is_secret(name, value := "".join(draw.choices(alphabet, k=32))), value


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("BROKER", "amqp://app:{}@mq.invalid/jobs"),
        ("REPO", "https://{}@git.invalid/a.git"),
        ("HOOK", "https://h.invalid/x?page=2&access_token={}"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "team=research,Authorization=Bearer%20{}"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: research\nAuthorization: Bearer {}"),
        ("SQL_CONNECTION", "Server=research;Pwd={};Encrypt=yes"),
        ("GCP_CREDENTIALS", '{{\n "project": "research",\n "private_key": "{}"\n}}'),
    ],
)
def test_a_secret_inside_a_variable(name, value, key, monkeypatch):
    monkeypatch.setenv(name, value.format(key))
    assert name not in child_environment()
    assert redact(f"research {key}") == "research [redacted]"


@pytest.mark.parametrize("password", ["t0p@s3cret/#1", "abc12"])
def test_a_command_keeps_its_proxy_and_the_password_is_not_shown(password, monkeypatch):
    monkeypatch.setenv("ftp_proxy", f"http://ann:{quote(password, safe='')}@proxy.invalid:3128")
    command = "echo $ftp_proxy | tee proxy"
    [result] = run_tools("shell", ("run_command", {"command": command}), workspace=".")
    assert Path("proxy").read_text().strip() == os.environ["ftp_proxy"]  # noqa: SIM112
    assert result["stdout"].endswith("[redacted]@proxy.invalid:3128\n")
    assert redact(base64.b64encode(f"ann:{password}".encode()).decode()) == "[redacted]"
    assert (redact(password) == password) == (len(password) < 8)


def test_no_cut_leaves_part_of_a_secret(key):
    register_secret(secret := f"é{key[:12]}")
    text = f"{'·' * 20}{secret}{'·' * 20}{secret}{'·' * 20}"
    for limit in range(2, len(text.encode()) + 2):
        buffer = OutputBuffer(limit)
        for byte in text.encode():
            buffer.add(bytes([byte]))
        shown = redact(buffer.text()) + redact(shorten(text, limit))
        assert set(re.sub(r"\[.*?\]", "", shown)) <= set("·\n\ufffd")
    assert buffer.text() == text and not buffer.truncated


@pytest.mark.parametrize("inside", [3, 14, 37])
def test_a_page_or_a_match_that_ends_in_a_key(key, inside):
    register_secret(key)
    Path("long").write_text("." * (25_992 - inside) + key + "." * 900)
    Path("wide").write_text("needle".ljust(200 - inside, ".") + key + "." * 90)
    calls = ("view", {"path": "long"}), ("search", {"path": "wide", "keyword": "needle"})
    page, found = run_tools("editor", *calls, workspace=".")
    assert page["content"].endswith("...") and found["matches"][0]["text"].endswith("...…")


def test_a_key_that_a_users_tool_wraps_or_encodes(key):
    register_secret(key)
    assert redact(textwrap.fill(key, 20)) == "[redacted]\n[redacted]"
    register_secret(password := f"{key[:6]} <é>&'\"")
    assert not shows_part(key, redact(f"{password!r} {quote(password)} {json.dumps(password)}"), 6)


def test_a_stream_holds_back_a_long_key(key):
    register_secret(key)
    shown, waiting = "", ""
    for character in f"a {key} b.":
        piece, waiting = redact_stream(waiting + character)
        shown += piece
    assert shown + waiting == "a [redacted] b."


@dataclasses.dataclass(slots=True)
class Login:
    api_key: object


class Vendor(qitos.Model):
    def __init__(self, settings: object = None):
        self.settings = settings

    def generate(self, messages, **options):
        return "Final Answer: x"


@pytest.mark.parametrize(
    "holder",
    [
        lambda key: {"pool": [{"auth": {"token": key}}]},
        lambda key: {"headers": [("Authorization", f"Bearer {key}")]},
        lambda key: {"headers": [f"X-Api-Key: {key}"]},
        lambda key: {"base_url": f"https://me:{key}@vendor.invalid"},
        lambda key: Login(key),
        lambda key: Login(SecretStr(key)),
    ],
)
@pytest.mark.parametrize("as_spec", [True, False])
def test_a_key_at_any_depth_of_a_spec_or_an_object(holder, as_spec, key):
    if as_spec:
        plugins.create("model", {"use": f"{__name__}:Vendor", "settings": holder(key)})
    else:
        run(qitos.kit.ReActAgent(llm=Vendor(holder(key))))
    assert redact(key) == "[redacted]"


def test_a_plain_word_given_as_a_key_is_not_recorded():
    plugins.create("model", {"use": f"{__name__}:Vendor", "settings": {"password": "marigold"}})
    assert redact("marigold") == "[redacted]"


def test_a_background_command_that_has_printed_half_a_key(key):
    register_secret(key)
    command = f"printf 'is {key[:9]}'; until [ -e go ]; do sleep .02; done; cat rest"
    Path("rest").write_text(key[9:])
    tools, context = BackgroundToolSet(), {"run_id": "r"}
    tools.background_start(command, runtime_context=context)
    try:
        first = ""
        while not first:
            first = tools.background_read("bg1", 0.02, runtime_context=context)["output"]
        Path("go").touch()
        second = tools.background_read("bg1", 60, runtime_context=context)["output"]
    finally:
        tools.teardown(context)
    assert (first, second) == ("is ", key)


def test_an_mcp_servers_keys(key):
    MCPServerStdio("x", ["--api-key", key[:12], f"--db=pg://me:{key[12:24]}@db.invalid"])
    MCPServerStreamableHttp(f"https://mcp.invalid/?api_key={key[24:]}")
    assert redact(key) == "[redacted]" * 3


def test_docker_is_told_to_pass_on_no_proxy_but_those_listed():
    env = ContainerEnv(".", image="x", pass_env=["HTTPS_PROXY"])
    options = env._run_options()  # any client but podman
    assert "--env=http_proxy=" in options and "--env=HTTPS_PROXY=" not in options


def test_a_games_secret_is_not_a_credential():
    class Game:
        secret = password = None

        @qitos.tool
        def reveal(self):
            return self.secret

    game = Game()
    game.secret, game.password = "flag{f0und_1t_4t_l4st}", "OpenSesame9"
    assert run_tools(game.reveal, ("reveal", {})) == [game.secret]


def test_a_diff_explains_lines_that_differ_only_in_a_secret(key):
    agent = react("Final Answer: x")
    result = run(agent, f"Look up {key}")
    register_secret(key)
    diff = qitos.rerun(result.run_dir, agent).divergence.diff
    assert key not in diff and "a secret in one run and not in the other" in diff


@pytest.mark.parametrize("go_on", [qitos.resume, functools.partial(qitos.fork, step=1)])
def test_a_run_that_goes_on_without_a_secret_says_so(go_on, key, caplog):
    register_secret(key)
    first = run(react("Action: add(a=1, b=2)"), f"Log in with {key}", max_steps=1)
    assert key in first.state.task and not caplog.text
    go_on(first.run_dir, agent=react("Final Answer: 3"), max_steps=2)
    assert "state.task came back from the record with [redacted]" in caplog.text
