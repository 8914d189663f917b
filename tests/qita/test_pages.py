"""Every page in Chromium."""

import json
import re
import shutil
import subprocess
import sys
import threading

import pytest
from playwright.sync_api import expect
from qita import scenes
from qita.browsing import clipboard, exported, step
from qita.serving import serving

from qitos import function_tool
from qitos.kit import ReActAgent
from qitos.tracing import Trace
from support.cli import scripted


def test_the_board_searches_filters_sorts_and_compares(page, site):
    page.goto(site.url)
    rows = page.locator("tbody tr")
    expect(rows.first).to_contain_text("manifest.json is damaged")
    page.get_by_role("button", name="Steps").click()
    expect(rows.first).to_contain_text("Count to a hundred.")
    page.keyboard.press("/")
    page.keyboard.type("MEDIAN even")
    expect(rows).to_have_count(2)
    page.get_by_role("button", name="stopped").click()
    expect(rows).to_have_count(1)
    page.reload()
    expect(rows).to_have_text([re.compile("budget_steps.*no-fix")])
    page.get_by_label("Pick no-fix").check()
    page.get_by_role("button", name="All").click()
    page.get_by_label("Pick fix").check()
    page.get_by_role("link", name="Compare").click()
    expect(page.locator("h1")).to_contain_text("The runs part at step 1")


def test_the_transcript_shows_calls_edits_and_verdicts_and_no_empty_panel(page, site):
    page.goto(f"{site.url}/run?id=fix")
    expect(step(page, 0)).to_contain_text("First I will read the function.")
    expect(step(page, 0).locator(".result")).to_contain_text("def median(values):")
    expect(step(page, 1).locator(".removed")).to_have_text("-    return ordered[middle]")
    expect(step(page, 1).locator(".added")).to_have_count(3)
    expect(step(page, 2)).to_contain_text("Answer, withdrawn")
    expect(step(page, 2)).to_contain_text("retry, score 0.3: The checks have not been run")
    expect(step(page, 3)).to_contain_text("2 checks passed")
    expect(page.locator("aside h2")).to_have_text(
        [re.compile(t) for t in ("Cont", "Time", "Setup")]
    )
    expect(step(page, 1).get_by_role("button", name="State")).to_have_count(0)
    expect(page.locator(".reason")).to_have_count(0)


def test_a_failed_run_says_why_first(page, site):
    page.goto(f"{site.url}/run?id=no-fix")
    expect(page.locator(".reason")).to_contain_text("It used all its steps without an answer.")
    expect(step(page, 2).locator(".exit")).to_have_text("exit 1")
    expect(step(page, 3)).to_contain_text("Unreadable replyLet me think about this some more.")
    expect(step(page, 4).locator(".error")).to_contain_text("tests.py")
    expect(page.locator(".chart").first.locator("a.error")).to_have_count(3)


def test_keys_open_the_exact_request_the_state_change_and_the_fork_command(page, site):
    page.goto(f"{site.url}/run?id=fix#step-2")
    expect(step(page, 2)).to_have_class(re.compile("current"))
    page.keyboard.press("j")
    expect(page).to_have_url(re.compile("#step-3$"))
    page.keyboard.press("r")
    page.get_by_role("button", name="Copy JSON").click()
    trace = Trace(site.logdir / "fix")
    assert json.loads(clipboard(page)) == trace.request(trace.effects["3/decide/model.0"].intent)
    page.keyboard.press("s")
    expect(step(page, 3).locator(".change")).to_have_text("metadata.verified-false+true")
    page.keyboard.press("f")
    command = f"qitos fork {site.logdir / 'fix'} --step 3"
    expect(step(page, 3).locator(".panel code").first).to_have_text(command)


def test_the_theme_follows_the_system_until_it_is_chosen(page, site):
    page.emulate_media(color_scheme="dark")
    page.goto(site.url)
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 22, 26)")
    page.keyboard.press("t")
    page.goto(f"{site.url}/run?id=sums")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_repairs_compactions_and_screenshots(page, site):
    page.goto(f"{site.url}/run?id=repaired")
    expect(step(page, 0)).to_contain_text("Parser repairpython_quotes, trailing_comma")
    page.goto(f"{site.url}/run?id=compacted")
    expect(page.locator("details.note.info")).to_contain_text([re.compile(r"→ \d+ tokens")])
    page.goto(f"{site.url}/run?id=screens")
    expect(page.locator(".shot img")).to_have_count(2)
    expect(step(page, 0).locator("img")).to_have_js_property("naturalWidth", 64)


def test_a_long_run_loads_only_what_is_read(page, site):
    page.goto(f"{site.url}/run?id=long#step-70")
    expect(step(page, 70)).to_be_in_viewport()
    expect(step(page, 0)).to_have_count(0)
    expect(page.locator(".heading .answer")).to_have_text("Resultdone")
    page.get_by_role("button", name="Show earlier steps").click()
    expect(step(page, 40)).to_be_attached()
    step(page, 94).scroll_into_view_if_needed()
    expect(step(page, 100)).to_contain_text("done")
    shown = page.locator(".step").evaluate_all("all => all.map(step => +step.dataset.step)")
    assert shown == list(range(35, 101))
    page.keyboard.press("g")
    expect(step(page, 0)).to_be_in_viewport()


def test_forks_and_turns_link_to_their_parents(page, site):
    page.goto(f"{site.url}/run?id=sums")
    page.locator("aside").get_by_role("link", name="forked").click()
    expect(page.locator(".facts")).to_contain_text("Fork of sums at step 2")
    expect(page.get_by_text("from the parent run")).to_have_count(2)
    page.get_by_role("link", name="compare").click()
    expect(page.locator("h1")).to_have_text("The two runs took the same steps.")
    page.goto(f"{site.url}/?search=turn-2")
    page.get_by_role("link", name="turn-1").click()
    expect(page.locator("h1")).to_have_text("Hello.")


@pytest.mark.parametrize("is_exported", [False, True])
def test_the_tree_of_child_agents(page, site, tmp_path, is_exported):
    page.goto(
        exported(site.logdir / "team", tmp_path) if is_exported else f"{site.url}/run?id=team"
    )
    expect(page.locator(".member b")).to_have_text(["lead", "planner", "react", "react", "react"])
    step(page, 0).locator(".child").click()
    expect(page.locator("h1")).to_have_text("Part 1 of: Audit the accounts.")
    step(page, 1).locator(".child").click()
    expect(page.locator(".answer")).to_contain_text("5 for planner 1")
    expect(page.locator(".facts")).to_contain_text("Started by planner at step 1")
    page.locator(".member").first.click()
    expect(page.locator("h1")).to_have_text("Audit the accounts.")


def test_the_diff_aligns_the_transcripts_where_they_part(page, site):
    page.goto(f"{site.url}/diff?a=no-fix&b=fix")
    sides = page.locator("#parting .side")
    expect(sides).to_contain_text(["The index is one too high.", "It should return their mean."])
    expect(page.locator(".setting .added").first).to_have_text("+Think before you edit.")
    expect(page.locator(".pair", has_text="tools that the other lacks")).to_contain_text(
        "todo_write"
    )
    page.goto(f"{site.url}/diff?a=long&b=long")
    page.get_by_role("button", name="Show 100 shared steps").click()
    expect(page.locator(".aligned .pair")).to_have_count(16)


def test_qita_replay_plays_and_scrubs(page, logdir):
    command = [sys.executable, "-m", "qitos.qita", "replay", "--run", logdir / "fix", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            page.goto(re.search(r"http://[\d.:]+", process.stdout.readline())[0])
            current = page.locator(".step.current")
            expect(current).to_contain_text("First I will read the function.")
            page.get_by_role("slider").fill("3")
            expect(current).to_contain_text("2 checks passed")
            page.get_by_label("Speed").select_option("8")
            page.get_by_role("button", name="Play").click()
            expect(current).to_contain_text("both checks pass")
            expect(page.get_by_role("button", name="Play")).to_be_visible()
        finally:
            process.terminate()


def test_a_legacy_trace(page, site):
    page.goto(f"{site.url}/run?id=legacy#step-0")
    expect(page.locator(".facts .outcome")).to_have_text("stopped")
    expect(step(page, 0)).to_contain_text("division by zero")
    expect(step(page, 1)).to_contain_text("returned4.5")
    step(page, 0).get_by_role("button", name="Request").click()
    expect(page.locator(".message .role")).to_have_text(["system", "user", "reply"])
    expect(page.get_by_role("button", name="Fork")).to_have_count(0)


def test_an_export_works_offline(page, logdir, tmp_path):
    shutil.copytree(logdir / "screens", tmp_path / "screens")
    address = exported(tmp_path / "screens", tmp_path)
    shutil.rmtree(tmp_path / "screens")
    page.context.set_offline(True)
    page.goto(f"{address}#step-1")
    expect(step(page, 1).locator("img")).to_have_js_property("naturalWidth", 64)
    step(page, 1).get_by_role("button", name="Request").click()
    expect(page.locator(".message img")).to_have_js_property("naturalWidth", 64)
    assert str(tmp_path) not in (tmp_path / "run.html").read_text()


def test_markup_in_a_trace_stays_text_everywhere(page, site, tmp_path):
    paths = ["/", "/run?id=hostile", "/replay?id=hostile", "/diff?a=hostile&b=hostile-too"]
    for address in [*(site.url + p for p in paths), exported(site.logdir / "hostile", tmp_path)]:
        page.goto(address)
        expect(page.locator(".step, tbody tr, #parting").first).to_be_visible()
        for name in ("Request", "State"):
            for button in page.get_by_role("button", name=name).all()[:1]:
                button.click()
                expect(page.locator(".panel").first).to_contain_text(scenes.ATTACK)
        expect(page.locator("main")).to_contain_text(scenes.ATTACK)
        expect(page.locator("main script, main img")).to_have_count(0)
        assert page.evaluate("window.attacked") is None


def test_a_live_run_updates_the_board_and_its_page(page, tmp_path):
    has_begun, may_end = threading.Event(), threading.Event()

    @function_tool
    def wait() -> str:
        has_begun.set()
        may_end.wait(60)
        return "released"

    agent = ReActAgent(llm=scripted("Action: wait()", "Final Answer: Over."), toolset=[wait])
    worker = threading.Thread(target=scenes.run, args=(tmp_path, "live", agent, "Wait for it."))
    with serving(tmp_path) as site:
        page.goto(site.url)
        expect(page.locator(".empty")).to_contain_text("no runs")
        worker.start()
        try:
            assert has_begun.wait(60)
            expect(page.locator("tbody .outcome")).to_have_text("running")
            page.get_by_role("link", name="Wait for it.").click()
            expect(step(page, 0)).to_contain_text("running…")
        finally:
            may_end.set()
            worker.join()
        expect(page.locator(".answer")).to_contain_text("Over.")
        expect(step(page, 0)).to_contain_text("released")
        expect(page.locator(".facts .outcome")).to_have_text("completed")
        page.goto("about:blank")


def test_an_experiment_is_a_grid_whose_flips_link_to_diffs(page, tmp_path):
    arms = {"plain": ["nn", "yy", "yy", "n!"], scenes.ATTACK: ["yy", "yy", "nn", "nn"]}
    scenes.experiment(tmp_path / "trial", arms)
    with serving(tmp_path) as site:
        page.goto(site.url)
        page.get_by_role("link", name="trial", exact=True).click()
        expect(page.locator(".grid th")).to_have_text(["Task", "plain", scenes.ATTACK])
        expect(page.locator(".grid .trial")).to_have_text(list("××✓✓✓✓✓✓✓✓×××!××"))
        expect(page.locator(".interval circle").first).to_have_attribute("cx", "50%")
        expect(page.locator(".interval .range")).to_have_count(3)
        page.get_by_role("button", name="Flipped").click()
        expect(page.locator(".grid tbody td:first-child")).to_have_text(["task-1", "task-3"])
        page.get_by_role("link", name="better").click()
        expect(page.locator(".contender a")).to_have_text(["bad", "good"])
        expect(page.locator("#parting")).to_contain_text("Step 1")
