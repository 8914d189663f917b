import base64
import io
import json
import re
import threading
import time
from contextlib import closing

import psutil
import pytest
from PIL import Image

import qitos
from qitos.core.errors import EnvError, ToolError
from qitos.core.message import content_text
from qitos.core.model import ModelResponse
from qitos.kit import DesktopEnv, ReActAgent
from qitos.kit.toolset import computer_use_tools
from support.agents import run_tools

pytestmark = pytest.mark.usefixtures("desktop_programs")

# More foreign characters than there are keys to borrow.
TEXT = "Grüße, Élise! <a+b> Привет 😀\n\t" + "".join(map(chr, range(0x4E00, 0x4E40)))


def find(tree, **wanted):
    def matches(control):
        return all(value in control.get(key, ()) for key, value in wanted.items())

    return next(filter(matches, tree), None)


def centre(control):
    return control and {"x": control["x"], "y": control["y"]}


def editor(tree):
    return find(tree, role="text", states="editable")


def saving_model(messages, **options):
    """Reads the accessibility tree in its prompt, and waits for each control that it needs."""
    turns = [content_text(m["content"]) for m in messages if m["role"] == "user"]
    tree = json.loads(re.findall(r"^accessibility_tree: (.*)", "\n".join(turns), re.M)[-1])
    naming = find(tree, name="Save As") and find(tree, role="text", states="focused")
    plan = [
        ("click", centre(editor(tree))),
        ("type_text", {"text": TEXT}),
        ("click", find(tree, text=TEXT) and centre(find(tree, role="menu", name="File"))),
        ("click", centre(find(tree, role="menu item", name="Save As"))),
        ("type_text", naming and "text" not in naming and {"text": "note.txt"}),
        ("click", find(tree, text="note.txt") and centre(find(tree, role="button", name="Save"))),
        ("done", find(tree, role="frame", name="note.txt") and {"answer": "Saved."}),
    ]
    called = [c["function"]["name"] for m in messages for c in m.get("tool_calls") or ()]
    name, args = plan[len(called) - called.count("wait")]
    if not args:
        name, args = "wait", {"duration": 0.1}
    call = {"type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
    return ModelResponse("", tool_calls=[call])


@pytest.mark.parametrize("provider", ["xvfb", "container"])
def test_an_agent_saves_a_file_in_mousepad_and_reruns_offline(
    provider, workspace, request, monkeypatch
):
    env = {
        "use": "desktop",
        "provider": provider if provider == "xvfb" else request.getfixturevalue("full_container"),
        "apps": ["mousepad"],
        "screen_size": [1440, 900],
        "max_screenshot_size": [640, 640],
        "settle": 0.1,
    }
    agent = ReActAgent(llm=saving_model, toolset=["computer-use"], model_protocol="native_tools_v1")
    result = agent.run("Save a note.", 60, True, env=env, workspace=str(workspace))

    assert (result.state.stop_reason, result.final_result) == ("final", "Saved."), result.error
    assert (workspace / "note.txt").read_text() == TEXT
    seen = result.records[0].observation["env"]
    png = base64.b64decode(seen["screenshot"]["image_url"]["url"].partition(",")[2])
    assert list(Image.open(io.BytesIO(png)).size) == seen["screenshot_size"] == [640, 400]

    (workspace / "note.txt").unlink()
    monkeypatch.setenv("PATH", "")
    assert qitos.rerun(result.run_dir, agent, env=env, workspace=str(workspace)).matched
    assert not (workspace / "note.txt").exists()


class User:
    def __init__(self, env):
        self.env, self.tools = env, computer_use_tools()

    def __getattr__(self, name):
        return lambda **args: self.tools.call(name, {"env": self.env}, **args)

    def sees(self, condition):
        deadline = time.monotonic() + 30
        while not (found := condition(tree := self.env.observe().data["accessibility_tree"])):
            assert time.monotonic() < deadline, json.dumps(tree)
        return found

    def reads(self, pattern):
        self.sees(lambda tree: re.fullmatch(pattern, (editor(tree) or {}).get("text", ""), re.S))


def test_every_action_has_its_effect(workspace):
    with closing(DesktopEnv("xvfb", workspace, apps=["mousepad"], settle=0)) as env:
        env.reset()
        user = User(env)
        area = user.sees(lambda tree: find(tree, role="text", states="focused"))
        left, top = area["x"] - area["size"][0] // 2 + 2, area["y"] - area["size"][1] // 2 + 8

        user.type_text(text="one two")
        user.key_down(key="shift")
        user.press_key(key="x")
        user.key_up(key="shift")
        user.press_key(key="é")
        user.reads("one twoXé")

        # Keys must not overtake clicks that a slow window manager is holding.
        (manager,) = [p for p in psutil.Process().children(True) if p.name() == "openbox"]
        manager.suspend()
        threading.Timer(0.2, manager.resume).start()
        user.double_click(x=left + 8, y=top)
        user.type_text(text="1")
        user.reads("1 twoXé")

        user.move_to(x=left + 300, y=top)
        user.drag_to(x=left, y=top)
        user.type_text(text="dragged")
        user.reads("dragged")

        user.move_to(x=left + 200, y=top)
        user.mouse_down()
        user.move_to(x=left, y=top)
        user.mouse_up()
        user.type_text(text="held")
        user.reads("held")

        user.hotkey(keys='["ctrl", "A"]')
        user.type_text(text="\n" * 50)
        user.reads("")
        user.scroll(dy=30)
        user.click(x=left + 100, y=top)
        user.type_text(text="up")
        user.reads("up\n{50}")

        user.right_click()
        user.sees(lambda tree: find(tree, role="menu item", name="Select All"))


def test_bad_actions_go_back_to_the_model(workspace):
    refusals = {
        "outside the screenshot, which is 100x50": ("click", {"x": 100, "y": 0}),
        "outside the screenshot.": ("move_to", {"x": -1, "y": 0}),
        "both x and y": ("click", {"x": 1}),
        "num_clicks must be": ("click", {"num_clicks": 0}),
        "no key named 'exec'": ("hotkey", {"keys": ["ctrl", "exec"]}),
        "at least one key": ("hotkey", {"keys": []}),
        "cannot be typed": ("type_text", {"text": "a\0"}),
        "length of text": ("type_text", {"text": "a" * 10_001}),
        "duration must be": ("wait", {"duration": 1e9}),
    }
    env = DesktopEnv("xvfb", workspace, screen_size=(100, 50), settle=0, accessibility=False)
    results = run_tools("computer-use", *refusals.values(), ("hotkey", {"keys": "ctrl++"}), env=env)
    for message, result in zip(refusals, results, strict=False):
        assert message in result["error"]
    assert results[-1] == {"status": "success"}


def test_a_display_is_used_only_when_named(workspace, monkeypatch):
    """The first desktop stands in for the user's own."""

    def pointer(env):
        return env.get_ops("process").run(["xdotool", "getmouselocation"]).stdout.split()[:2]

    with closing(DesktopEnv("xvfb", workspace, screen_size=(200, 100), settle=0)) as users:
        users.reset()
        for name in ("DISPLAY", "XAUTHORITY"):
            monkeypatch.setenv(name, users.variables[name])
        monkeypatch.delenv("DBUS_SESSION_BUS_ADDRESS", raising=False)
        monkeypatch.setenv("AT_SPI_BUS_ADDRESS", users.variables["AT_SPI_BUS_ADDRESS"])

        move = ("send_terminal_keys", {"keystrokes": "xdotool mousemove 1 1\n", "duration_sec": 30})
        private = DesktopEnv("xvfb", workspace, screen_size=(64, 64), settle=0)
        results = run_tools(
            ["computer-use", "terminal"], ("move_to", {"x": 2, "y": 2}), move, env=private
        )
        assert results[1]["returncode"] == 0 and pointer(users) == ["x:100", "y:50"]

        named = DesktopEnv({"use": "display", "display": users.variables["DISPLAY"]}, settle=0)
        calls = [("move_to", {"x": 7, "y": 9}), ("type_text", {"text": "é"})]
        assert run_tools("computer-use", *calls, env=named) == [{"status": "success"}] * 2
        assert pointer(users) == ["x:7", "y:9"]


def test_an_app_that_is_missing_is_named(workspace):
    with pytest.raises(EnvError, match='"no-such-editor" opened no window'):
        DesktopEnv("xvfb", workspace, apps=["no-such-editor"], screen_size=(64, 64)).reset()


def test_gui_tools_need_gui_ops():
    with pytest.raises(ToolError, match='"gui" ops'):
        computer_use_tools().call("click", x=1, y=1)
