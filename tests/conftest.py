import gc
import json
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

NO_TELEMETRY = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "DO_NOT_TRACK": "1",
}
os.environ.update(NO_TELEMETRY)
SLOW_FIXTURES = ("llama_url", "make_venv")
MAKERS = ("OPENAI_", "AZURE_OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_API_KEY", "GOOGLE_GEMINI_")
for name in list(os.environ):
    if name.startswith(MAKERS) or name in ("QITOS_MODEL", "QITOS_API_KEY"):
        del os.environ[name]  # a developer's own endpoint must never be called

# A shell ignores Ctrl-C in its background jobs, and what the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", f"{tmp_path}-state")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def test_data():
    if "QITOS_TEST_DATA" not in os.environ:
        pytest.skip("set QITOS_TEST_DATA to the folder that holds tau-airline")
    return Path(os.environ["QITOS_TEST_DATA"])


@pytest.fixture(scope="session")
def tau_airline(test_data):
    return json.loads((test_data / "tau-airline" / "gpt-4o-airline.json").read_text())


@pytest.fixture(scope="session")
def llama_url():
    """The base URL of llama.cpp serving the model ``smol``."""
    if "QITOS_TEST_LLAMA_URL" not in os.environ:
        pytest.skip("start tests/tinymodel/serve PORT and set QITOS_TEST_LLAMA_URL to its /v1")
    return os.environ["QITOS_TEST_LLAMA_URL"]


def _group_of(item):
    """Tests that share a worker: those of llama.cpp's one slot, of our wheels, or of one file."""
    shared = (fixture for fixture in SLOW_FIXTURES if fixture in item.fixturenames)
    return next(shared, f"{item.path.parent.name}.{item.path.stem}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The long groups go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: [name not in item.fixturenames for name in SLOW_FIXTURES])
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group_of(item)))


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks every library and test that is loaded


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI installs everything, so a skip is a failure: {report.longrepr}"
    return report
