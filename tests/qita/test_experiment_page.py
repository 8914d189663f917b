"""An experiment's page and its trials' pages, in Chromium."""

import json
import re
import shutil
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect
from qita import scenes, studies
from qita.browsing import assert_fits, exported, step
from qita.serving import serving

from qitos import bench
from qitos.cli._main import cli
from qitos.qita._experiments.causes import causes_of
from support.http import completion, serve


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Of 9 tasks, the weak arm fails q3 and q8 with an answer."""
    folder = tmp_path_factory.mktemp("study")
    arms = {"weak": {"model.skill": 0.5}, "strong": {"model.skill": 0.95}}
    arms["hot"] = {"model.skill": 0.5, "model.temperature": 0.7}
    file = studies.write(folder / "source", 9, scenes.ATTACK, scorers=studies.JUDGED, arms=arms)
    bench.run_experiment(file, folder / "logs" / "out")
    with serving(folder / "logs") as site:
        site.trial = lambda name: next((site.logdir / "out" / "runs").glob(f"{name}.0-*"))
        yield site


def listed(page):
    return page.locator(".listing tbody td:nth-child(2) > :first-child")


def test_a_wrong_trial_shows_its_verdict_wherever_it_appears(page, study, tmp_path):
    page.goto(f"{study.url}/?search=weak.q3")
    expect(page.locator("tbody .outcome")).to_have_text("Wrong")
    page.locator(".task > a").click()
    verdict = page.get_by_role("region", name="Verdict")
    expect(verdict).to_contain_text("Wrongscore 0task q3 · arm weak")
    expect(verdict.locator("dd")).to_have_text(
        ["67", "1066", re.compile("^67 is far too small."), "judge 0 · brevity 1"]
    )
    expect(step(page, 1).locator(".answer .label")).to_have_css("color", "rgb(197, 48, 58)")
    expect(page.locator("main")).not_to_contain_text("completed", ignore_case=True)
    wrong, right = (f"out/runs/{study.trial(name).name}" for name in ("weak.q3", "strong.q3"))
    page.goto(f"{study.url}/diff?a={wrong}&b={right}")
    expect(page.locator(".contender .outcome")).to_have_text(["Wrong", "Right"])
    page.goto(exported(study.trial("weak.q3"), tmp_path))
    expect(verdict).to_contain_text("far too small")
    assert "1066" not in (tmp_path / "run.html").read_text()
    with serving(study.trial("weak.q3")) as alone:
        page.goto(f"{alone.url}/replay")
        expect(verdict).to_contain_text("Expected1066")
        page.goto("about:blank")


def test_the_expected_answer_is_shown_only_if_it_is_the_one_that_was_scored(study, tmp_path):
    shutil.copytree(study.logdir.parent, tmp_path / "copy")
    file, tasks = (tmp_path / "copy/source" / name for name in ("products.json", "tasks.jsonl"))
    with serving(tmp_path / "copy/logs/out/runs") as site:
        name = study.trial("weak.q3").name
        assert site.api("runs", verdict="wrong", search="weak.q3")["total"] == 1
        tasks.write_text(tasks.read_text().replace("1066", "67"))
        assert "changed since" in site.api("expected", id=name)["problem"]
        (file.parent / "trap.py").write_text("open('sprung', 'w')")
        file.write_text(json.dumps({"benchmark": "trap:Tasks"}))
        assert "does not run" in site.api("expected", id=name)["problem"]
        assert not Path("sprung").exists()
        file.unlink()
        assert "not where it was" in site.api("expected", id=name)["problem"]
        with (site.logdir.parent / "results.jsonl").open("a") as rows:
            rows.write("garbage\n")
        assert "results.jsonl:28" in site.api("run", id=name)["trial"]["error"]


def test_an_experiment_is_followed_while_it_runs(page, tmp_path):
    may_answer = threading.Semaphore(1)

    def answer(request):
        may_answer.acquire(timeout=60)
        return completion("Final Answer: 372", usage={"prompt_tokens": 10**6})

    def run(**settings):
        worker = threading.Thread(target=bench.run_experiment, args=(file, out), kwargs=settings)
        worker.start()
        return worker

    with serve(answer) as server, serving(tmp_path) as site:
        model = {"use": "openai-compatible", "base_url": server.url}
        config = {
            "model": model | {"input_price": 1, "output_price": 1},
            "protocol": "react_text_v1",
        }
        file, out = studies.write(tmp_path, 3, config=config, concurrency=1), tmp_path / "out"
        run(max_total_cost=1.5).join()
        state, marks = page.locator(".facts .outcome"), page.locator(".grid .trial")
        page.goto(f"{site.url}/experiment?id=out")
        expect(state).to_have_text("interrupted")
        expect(page.locator(".heading")).to_contain_text("1 of 3 trials")
        page.get_by_label("Sort").focus()
        worker = run()
        try:
            expect(state).to_have_text("running")
            expect(page.locator(".unfinished-trials a")).to_contain_text("default.q2")
            assert site.api("runs")["experiment_progress"]["out"]["state"] == "running"
            may_answer.release()
            expect(marks).to_have_text(["✓", "×"])
            expect(page.get_by_label("Progress")).to_have_attribute("value", "2")
        finally:
            may_answer.release(2)
            worker.join()
        expect(state).to_have_text("finished")
        expect(marks).to_have_text(["✓", "×", "×"])
        expect(page.get_by_label("Sort")).to_be_focused()
        page.goto("about:blank")


def test_trials_are_filtered_and_sorted_from_the_address_and_the_controls(page, study):
    page.goto(f"{study.url}/experiment?id=out&view=list&arm=weak&verdict=wrong&sort=-task")
    expect(listed(page)).to_have_text(["q8", "q3"])
    page.get_by_label("level").select_option("easy")
    expect(listed(page)).to_have_text(["q8"])
    page.get_by_role("button", name="Clear filters").click()
    expect(listed(page)).to_have_count(27)
    page.get_by_label("Which score").select_option("brevity")
    page.get_by_label("Score from").fill("0.9")
    page.keyboard.press("Enter")
    expect(page.locator(".listing .task > .clipped")).to_have_text(["79", "67", "67"])
    page.reload()
    expect(page.get_by_label("Score from")).to_have_value("0.9")
    expect(listed(page)).to_have_count(3)
    page.goto(f"{study.url}/experiment?id=out&view=list&sort=meta.level&stop=final")
    expect(page.locator(".listing tbody tr").first).to_contain_text(f"level {scenes.ATTACK}")
    page.get_by_role("button", name="brevity").click()
    expect(listed(page).first).to_have_text("q3")
    assert page.locator("main script, main img").count() == 0
    assert "sort must be one of" in study.api("experiment", id="out", sort="colour")["error"]
    assert "min must be a number" in study.api("experiment", id="out", min="high")["error"]


def test_a_baseline_that_is_no_arm_is_refused(study):
    assert study.api("experiment", id="out", baseline="weak")["baseline"] == "weak"
    refusal = study.api("experiment", id="out", baseline="weakk")["error"]
    assert refusal.endswith('has no arm named "weakk". Did you mean "weak"?')


def test_failures_are_grouped_by_cause_and_visited_by_key(page, study):
    page.goto(f"{study.url}/experiment?id=out")
    expect(page.locator(".cause")).to_have_text(
        [re.compile(r"\d+Wrong answer: … is far too small."), re.compile("Stopped by budget_steps")]
    )
    page.locator(".cause").first.press("Enter")
    page.get_by_label("Arm").select_option("weak")
    expect(listed(page)).to_have_text(["q3", "q8"])
    page.keyboard.press("Escape")
    for key in "nnp":
        page.keyboard.press(key)
    page.keyboard.press("Enter")
    for key, task in (("n", "q3"), ("n", "q8")):
        expect(page.locator(".judged .bar")).to_contain_text(f"task {task} · arm weak")
        expect(page.locator(".chart").first).to_be_visible()
        page.keyboard.press(key)
    expect(page.locator("#toast")).to_have_text("There is no later failure.")
    page.locator("#crumbs a").click()
    expect(listed(page)).to_have_text(["q3", "q8"])


def test_errors_that_differ_only_in_an_id_are_one_cause():
    ids = ["req_011CSHoEeqs5C35K2UUqR7Fy", "6f1c2a9e-aaaa-4bcd-8e11-c0ffee123abc", "b7e4d1a09fce"]
    errors = [*(f"Overloaded (request {id})." for id in ids), "RateLimitError", "ConnectionError"]
    causes = causes_of([bench.Trial("t", 0, None, error) for error in errors])
    assert [cause.label.removeprefix("Not scored: ") for cause in causes] == [
        *["Overloaded (request …)."] * 3,
        *errors[3:],
    ]


def test_a_scored_fork_shows_its_verdict(page, tmp_path):
    run = scenes.sums(tmp_path / "runs", "sums", 1, answer="2")
    won, lost, torn = (
        Path(bench.scored_forks(run, 1, scorer="exact", expected=expected).forks[0].run_dir)
        for expected in "233"
    )
    (torn / "verdict.json").write_text("{")
    with serving(tmp_path / "runs") as site:
        verdicts = {row["id"]: row["verdict"] for row in site.api("runs")["runs"]}
        assert verdicts == {"sums": None, won.name: "right", lost.name: "wrong", torn.name: "error"}
        assert "verdict.json is damaged" in site.api("run", id=torn.name)["trial"]["error"]
        page.goto(f"{site.url}/run?id={lost.name}")
        expect(page.locator(".judged .bar")).to_have_text("Wrongscore 0")
        expect(page.locator(".chart").first).to_be_visible()
        page.goto("about:blank")


def test_the_next_failure_may_be_on_another_page(page, tmp_path):
    scenes.experiment(tmp_path, {"only": ["n", *["y"] * 109, "!", "y"]})
    with serving(tmp_path) as site:
        page.goto(f"{site.url}/experiment")
        for key, task in (("n", "task-1"), ("n", "task-111"), ("p", "task-1")):
            page.keyboard.press(key)
            expect(page.locator("tr:has(:focus) td").first).to_have_text(task)
        page.goto("about:blank")


def test_eight_arms_fit_and_back_brings_the_baseline_with_its_figures(page, tmp_path):
    names = [f"protocol=react_text_v1,examples=three,temperature=0.{n}" for n in range(8)]
    arms = {
        name: ["yyn" if (n + t) % 3 else "nnn" for t in range(6)] for n, name in enumerate(names)
    }
    scenes.experiment(tmp_path, arms)
    with serving(tmp_path) as site:
        page.emulate_media(color_scheme="dark")
        page.goto(f"{site.url}/experiment")
        assert_fits(page)
        cells = page.locator(".grid th, .grid td:not(:first-child)")
        assert cells.evaluate_all(
            "all => all.every(c => c.scrollWidth <= c.clientWidth && c.offsetLeft < innerWidth)"
        )
        page.locator(".grid tbody tr").last.scroll_into_view_if_needed()
        expect(page.locator(".grid th").last).to_be_in_viewport(ratio=1)

        def assert_baseline(name):
            expect(page.get_by_role("heading", name="Difference from")).to_contain_text(name)
            expect(page.get_by_label("Baseline")).to_have_value(name)

        page.get_by_label("Baseline").select_option(names[3])
        assert_baseline(names[3])
        page.locator(".grid .trial").first.click()
        expect(page.locator(".judged")).to_be_visible()
        page.go_back()
        assert_baseline(names[3])
        page.go_back()
        assert_baseline(names[0])
        page.go_forward()
        assert_baseline(names[3])
        page.goto("about:blank")


def test_every_figure_reads_as_on_the_command_line(page, study, tmp_path):
    def figures(text):
        return set(re.findall(r"[-+]?\d+\.\d+(?:e-\d+)?%?", text))

    # One in 16 is 6.25%, which Python and JavaScript round apart.
    scenes.experiment(tmp_path, {"a": "y" + "n" * 15, "b": "y" * 14 + "nn", "c": "yy" + "n" * 14})
    with serving(tmp_path) as site:
        for server, name in ((site, "."), (study, "out")):
            folder = str(server.logdir / name)
            said = [CliRunner().invoke(cli, ["bench", c, folder]) for c in ("report", "compare")]
            page.goto(f"{server.url}/experiment?id={name}")
            shown = page.locator(".figures td, .plain td").all_inner_texts()
            shares = page.locator("#steps-tokens-and-cost td:nth-last-child(2)").all_inner_texts()
            extra = figures(" ".join(shown)) - figures(said[0].output + said[1].output)
            assert len(figures(" ".join(shown))) > 12 and extra <= set(shares)
    assert shares[0] == "20.0%"  # 9 verdicts at 0.0002, and 18 replies at 0.0004
    assert page.evaluate("import('/static/format.js').then(f => f.money(0.03125))") == "$0.0312"


def test_shared_replies_and_early_stops_are_marked(page, tmp_path):
    arms = {"whole": {}, "short": {"max_steps": 1}}
    config = {"model": {"use": "qita.studies:Multiplier", "skill": 1}, "toolsets": ["math"]}
    keys = {"config": config, "arms": arms, "share_replies": True, "stop_early": True}
    bench.run_experiment(studies.write(tmp_path, 40, concurrency=1, **keys), tmp_path / "out")
    with serving(tmp_path / "out") as site:
        page.goto(f"{site.url}/experiment")
        expect(page.locator(".facts .outcome")).to_have_text("finished")
        expect(page.locator(".grid th .tag").last).to_have_attribute("title", re.compile("worse"))
        expect(page.locator("#shared-replies")).to_contain_text("Calls spent")
        assert page.locator(".trial.shared").count() == page.locator(".grid tbody tr").count() < 40
        page.locator(".trial.shared").first.click()
        expect(page.locator("aside")).to_contain_text(re.compile(r"1 of \d replies shared"))
        expect(step(page, 0)).to_contain_text("Shared replypaid for by the arm")
        expect(page.locator(".judged dd").nth(1)).to_have_text(re.compile(r"^\d+$"))
        page.goto("about:blank")


def test_a_talk_with_a_simulated_user_reads_as_one_and_costs_apart(page, tmp_path):
    bench.run_experiment(studies.talk(tmp_path), tmp_path / "out")
    with serving(tmp_path / "out") as site:
        page.goto(f"{site.url}/experiment")
        expect(page.locator("#steps-tokens-and-cost")).to_contain_text("0.001025.0%")
        page.locator(".grid .trial").click()
        expect(page.locator(".said-by, .call b")).to_have_text(
            [
                "UserI would like a table tonight.",
                "AgentGladly. For how many?",
                "UserTwo adults, and <b>two</b> children.",
                "add",
                "AgentA table for 4 is booked.",
                re.compile("^User, ending the conversationThank you."),
            ]
        )
        expect(step(page, 0).locator(".meta span")).to_have_text(re.compile(r"\$0.0010$"))
        step(page, 0).get_by_role("button", name="Request").click()
        expect(page.locator(".request .bar").last).to_contain_text("the simulated user")
        (run,) = site.api("search", q="two</b> children")["runs"]
        assert [(hit["step"], hit["where"]) for hit in run["hits"]] == [(0, "user")]
        page.goto("about:blank")


def test_what_qitos_why_found_is_on_the_runs_page(page, tmp_path):
    bench.run_experiment(studies.write(tmp_path, 3), tmp_path / "out")
    (lost,) = (tmp_path / "out" / "runs").glob("*.q3.*")
    with serving(tmp_path / "out") as site:
        page.goto(f"{site.url}/run?id=runs/{lost.name}")
        expect(page.locator(".judged")).to_be_visible()
        found = bench.why(lost)
        why = page.get_by_role("region", name="Why it failed")
        expect(why).to_contain_text(found.summary)
        expect(why.locator(".band")).to_have_text("decisive step 0")
        expect(why.locator(".estimate")).to_have_count(len(found.estimates))
        expect(why.locator(".fork code").first).to_have_text("add(a=26, b=41)")
        expect(step(page, 0)).to_contain_text("Decisive step")
        assert_fits(page)
        assert site.api("runs")["total"] == 3 and site.api("search", q="1066")["total"] == 0
        why.get_by_role("link", name="Won from step 0").first.press("Enter")
        expect(step(page, 1).locator(".answer")).to_contain_text("1066")
        page.get_by_role("link", name="compare").click()
        expect(page.locator("h1")).to_contain_text("The runs part at step 0")
        stored = lost / "why" / "why.json"
        texts = {"summary": scenes.ATTACK, "lost": scenes.ATTACK, "notes": [scenes.ATTACK]}
        stored.write_text(json.dumps(json.loads(stored.read_text()) | texts))
        page.goto(exported(lost, tmp_path))
        expect(why.get_by_text(scenes.ATTACK)).to_have_count(3)
        for text, problem in (('{"format_version": 9}', "Upgrade QitOS"), ("{", "damaged")):
            stored.write_text(text)
            assert problem in site.api("run", id=f"runs/{lost.name}")["why"]["problem"]
