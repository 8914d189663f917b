"""An image in a task reaches the model as an image, however it was given."""

import json
from pathlib import Path

import pandas
import pytest
from click.testing import CliRunner

import qitos
from qitos import ConfigError, Task, TaskResource, recipes
from qitos.cli._main import cli
from qitos.kit import ReActAgent
from qitos.models import OpenAICompatibleModel
from qitos.sdk import create, image_part, is_image_part
from support.agents import Recorder, react, run
from support.cli import write_config
from support.http import completion, serve

PNG, JPEG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)), b"\xff\xd8\xff\xe0 not much of one"
PART = image_part(PNG)
ENCODED = PART["image_url"]["url"][22:]


@pytest.fixture(autouse=True)
def cat(_in_temporary_folder):
    Path("cat.png").write_bytes(PNG)


def images_in(messages):
    contents = [m["content"] if isinstance(m["content"], list) else [m] for m in messages]
    parts = [part for content in contents for part in content]
    assert ENCODED not in str([part for part in parts if not is_image_part(part)])
    return list(filter(is_image_part, parts))


@pytest.mark.parametrize(
    "given",
    [
        lambda: {"task": "What?", "images": ["cat.png"]},
        lambda: {"task": Task("t", "What?", images=[PNG])},
        lambda: {"task": Task("t", "What?", images=Path("cat.png"))},
        lambda: {"task": Task("t", "What?", inputs={"picture": PART})},
        lambda: {"task": Task("t", "What?", resources=[TaskResource("image", "cat.png")])},
    ],
)
def test_it_is_shown_once_stored_once_and_replayed_without_its_file(given):
    agent = react("Action: add(a=1, b=1)", "Final Answer: A cat.")
    result = run(agent, **given())
    assert [images_in(request) for request in agent.llm.requests] == [[PART], [PART]]
    assert [path.read_bytes() for path in Path(result.run_dir, "assets").iterdir()] == [PNG]
    assert ENCODED not in Path(result.run_dir, "manifest.json").read_text()
    Path("cat.png").unlink()
    assert qitos.rerun(result.run_dir, agent).matched
    qitos.fork(result.run_dir, agent, step=1)
    assert images_in(agent.llm.requests[-1]) == [PART]


@pytest.mark.parametrize("toolset", [[], ["math"]])
@pytest.mark.parametrize(
    "kind",
    [
        "SelfRefineAgent",
        "ReflexionAgent",
        "LATSAgent",
        "MoAOrchestrator",
        "MagenticOneOrchestrator",
    ],
)
def test_every_call_of_a_recipe_sees_it(kind, toolset):
    agent = getattr(recipes, kind)(llm=Recorder("Final Answer: A cat. Score: 1"), toolset=toolset)
    assert agent.run(Task("t", "What?", inputs={"picture": PART}), trace=False)
    assert all(images_in(request) == [PART] for request in agent.llm.requests)


def test_the_judge_critic_sees_it():
    judge = Recorder("Score: 1")
    critics = [create("critic", {"use": "judge", "llm": judge})]
    react("Final Answer: A cat.").run("What?", images=[PNG], critics=critics, trace=False)
    assert images_in(judge.requests[0]) == [PART]


def test_what_cannot_be_shown_is_refused():
    Path("cat.svg").write_text("<svg/>")
    for image, cause in [
        ("dog.png", "no image file"),
        ("cat.svg", "not PNG"),
        (PNG + bytes(15_000_000), "over 15 MB"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            Task("t", "What?", images=[image])
    blind = OpenAICompatibleModel("m", base_url="http://127.0.0.1:9/v1", takes_images=False)
    with pytest.raises(ConfigError, match="takes_images"):
        ReActAgent(llm=blind).run("What?", images=["cat.png"])


def test_the_command_line_sends_each_under_its_real_type():
    Path("misnamed.png").write_bytes(JPEG)
    with serve(lambda request: completion("Two cats.")) as server:
        config = write_config(model={"use": "vllm", "model": "m", "base_url": server.url})
        command = ["run", config, "What?", "--json", "--image", "cat.png", "--image"]
        assert CliRunner().invoke(cli, [*command, "misnamed.png"]).exit_code == 0
        assert CliRunner().invoke(cli, [*command, "dog.png"]).exit_code == 2
    [request] = server.requests
    assert images_in(request.json["messages"]) == [PART, image_part(JPEG, "image/jpeg")]


def tasks_of(path, **options):
    return [s.task for s in create("benchmark", {"use": "file", "path": path, **options}).samples()]


@pytest.mark.parametrize(
    ("row", "options", "objective", "images"),
    [
        ({"question": "What?", "Image": "../cat.png"}, {}, "What?", [PART]),
        ({"question": "What?", "images": "../cat.png | ../cat.png"}, {}, "What?", [PART, PART]),
        ({"question": "What?", "images": [PART["image_url"]["url"]]}, {}, "What?", [PART]),
        (
            {"question": "What?", "scan": "../cat.png"},
            {"fields": {"images": "scan"}},
            "What?",
            [PART],
        ),
        ({"question": [{"type": "text", "text": "What?"}, PART]}, {}, "What?", [PART]),
        ({"id": 1, "scan": PART}, {"template": "Read {scan}."}, "Read [image].", [PART]),
        ({"question": "What?", "image": "python:3.12"}, {}, "What?", []),
    ],
)
def test_a_task_file_gives_images(row, options, objective, images):
    Path("exam").mkdir()
    Path("exam/tasks.jsonl").write_text(json.dumps(row))
    [task] = tasks_of("exam/tasks.jsonl", **options)
    assert (task.objective, task.images) == (objective, images)


def test_images_stored_in_a_data_set_and_one_that_is_missing():
    rows = {"question": ["What?", "Why?"], "image": [{"bytes": PNG, "path": "1.png"}, None]}
    pandas.DataFrame(rows).to_parquet("tasks.parquet")
    assert [task.images for task in tasks_of("tasks.parquet")] == [[PART], []]
    Path("tasks.csv").write_text("question,image\nWhat?,cat.png\nWhy?,\nWho?,dog.png\n")
    with pytest.raises(ConfigError, match=r'tasks.csv:4: There is no image file "dog.png"'):
        tasks_of("tasks.csv")
