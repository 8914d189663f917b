"""The page of one run, in Chromium: keys, panels, live updates and finding."""

import json
import re
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect
from qita import scenes
from qita.browsing import clipboard, exported, step
from qita.serving import serving

import qitos
from qitos import function_tool
from qitos.cli._main import cli
from qitos.config import Config
from qitos.core.message import image_part
from qitos.kit import ReActAgent
from qitos.tracing import TraceWriter
from support.cli import scripted
from support.http import Reply, completion, serve

CURRENT = re.compile("current")
HANGS = """
import time
from qitos import function_tool
from qitos.kit import ReActAgent
from qitos.tracing import TraceWriter

@function_tool
def wait() -> str:
    print("waiting", flush=True)
    time.sleep(120)

agent = ReActAgent(llm={llm!r}, toolset=["math", wait])
agent.run("Wait.", trace=TraceWriter("runs", "killed"))
"""


def test_a_killed_run_goes_on_when_it_is_resumed_and_its_panels_stay_open(page, tmp_path):
    @function_tool
    def wait() -> str:
        return "never called again"

    thought = "Thought: " + "One line.\n" * 30
    llm = scripted("Action: add(a=1, b=2)", f"{thought}Action: wait()", "Final Answer: Over.")
    command = [sys.executable, "-c", HANGS.format(llm=llm)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process, serving(tmp_path) as site:
        try:
            assert process.stdout.readline() == b"waiting\n"
            page.goto(f"{site.url}/run?id=runs/killed#step-1")
            step(page, 1).get_by_role("button", name="Show all 30 lines").click()
            page.keyboard.press("r")
            step(page, 1).locator("[data-role=system] summary").click()
            page.get_by_text("3 tools").click()
            expect(step(page, 1)).to_contain_text("running…")
        finally:
            process.kill()
        expect(page.locator(".facts .outcome")).to_have_text("interrupted")
        expect(step(page, 1)).to_contain_text("The run ended during this step.")
        qitos.resume("runs/killed", ReActAgent(llm=llm, toolset=["math", wait]))
        expect(step(page, 2)).to_contain_text("Over.")
        expect(page.locator(".facts .outcome")).to_have_text("completed")
        expect(step(page, 1).locator(".unfinished")).to_have_count(0)
        expect(step(page, 1).locator("[data-role=system] .content")).to_be_visible()
        expect(step(page, 1).get_by_role("button", name="Show all 30 lines")).to_have_count(0)
        expect(page.get_by_text("add, multiply, wait")).to_be_visible()
        expect(page.get_by_text("3 tools")).to_be_focused()
        page.goto("about:blank")


def test_a_stopped_runs_replay_learns_of_a_resume(page, tmp_path):
    run_dir = scenes.sums(tmp_path, "short", 1, 2, 3, max_steps=2)
    with serving(tmp_path) as site:
        page.goto(f"{site.url}/replay?id=short&panel=request#step-1")
        expect(page.locator(".position")).to_have_text("Step 1 of 1")
        qitos.resume(run_dir, max_steps=9)
        expect(page.locator(".position")).to_have_text("Step 1 of 3")
        expect(step(page, 1).locator(".request")).to_be_visible()
        page.goto("about:blank")


def test_keys_act_on_the_step_in_sight_and_the_address_says_which(page, site):
    page.goto(f"{site.url}/run?id=long")
    step(page, 20).evaluate("card => card.scrollIntoView()")
    page.keyboard.press("r")
    expect(page.locator(".request")).to_have_count(1)
    expect(step(page, 20).locator(".request")).to_be_in_viewport()
    expect(page).to_have_url(re.compile(r"panel=request#step-20$"))
    page.reload()
    expect(step(page, 20).locator(".request")).to_be_in_viewport()
    step(page, 8).evaluate("card => card.scrollIntoView()")
    page.keyboard.press("j")
    expect(step(page, 9)).to_have_class(CURRENT)
    expect(page).to_have_url(re.compile(r"id=long#step-9$"))


def test_copy_json_gives_the_body_that_the_server_got(page, tmp_path):
    @function_tool(name="screen.look")
    def look() -> dict:
        """Look at the screen."""
        return {"screen": image_part(scenes.png(9))}

    def answer(request):
        if "top_p" in request.json:
            error = {"message": "Unsupported.", "param": "top_p", "code": "unsupported_parameter"}
            return Reply({"error": error}, 400)
        function = {"name": request.json["tools"][0]["function"]["name"], "arguments": "{}"}
        call = {"id": "c1", "type": "function", "function": function}
        is_first = len(request.json["messages"]) < 3
        return completion(tool_calls=[call]) if is_first else completion("Grey.")

    with serve(answer) as server:
        llm = {"use": "openai-compatible", "base_url": server.url, "model": "any", "top_p": 0.5}
        llm |= {"seed": 2**63 - 1, "system_prompt": "Be brief.", "extra_body": {"top_k": 5}}
        agent = ReActAgent("Look first.", llm=llm, toolset=[look])
        run_dir = scenes.run(tmp_path, "asks", agent, "What colour?", protocol="native_tools_v1")
    sent = server.requests[-1].json
    assert "data:image/png" in json.dumps(sent) and {"tools", "top_k", "seed"} <= sent.keys()
    with serving(tmp_path) as site:
        for address in (f"{site.url}/run?id=asks&", f"{exported(run_dir, tmp_path)}?"):
            page.goto(f"{address}panel=request#step-1")
            page.get_by_role("button", name="Copy JSON").click()
            assert json.loads(clipboard(page)) == sent


def test_the_fork_command_of_a_child_agents_step_runs(page, tmp_path):
    helper = {"description": "Adds.", "toolsets": ["math"]}
    helper["model"] = scripted("Action: add(a=1, b=2)", "Final Answer: 3")
    replies = ["Action: add(a=0, b=0)", "Action: delegate_to_adder(task='1+2')", "Final Answer: 3"]
    config = {"model": scripted(*replies), "toolsets": ["math"]}
    config["team"] = {"members": {"adder": helper}}
    Config(config).run("Add.", trace=TraceWriter(tmp_path / "my runs", "lead"))
    with serving(tmp_path / "my runs") as site:
        page.goto(f"{site.url}/run?id=lead")
        step(page, 1).locator(".child").click()
        step(page, 0).get_by_role("button", name="Fork").click()
        expect(page.locator(".hint")).to_contain_text("forks the topmost run at step 1")
        _, *arguments = shlex.split(page.locator(".panel code").first.inner_text())
        page.goto("about:blank")
    done = CliRunner().invoke(cli, arguments)
    assert done.exit_code == 0, done.output
    (fork,) = (tmp_path / "my runs").glob("*fork*")
    assert len(list(fork.glob("children/*"))) == 1


@pytest.mark.parametrize("view", ["replay", "run"])
def test_screenshots_that_load_late_do_not_move_the_step(page, tmp_path, view):
    scenes.screenshots(tmp_path, picture=lambda x: scenes.png(x, 1280, 800), clicks=range(12))
    held = []
    page.route("**/image?*", lambda route: held.append(route))
    with serving(tmp_path) as site:
        page.goto(f"{site.url}/{view}?id=screens#step-8", wait_until="commit")
        expect(step(page, 8)).to_have_class(CURRENT)
        place = step(page, 8).bounding_box()
        page.unroute("**/image?*")
        expect(step(page, 8).locator("img")).to_have_js_property("naturalWidth", 1280)
        expect(step(page, 7).locator("img")).to_have_js_property("naturalWidth", 1280)
        assert held and step(page, 8).bounding_box() == place
        expect(step(page, 8)).to_be_in_viewport(ratio=0.9)
        page.goto("about:blank")


def test_a_run_that_crashed_shows_its_traceback(page, tmp_path):
    class Crashes(ReActAgent):
        def reduce(self, state, observation, decision):
            try:
                return {}[scenes.ATTACK]
            except KeyError as error:
                raise RuntimeError("The state is lost.") from error

    run_dir = scenes.run(tmp_path, "crash", Crashes(llm=scripted("Final Answer: 1")), "Go.")
    page.goto(exported(run_dir, tmp_path))
    traceback = page.locator(".traceback")
    expect(traceback).to_contain_text(re.compile(r'test_run_page.py", line \d+, in reduce'))
    expect(traceback).to_contain_text("RuntimeError: The state is lost.")
    traceback.get_by_role("button").click()
    expect(traceback).to_contain_text(f"KeyError: '{scenes.ATTACK}'")


def test_a_terminals_codes_show_as_colours_and_large_numbers_whole(page, tmp_path):
    @function_tool
    def check(what: str) -> dict:
        report = "\x1b[1;31mFAILED\x1b[0m test_a \x1b[2K\x1b]8;;file:///a\x07[x]"
        return {"stdout": report, "parts": [{"text": report}], "source": "\\u001b[0m", "n": 7**30}

    llm = scripted("Action: check(what='\x1b[32mall')", "Final Answer: \x1b[32mok\x1b[m")
    scenes.run(tmp_path, "colours", ReActAgent(llm=llm, toolset=[check]), "\x1b[34mCheck.")
    with serving(tmp_path) as site:
        for path in ("/", "/search?q=failed+test_a", "/run?id=colours"):
            page.goto(site.url + path)
            expect(page.locator("main")).to_contain_text("Check.")
            assert not re.search(r"\x1b|\[\d*;?3\dm", page.locator("main").inner_text())
        expect(step(page, 0).locator("pre").first).to_have_text("FAILED test_a [x]")
        expect(page.get_by_text("FAILED", exact=True)).to_have_count(2)
        expect(page.get_by_text("FAILED", exact=True).first).to_have_css(
            "color", "rgb(197, 48, 58)"
        )
        expect(step(page, 0)).to_contain_text(f"source\\u001b[0mn{7**30}")
        page.goto("about:blank")


def test_the_diff_shows_a_user_turn_that_differs_and_no_workspace(page, tmp_path):
    for name in ("quick", "careful"):
        (tmp_path / name).mkdir()
        scenes.advised(tmp_path / "runs", name, f"Be {name}.", workspace=tmp_path / name)
    with serving(tmp_path / "runs") as site:
        page.goto(f"{site.url}/diff?a=quick&b=careful")
        expect(page.locator("h1")).to_have_text("The two runs took the same steps.")
        expect(page.locator(".setting .line:not(.same)")).to_have_text(
            ["-Be quick.", "+Be careful."]
        )
        expect(page.locator(".shared").first).to_be_visible()


@pytest.mark.parametrize("is_exported", [False, True])
def test_finding_in_a_run_reaches_steps_that_are_not_loaded(page, site, tmp_path, is_exported):
    served = f"{site.url}/run?id=long"
    page.goto(exported(site.logdir / "long", tmp_path) if is_exported else served)
    expect(page.locator(".chart").first).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("NEXT is 7")
    page.keyboard.press("Enter")
    expect(page.locator(".finder p")).to_have_text("1 of 11 matches")
    page.keyboard.press("Shift+Enter")
    expect(step(page, 79)).to_be_in_viewport()
    assert "Next is 7" in page.evaluate("[...CSS.highlights.get('found')].map(String)")
    page.keyboard.press("Escape")
    page.keyboard.press("j")
    expect(page).to_have_url(re.compile(r"find=NEXT\+is\+7#step-80$"))


def test_a_search_of_the_folder_leads_to_the_step_and_opens_what_hides_it(page, tmp_path):
    @function_tool
    def read() -> str:
        return "filler\n" * 9000 + f"the {scenes.ATTACK} needle\n" + "filler\n" * 50

    llm = scripted("Action: add(a=1, b=2)", "Action: read()", "Final Answer: ok")
    scenes.run(tmp_path, "found", ReActAgent(llm=llm, toolset=["math", read]), scenes.ATTACK)
    scenes.sums(tmp_path, "other", 1)
    with serving(tmp_path) as site:
        page.goto(site.url)
        page.keyboard.press("/")
        page.keyboard.type("needle")
        page.get_by_role("link", name="Look inside the transcripts.").press("Enter")
        expect(page.locator(".hit")).to_contain_text(["step 1 result"])
        page.get_by_label("Search transcripts").fill(f"{scenes.ATTACK} needle")
        page.keyboard.press("Enter")
        expect(page.locator(".hit mark")).to_have_text(f"{scenes.ATTACK} needle")
        assert page.locator("main script, main img").count() == 0
        page.go_back()
        expect(page.locator(".hit mark")).to_have_text("needle")
        page.keyboard.press("Escape")
        page.keyboard.press("j")
        page.keyboard.press("Enter")
        page.wait_for_url("**/run?*")
        expect(step(page, 1)).to_contain_text("needle")
        top = page.evaluate("[...CSS.highlights.get('found')][0].getBoundingClientRect().top")
        assert 44 < top < 720 and page.evaluate("window.attacked") is None
        page.goto("about:blank")
