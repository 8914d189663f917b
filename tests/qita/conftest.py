import shutil

import pytest
from qita import scenes
from qita.serving import serving

import qitos
from qitos.kit import ReActAgent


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
