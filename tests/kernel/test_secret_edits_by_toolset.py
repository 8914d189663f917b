"""A file keeps its secret whichever toolset edits it, also one that takes notes as well."""

from pathlib import Path

import pytest

from qitos.core.secrets import register_secret
from support.agents import run_tools
from support.secrets import own_secrets

__all__ = ["own_secrets"]

KEY = "rk_live_9Hx2Vb7Qm4Zt"
FILE = Path("project/app.yml")
WRITE = "write_file", {"path": "app.yml", "content": "port: 2\napi_key: [redacted]\n"}


@pytest.fixture(autouse=True)
def project(own_secrets):
    register_secret(KEY)
    FILE.parent.mkdir()
    FILE.write_text(f"api_key: {KEY}\nport: 1\n")


@pytest.mark.parametrize("toolset", ["coding", "advanced-coding"])
def test_the_coding_toolsets_put_the_secret_back(toolset):
    run_tools([toolset], WRITE, workspace="project")
    assert FILE.read_text() == f"port: 2\napi_key: {KEY}\n"


@pytest.mark.parametrize(
    ("name", "value"), [("JIRA_ISSUE_KEY", "SHOP-20417"), ("IDEMPOTENCY_KEY", "refund-2031-0007")]
)
def test_the_key_of_a_record_is_shown_as_it_is(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    FILE.write_text(value)
    [read] = run_tools(["coding"], ("read_file", {"path": "app.yml"}), workspace="project")
    assert read["content"] == value
