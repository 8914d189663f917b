"""Whole runs on the native backends, against servers that enforce their makers' rules."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from models.makers import UNSIGNED, Anthropic, Gemini, demand
from models.wire import call, calling, recorded, refusal, served

import qitos
from qitos import tool
from qitos.core.message import image_part
from qitos.engine.critic import Critic, CriticResult
from qitos.engine.hooks import EngineHook
from qitos.engine.states import RuntimeBudget
from qitos.kit import CompactHistory, ReActAgent
from qitos.models import ModelFactory
from qitos.models.doctor import doctor
from support.http import completion

both = pytest.mark.parametrize("maker", [Anthropic, Gemini])


@tool(name="1.read")
def read(page: int) -> str:
    """Read a page of the log."""
    return f"page {page} " + "calm sea " * 60


def reader(pages, alias="1_read"):
    """Reads two pages at a time, and then answers."""

    def brain(results):
        done = max((int(re.search(r"\d+", result)[0]) for result in results), default=0)
        if done >= pages:
            return "All calm.", []
        return "Reading on.", [(alias, {"page": done + n}) for n in (1, 2)]

    return brain


def reading(maker, pages, **options):
    return maker.serving(reader(pages, "_1_read" if maker is Gemini else "1_read"), **options)


def agent(llm, **options):
    return ReActAgent(llm=llm, toolset=[read], **options)


def run(llm, max_steps=40, history=None, **options):
    built = agent(llm, history=history)
    return built.run("Read the log.", return_state=True, max_steps=max_steps, **options)


@both
@pytest.mark.parametrize("stream", [False, True])
def test_every_thought_goes_back_signed_and_the_run_reruns(maker, stream):
    with reading(maker, 6, stream=stream) as (llm, server):
        result = run(llm)
    assert (result.final_result, server.refusals) == ("All calm.", [])
    assert [server.thoughts_in(body) for body in server.sent] == [0, 1, 2, 3]
    assert not recorded(result, "model_adjusted") and not recorded(result, "warning")
    assert result.usage["completion_tokens"] == 200 and result.usage["cached_tokens"] > 0
    assert qitos.rerun(result.run_dir, agent(llm)).matched


@both
def test_thirty_steps_with_thinking_and_compaction(maker):
    with (
        reading(maker, 58, thinking=True) as (llm, server),
        maker.serving(lambda _: ("The sea was calm.", [])) as (writer, summaries),
    ):
        result = run(llm, history=CompactHistory(writer, max_tokens=3000))
    assert (result.final_result, result.step_count) == ("All calm.", 30)
    assert len(summaries.sent) > 1 and not summaries.refusals
    assert all(server.thoughts_in(body) for body in server.sent[1:])
    if maker is Anthropic:
        (refused,) = server.refusals
        assert "bound to a different conversation" in refused and server.dropped
        assert [a["to"] for a in recorded(result, "model_adjusted")] == ["drop_block"]
    else:
        assert not server.refusals
    history = CompactHistory(writer, max_tokens=3000)
    assert qitos.rerun(result.run_dir, agent(llm, history=history)).matched


@both
def test_a_window_so_small_that_replies_are_shortened(maker):
    with reading(maker, 12, context_window=700, max_tokens=100) as (llm, server):
        result = run(llm)
    assert result.final_result == "All calm."
    assert len(server.refusals) <= 1


@both
def test_a_critic_patches_the_prompt(maker):
    class Fussy(Critic):
        def evaluate(self, state, decision, results):
            if state.current_step == 2:
                return CriticResult("retry", "Be sure.", instruction_patch="Check twice.")
            return CriticResult()

    with reading(maker, 4) as (llm, server):
        result = run(llm, critics=[Fussy()])
    assert (result.final_result, result.step_count) == ("All calm.", 4)
    assert "Check twice." in json.dumps(server.sent[-1])
    assert server.thoughts_in(server.sent[-1]) == 3


def test_a_gateway_that_cannot_drop_bound_thinking_gets_none():
    class Gateway(Anthropic):
        def check_types(self, request, body):
            complaint = "thinking.adaptive.block_binding: Extra inputs are not permitted"
            demand(body["thinking"] == {"type": "adaptive"}, complaint)

    with reading(Gateway, 4, thinking=True) as (llm, server):
        parent = run(llm)
        fork = qitos.fork(parent.run_dir, ReActAgent("Be quick.", llm=llm, toolset=[read]), step=1)
    assert fork.final_result == "All calm."
    assert server.thoughts_in(server.sent[-1]) == 0


@both
def test_a_resumed_run_sends_its_thinking_back_as_it_came(maker):
    with reading(maker, 8) as (llm, server):
        stopped = run(llm, max_steps=2)
        result = qitos.resume(stopped.run_dir, agent(server.model()), max_steps=9)
    assert (result.final_result, server.refusals) == ("All calm.", [])
    assert [server.thoughts_in(body) for body in server.sent] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("first", "second"), [(Anthropic, Gemini), (Gemini, Anthropic)])
def test_a_fork_onto_the_other_maker(first, second):
    with reading(first, 6) as (llm, _):
        parent = run(llm)
    with reading(second, 6) as (llm, server):
        fork = qitos.fork(parent.run_dir, agent(llm), step=2)
    assert (fork.final_result, server.refusals) == ("All calm.", [])
    assert [server.thoughts_in(body) for body in server.sent] == [0, 1]
    assert "Thought" not in json.dumps(server.sent[0])
    assert qitos.rerun(fork.run_dir, agent(llm)).matched


@both
def test_a_fork_onto_an_openai_server_carries_nothing_that_it_cannot_read(maker):
    with reading(maker, 4) as (llm, _):
        parent = run(llm)
    with served(completion("Done.")) as (llm, server):
        assert qitos.fork(parent.run_dir, agent(llm), step=2).final_result == "Done."
    keys = {key for message in server.sent[0]["messages"] for key in message}
    assert keys == {"role", "content", "tool_calls", "tool_call_id"}


@both
def test_a_fork_from_a_server_whose_ids_are_illegal_and_repeat(maker):
    steps = [
        calling(call("1_read", f'{{"page": {page}}}', "functions.read:0"), reasoning_content="Hm.")
        for page in (1, 2)
    ]
    with served(*steps, completion("Done.")) as (llm, _):
        parent = run(llm)
    with reading(maker, 4) as (llm, server):
        assert qitos.fork(parent.run_dir, agent(llm), step=2).final_result == "All calm."
    assert not server.refusals


def test_a_fork_onto_geminis_compatible_endpoint_gets_the_signature_that_it_demands():
    def answer(request):
        signed = UNSIGNED in json.dumps(request)
        return completion("Done.") if signed else refusal("Call is missing a thought_signature.")

    with reading(Anthropic, 2) as (llm, _):
        parent = run(llm)
    with served(answer, model="gemini-3.8-flash") as (llm, _):
        assert qitos.fork(parent.run_dir, agent(llm), step=1).final_result == "Done."


def test_thinking_that_another_server_signed_is_left_out_with_a_warning():
    with reading(Gemini, 4) as (llm, _):
        parent = run(llm)
    with reading(Gemini, 4) as (llm, server):
        fork = qitos.fork(parent.run_dir, agent(llm), step=1)
        assert fork.final_result == "All calm."
        assert "signatures" in recorded(fork, "warning")[0]["message"]
        run(llm)
    assert server.thoughts_in(server.sent[-1]) == 2


@both
def test_an_image_and_an_error_in_results(maker):
    @tool
    def look() -> dict:
        """Look at the sea."""
        return {"seen": image_part(b"sea", "image/jpeg")}

    def brain(results):
        return ("Blue.", []) if results else ("", [("look", {}), ("look", {"far": 1})])

    with maker.serving(brain) as (llm, server):
        assert ReActAgent(llm=llm, toolset=[look]).run("Look.") == "Blue."
    sent = json.dumps(server.sent[1])
    assert not server.refusals and '"image/jpeg", "data": "c2Vh"' in sent
    assert sent.count('"is_error": true') + sent.count('"response": {"error"') == 1


@both
def test_hooks_hear_thinking_and_text_apart(maker):
    heard = {"content": "", "reasoning": ""}

    class Listener(EngineHook):
        def on_model_delta(self, text, channel, *rest):
            heard[channel] += text

    with reading(maker, 0) as (llm, _):
        run(llm, hooks=[Listener()])
    assert heard == {"content": "All calm.", "reasoning": "Thought 0. " * 8}


@both
def test_max_cost_needs_no_prices_and_the_trace_says_where_they_came_from(maker):
    with reading(maker, 100) as (llm, _):
        result = run(llm, engine_kwargs={"budget": RuntimeBudget(max_cost=0.001)})
    assert result.stop_reason == "budget_cost" and result.cost >= 0.001
    prices = json.loads(Path(result.run_dir, "manifest.json").read_text())["model"]["details"]
    assert re.fullmatch(rf"genai-prices [\d.]+: \w+/{maker.name}", prices["prices"]["source"])
    assert prices["prices"]["output"] > prices["prices"]["input"] > 0
    if maker is Anthropic:
        assert result.usage["cache_write_tokens"] == 20 * result.step_count


@pytest.mark.parametrize(
    ("maker", "choice", "url_name", "key_name", "header"),
    [
        (Anthropic, "anthropic:{}", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "x-api-key"),
        (Anthropic, "{}", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "authorization"),
        (Gemini, "gemini:{}", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "x-goog-api-key"),
        (Gemini, "", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_API_KEY", "x-goog-api-key"),
        (Gemini, "gemini:models/{}", "GOOGLE_GEMINI_BASE_URL", "QITOS_API_KEY", "x-goog-api-key"),
    ],
)
def test_doctor_with_the_makers_variables(monkeypatch, maker, choice, url_name, key_name, header):
    key = "key-for-this-maker-1"
    with maker.serving(lambda _: ("Hello", [("add", {"a": 17, "b": 25})])) as (_, server):
        variables = {url_name: server.url, key_name: key, "QITOS_MODEL": choice.format(maker.name)}
        if choice and key_name != "QITOS_API_KEY":
            variables |= {"OPENAI_API_KEY": "sk-not-for-them", "OPENAI_ORG_ID": "org-not-for-them"}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert type(ModelFactory.from_env()) is maker.backend
        outcome = CliRunner().invoke(doctor, catch_exceptions=False)
    assert {line.split()[0] for line in outcome.output.splitlines()} == {"ok"}, outcome.output
    assert "genai-prices" in outcome.output
    for request in server.requests:
        assert [name for name, value in request.headers.items() if key in value] == [header]
        assert "not-for-them" not in str(request.headers)
