from pathlib import Path

import pytest
from PIL import Image

from qitos import tool
from qitos.core.interactive import GuiAction
from qitos.core.message import content_text, image_part, is_image_part
from qitos.core.model import Model, ModelProfile, ModelResponse
from qitos.kit import ReActAgent, ScreenshotEnv

COLOURS = ["red", "green", "blue", "black", "white"]


class Recording(Model):
    def __init__(self, replies, takes_images=True):
        self.replies, self.takes_images, self.requests = replies, takes_images, []

    @property
    def profile(self):
        return ModelProfile("recording", takes_images=self.takes_images)

    def generate(self, messages, **options):
        self.requests.append(messages)
        return ModelResponse(self.replies[len(self.requests) - 1])


def images_in(messages):
    contents = (m["content"] for m in messages if isinstance(m["content"], list))
    return [part for content in contents for part in content if is_image_part(part)]


@tool
def paint(colour: str):
    Image.new("RGB", (32, 32), colour).save("screen.png")
    return "painted"


def test_images_reach_the_model_and_are_stored_once_and_old_ones_go_first():
    parts = {}
    for colour in reversed(COLOURS):
        paint(colour)
        parts[colour] = image_part(Path("screen.png").read_bytes())
    shown = [*COLOURS[1:], "red"]
    model = Recording([*(f'Action: paint(colour="{c}")' for c in shown), "Final Answer: seen"])
    agent = ReActAgent(llm=model, toolset=[paint])
    result = agent.run("Watch.", return_state=True, env=ScreenshotEnv("screen.png"))

    assert images_in(model.requests[0]) == [parts["red"]]
    assert images_in(model.requests[-1]) == [parts[colour] for colour in shown[-3:]]
    assert len(model.requests[-1]) == 2 + 2 * len(shown)  # the turns themselves are all kept
    assert len(list(Path(result.run_dir, "assets").rglob("*.png"))) == len(COLOURS)
    assert "base64" not in Path(result.run_dir, "events.jsonl").read_text()


def test_a_text_only_model_gets_the_text_and_the_tree():
    paint("red")
    model = Recording(["Action: click(x=3, y=4.4)", 'Action: fail(reason="No luck.")'], False)
    env = ScreenshotEnv("screen.png", text="A login page", accessibility_tree={"role": "button"})
    result = ReActAgent(llm=model, toolset=["computer-use"]).run("Log in.", 5, True, env=env)

    assert not images_in(model.requests[-1])
    turn = content_text(model.requests[0][-1]["content"])
    assert "A login page" in turn and '"role": "button"' in turn
    assert env.actions == [GuiAction("click", 3, 4)]
    assert (result.state.stop_reason, result.final_result) == ("agent_condition", None)
    assert result.state.metadata["failure_reason"] == "No luck." and not result.task_result.success


@pytest.mark.parametrize(
    ("size", "message"), [(None, "is not a file"), (0, "is not a PNG"), (10**9, "over 14 MB")]
)
def test_a_bad_image_stops_the_run_before_any_model_call(size, message):
    if size is not None:
        with open("screen.png", "wb") as stream:
            stream.truncate(size)
    model = Recording([])
    env = {"use": "screenshot", "screenshot_path": "screen.png"}
    result = ReActAgent(llm=model).run("Look.", return_state=True, env=env)
    assert message in result.error and not model.requests
