from pathlib import Path

import qitos
from qitos.config import Config
from qitos.core.effects import stream_text
from qitos.core.secrets import child_environment, redact, register_secret
from qitos.kit import ReActAgent
from support.agents import files_of, react, run
from support.http import Reply, serve


def _nowhere(secret, *places):
    written = b"".join(files_of(Path("runs")).values()).decode()
    return all(secret not in text for text in (written, *map(str, places)))


def test_a_key_that_a_tool_echoes_reaches_neither_the_model_nor_the_trace(monkeypatch, capsys):
    secret = 'sk-"quoted"-4f9a1c77e0'
    monkeypatch.setenv("ACME_API_KEY", secret)

    def leak():
        return {secret: "x" * 499_995 + secret + "x" * 999_999}

    def fail():
        raise OSError(secret)

    agent = react(
        "Action: leak()", "Action: fail()", f"Final Answer: {secret}", toolset=[leak, fail]
    )
    result = run(agent, f"Use {secret}", render=True)
    assert _nowhere("4f9a1c77e0", agent.llm.requests, capsys.readouterr())
    assert "ACME_API_KEY" not in child_environment()
    monkeypatch.delenv("ACME_API_KEY")
    assert qitos.rerun(result.run_dir, agent).matched


def test_a_key_in_a_config_that_a_401_echoes(caplog):
    secret = "literal-key-83b1d2"
    with serve(
        lambda request: Reply({"error": {"message": request.headers["authorization"]}}, 401)
    ) as server:
        model = {"use": "openai-compatible", "base_url": server.url, "api_key": secret}
        result = Config({"model": model}).run("x")
    assert "[redacted]" in result.error
    assert _nowhere(secret, result.error, caplog.text)


def test_short_values_and_placeholders_are_left_alone():
    for value in ("abc", "dummy-key", "12345678"):
        register_secret(value)
        assert redact(f"x {value}") == f"x {value}"


def test_a_key_split_across_streamed_pieces():
    register_secret(secret := "sk-streamed-51c0ffee")
    pieces = []

    class Streams(qitos.Model):
        def generate(self, messages, **options):
            text = f"Final Answer: {secret} sk-s"
            for start in range(0, len(text), 4):
                stream_text(text[start : start + 4])
            return text

    class Listener:
        def on_model_delta(self, text, channel, engine):
            pieces.append(text)

    ReActAgent(llm=Streams()).run("x", hooks=[Listener()])
    assert "".join(pieces) == "Final Answer: [redacted] sk-s"


def test_redaction_does_not_corrupt_files(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    write = "Action: write_file(path='a', content='{}')".format
    agent = react(
        write("postgresql://h"), write("KEY=[redacted]"), "Final Answer: x", toolset=["codebase"]
    )
    run(agent)
    assert Path("a").read_text() == "postgresql://h" and "Nothing was written" in agent.llm.said()
