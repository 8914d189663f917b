from pathlib import Path

from qitos.sdk import catalog, load_config


def test_it_is_installed_and_nothing_is_broken():
    statuses = {c.status() for c in catalog() if c.distribution == "my-plugin"}
    assert statuses == {("ok", None)}


def test_the_example_config_runs(tmp_path, monkeypatch):
    config = load_config(Path(__file__).parents[1] / "agent.yaml")
    monkeypatch.chdir(tmp_path)
    assert config.run("Say hello.").final_result == "Hello."
