"""The key ``user`` of a config."""

import pytest

import qitos
from qitos import ConfigError
from qitos.config import Config

TASK = "A table, please."
AGENT = ["Final Answer: For how many?", "Final Answer: It is booked."]
USER = ["Four.", "Thanks. ###STOP###"]


def test_a_configs_talk_reruns_and_forks_from_its_record_alone(monkeypatch):
    monkeypatch.setenv("GUEST", "scripted")
    agent = {"use": "scripted", "replies": AGENT}
    user = {"model": {"use": "${GUEST}", "replies": USER}, "persona": "You are four."}
    result = Config({"model": agent, "user": user}).run(TASK)
    forked = qitos.fork(result.run_dir, step=1, overrides={"user.persona": "You are tired."})
    assert forked.final_result == result.final_result == "It is booked."
    monkeypatch.delenv("GUEST")
    assert qitos.rerun(result.run_dir).matched and qitos.rerun(forked.run_dir).matched


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ({"persona": "Ada"}, "model"),
        ({"model": "scripted", "persna": "Ada"}, '"persona"'),
        ({"model": "scripted", "stop_word": " "}, "blank stop_word"),
        ({"model": "scripted", "persona": "Ada", "system_prompt": "Talk."}, "has no {persona}"),
    ],
)
def test_a_mistake_in_a_configs_user_is_named(user, message):
    with pytest.raises(ConfigError, match=f"config: user.*{message}"):
        Config({"model": "scripted", "user": user}).check()
