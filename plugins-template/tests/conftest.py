import pytest

from qitos.sdk import Config


@pytest.fixture
def run(tmp_path, monkeypatch):
    """``run(*replies, **config)`` runs the real engine on a scripted model, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*replies, **config):
        model = {"use": "scripted", "replies": list(replies)}
        return Config({"model": model, "workspace": ".", **config}).run("Do the task.")

    return run
