import shutil

import pytest
from playwright.sync_api import sync_playwright
from qita import scenes
from qita.serving import serving

import qitos
from qitos.kit import ReActAgent
from support.programs import require_program

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def logdir(tmp_path_factory):
    """One run of each kind. Tests only read it."""
    folder = tmp_path_factory.mktemp("qita") / "runs"
    scenes.coding_fix(folder)
    scenes.coding_fix(folder, "no-fix", succeeds=False)
    for scene in (scenes.repaired, scenes.compacted, scenes.screenshots, scenes.team):
        scene(folder)
    scenes.hostile(folder)
    scenes.hostile(folder, "hostile-too", scenes.ESCAPES + "\n" + scenes.ATTACK)
    scenes.sums(folder, "long", *range(100), task="Count to a hundred.")
    qitos.fork(scenes.sums(folder, "sums", 1, 2, 3), step=2, trace_prefix="forked")
    first = scenes.run(folder, "turn-1", ReActAgent(llm=lambda _: "Final Answer: Hi."), "Hello.")
    second = ReActAgent(llm=lambda _: "Final Answer: Bye.")
    scenes.run(folder, "turn-2", second, "Goodbye.", continue_from=first)
    shutil.copytree(scenes.LEGACY_RUN, folder / "legacy")
    (scenes.sums(folder, "broken", 1) / "manifest.json").write_text('{"format_ver')
    return folder


@pytest.fixture(scope="session")
def site(logdir):
    with serving(logdir) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    """Any console error, and any request to another host, fails the test."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page, problems = context.new_page(), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    ours = ("http://127.0.0.1:", "file:", "data:")
    page.on("request", lambda request: request.url.startswith(ours) or problems.append(request.url))
    yield page
    context.close()
    assert problems == []
