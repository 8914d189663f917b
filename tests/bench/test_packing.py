"""An experiment in one file: what it holds, what it must not, and what is refused."""

import io
import json
import lzma
import os
import re
import shutil
import subprocess
import sys
import tarfile
import urllib.request
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from qitos import fork
from qitos.bench import pack_experiment, read_results, run_experiment, unpack_experiment
from qitos.bench._execution.rescoring import score_experiment
from qitos.bench._packing.masking import Mask
from qitos.qita.cli import main as qita
from qitos.sdk import ConfigError, TraceError, shorten
from support.agents import files_of
from support.cli import qitos

KEY = "sk-Zq81vTr4LmX09bYw7Kd2PcHs"
TOOLS = """
from pathlib import Path
from study_words import WORD

def where(times: int) -> str:
    '''Say where this module is.'''
    return f"{WORD} {Path(__file__).resolve()}\\n" * times

def tools():
    return [where]
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Its tools give absolute paths, briefly and at length, and its files hold a key."""
    home = tmp_path_factory.mktemp("packing") / "Zoë Author" / "study"
    (home / "agents").mkdir(parents=True)
    (home / "agents/study_tools.py").write_text(TOOLS)
    (home / "agents/study_words.py").write_text("WORD = 'at'")
    (home / "agents/unused.py").write_text("")
    (home / ".env").write_text(f"STUDY_API_KEY={KEY}\n")
    command = f"pwd | tee here; ln -s here link; ln -s /tmp out; cp '{home}/.env' key; cp key .env"
    calls = ["where(times=1)", "where(times=900)", f"run_command(command={command!r})"]
    config = {
        "model": {
            "use": "scripted",
            "replies": [*(f"Action: {c}" for c in calls), "Final Answer: 2"],
        },
        "toolsets": ["study_tools:tools", "coding"],
        "snapshots": True,
    }
    (home / "agents/agent.json").write_text(json.dumps(config))
    (home / "tasks.csv").write_text("id,question,answer,level\nt1,One,2,easy\nt2,Two,3,hard\n")
    arms = {"plain": {}, "short": {"max_steps": 1}}
    experiment = {"config": "agents/agent.json", "benchmark": "tasks.csv", "arms": arms}
    (home / "e.json").write_text(json.dumps(experiment))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STUDY_API_KEY", KEY)
        patch.setenv("XDG_STATE_HOME", str(home.parent / "state"))
        assert run_experiment(home / "e.json", home / "out").errors == 0
        trial = Path(read_results(home / "out").arms["plain"].trials[0].run_dir)
        fork(trial, step=3)
        fork(trial, step=3, trace_logdir=trial / "why/runs")
        (trial / "why/why.json").write_text('{"format_version": 1}')
        pack_experiment(home / "out", home / "out.zip")
        pack_experiment(home / "out", home / "all.zip", workspaces=True, forks=True)
    return home


def unpacked(archive):
    unpack_experiment(archive, "copy")
    return files_of(Path("copy"))


@pytest.mark.parametrize(
    "command",
    [("report",), ("report", "--json"), ("report", "--csv", "--group-by=level"), ("compare",)],
)
def test_the_archive_gives_what_the_folder_gives(study, bench, command):
    assert bench(*command, study / "out.zip").stdout == bench(*command, study / "out").stdout


def test_arms_of_an_archive_are_compared(study, bench):
    found = bench("compare", f"{study}/out.zip:plain", f"{study}/out.zip:short", "--json")
    assert json.loads(found.stdout)["difference"] == -0.5


def test_it_reruns_to_a_match_with_no_project_and_no_key(study):
    shutil.copy(study / "out.zip", "paper.zip")
    os.mkdir("scratch")
    away = study.rename(study.with_name("away"))
    try:
        command = [sys.executable, "-m", "qitos", "bench", "rerun", "paper.zip"]
        env = {"TMPDIR": os.path.abspath("scratch"), "HOME": os.getcwd()}
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    finally:
        away.rename(study)
    assert done.stdout == "4 of 4 trials matched.\n", done.stderr
    assert not os.listdir("scratch")


@pytest.mark.parametrize("name", ["out.zip", "all.zip"])
def test_it_holds_no_secret_and_no_path_of_the_authors(study, name):
    files = unpacked(study / name)
    assert any("/assets/" in path for path in files)
    for path, content in files.items():
        for private in (KEY, "Author", str(study.parents[1]), sys.prefix):
            assert private.encode() not in path.encode() + content, path


@pytest.mark.parametrize("as_stored", [str, json.dumps, lambda s: json.dumps(json.dumps(s))])
def test_hiding_a_cut_text_gives_what_cutting_the_hidden_text_gives(as_stored):
    """A rerun does the second, and compares it with the first."""
    mask = Mask(["/home/zoë/study"], [])
    lines = "in {0}/a.py, a directory/b.py\n{0}\nand /homework too\n" * 4
    text, hidden = lines.format("/home/zoë/study"), lines.format("/xxxx/xxx/xxxxx")
    for limit in range(80, 240, 2):
        stored, wanted = (as_stored(f"{t}\n{shorten(t, limit)}") for t in (text, hidden))
        assert mask.clean(stored.encode()).decode() == wanted


def test_it_has_the_code_and_the_diagnosis_but_no_fork_or_workspace(study):
    files = unpacked(study / "out.zip")
    assert {path for path in files if path.startswith("project/")} == {
        *("project/e.json", "project/tasks.csv", "project/agents/agent.json"),
        *("project/agents/study_tools.py", "project/agents/study_words.py"),
    }
    assert sum(path.endswith("events.jsonl") for path in files) == 4
    assert sum(path.endswith("why/why.json") for path in files) == 1
    assert not [path for path in files if "workspaces/" in path or "/files/" in path]
    header = json.loads(zipfile.ZipFile(study / "out.zip").read("qitos-pack.json"))
    assert header["format_version"] == 1
    assert {"python", "qitos-core", "qitos-kit"} <= header["versions"].keys()


def test_workspaces_and_forks_are_packed_on_request(study):
    assert sum(path.endswith("events.jsonl") for path in unpacked(study / "all.zip")) == 6
    workspace = min(Path("copy/workspaces").glob("plain*"))
    assert sorted(os.listdir(workspace)) == ["here", "key", "link"]
    assert os.readlink(workspace / "link") == "here"
    assert (workspace / "key").read_text() == "STUDY_API_KEY=[redacted]\n"


def test_qita_reads_the_archive_and_a_run_in_it(study):
    found = CliRunner().invoke(qita, ["search", "study_tools.py", str(study / "out.zip"), "-l"])
    runs = found.stdout.splitlines()
    assert len(runs) == 4
    assert all(run.startswith(f"{study}/out.zip/runs/") for run in runs)
    assert CliRunner().invoke(qita, ["export", "--run", runs[0], "--html", "a.html"]).exit_code == 0


def test_an_unpacked_folder_goes_on_and_is_packed_again(bench, experiment, server, rows):
    bench("run", experiment(), "-o", "out", "--limit", 2)
    assert "2 trials" in bench("pack", "out", "-o", "a.zip").stdout
    assert "qitos bench run a/project/e.json --output a" in bench("unpack", "a.zip").stdout
    bench("run", "a/project/e.json", "-o", "a")
    assert len(server.requests) == 6
    assert [row["success"] for row in rows("a")] == [True] * 3
    bench("pack", "a", "-o", "b.zip")
    assert "3 of 3 trials matched" in bench("rerun", "b.zip").stdout


def test_packing_an_unpacked_folder_changes_nothing(study):
    files = unpacked(study / "out.zip")
    pack_experiment("copy", "again.zip")
    unpack_experiment("again.zip", "again")
    assert files_of(Path("again")) == files


def test_a_folder_that_has_moved_or_lost_its_experiment_file_is_packed(bench, experiment, caplog):
    bench("run", experiment(1), "-o", "out")
    os.renames("out", "old/out")
    assert pack_experiment("old/out", "a.zip").project == ["project/e.json", "project/tasks.csv"]
    os.remove("e.json")
    assert pack_experiment("old/out", "a.zip").project == []
    assert "e.json is not there" in caplog.text
    assert "1 of 1 trial matched" in bench("rerun", "a.zip").stdout


def test_a_trial_whose_files_were_left_out_is_not_scored_or_resumed_without_them(
    bench, scripted, rows
):
    task = {"id": "t", "input": "Look", "target": "done", "files": {"given.txt": "text"}}
    bench("run", scripted([task], fields=["files"]), "-o", "out")
    bench("pack", "out", "-o", "a.zip")
    bench("unpack", "a.zip")
    with pytest.raises(ConfigError, match="packed without --workspaces"):
        score_experiment("a")
    Path("a/results.jsonl").write_text("")  # as if it had been interrupted
    bench("run", "e.json", "-o", "a")
    assert rows("a")[0]["success"]
    assert [path.name for path in Path("a/workspaces").glob("*/*")] == ["given.txt"]


@pytest.mark.parametrize("command", [("fork", "--step=1"), ("why",)])
def test_a_fork_that_needs_snapshots_which_were_left_out_says_so(study, command):
    unpack_experiment(study / "out.zip", "copy")
    run = read_results("copy").arms["plain"].trials[1].run_dir
    refusal = qitos(*command, run).stderr
    assert "snapshots are not in" in refusal and "without --workspaces" in refusal
    assert not [*Path("copy").glob("**/fork_*"), *Path(run).glob("why/runs/*")]


@pytest.mark.parametrize("command", ["why", "fork", "resume"])
def test_a_command_that_needs_a_folder_says_how_to_get_at_an_archive(study, command):
    shutil.copy(study / "out.zip", "a.zip")
    assert "run: qitos bench unpack a.zip" in qitos(command, "a.zip/runs/any").stderr


def test_files_that_were_left_out_do_not_pass_for_files_that_no_tool_can_have_changed(
    bench, scripted, module
):
    source = "from qitos import tool\n@tool\ndef tidy() -> str:\n    'Tidy up.'\n    return 'ok'"
    model = {"use": "scripted", "replies": ["Action: tidy()", "Final Answer: no"]}
    config = {
        "model": model,
        "env": "host",
        "snapshots": False,
        "toolsets": [f"{module(source)}:tidy"],
    }
    task = {"id": "t", "input": "Look", "target": "done", "files": {"given.txt": "text"}}
    bench("run", scripted([task], config=config, fields=["files"]), "-o", "out")
    bench("pack", "out", "-o", "a.zip")
    bench("unpack", "a.zip")
    for folder in ("out", "a"):
        [run] = Path(folder, "runs").iterdir()
        assert '"tidy" may have changed files' in qitos("fork", run, "--step=1").stderr


def test_a_key_in_the_experiment_file_is_not_packed(bench, experiment):
    bench("run", experiment(1), "-o", "out")
    experiment(1, model={"api_key": "sk-Hw72nQp5RtV31xLm8Jc4", "key_file": "key.txt"})
    Path("key.txt").write_text("known to nobody")
    Path("notes.txt").write_text("read by a tool")
    bench("pack", "out", "-o", "a.zip", "--include", "notes.txt")
    files = unpacked("a.zip")
    assert json.loads(files["project/e.json"])["config"]["model"]["api_key"] == "[redacted]"
    assert files["project/notes.txt"] == b"read by a tool"
    assert "project/key.txt" not in files


def test_unpacking_replaces_nothing(study):
    Path("copy").mkdir()
    Path("copy/mine").touch()
    with pytest.raises(ConfigError, match="not empty"):
        unpack_experiment(study / "out.zip", "copy")


def member(name, size=0, link=None, kind=tarfile.SYMTYPE):
    info = tarfile.TarInfo(name)
    info.size = size
    if link:
        info.type, info.linkname = kind, link
    return info.tobuf()


def archive(*members, extra=None, **header):
    header = {"format_version": 1, "files": 2 + len(members), "bytes": 0} | header
    tree = lzma.compress(b"".join(members) + bytes(1024), preset=0)
    entries = {"qitos-pack.json": json.dumps(header), "files.tar.xz": tree}
    with zipfile.ZipFile(content := io.BytesIO(), "w") as zipped:
        for name, data in (entries | {"experiment.json": "", "results.jsonl": ""}).items():
            zipped.writestr(name, data)
        if extra:
            zipped.writestr(extra, "")
    return content.getvalue()


REFUSED = {
    "no zip": (b"a page that says 404", "damaged"),
    "a stray entry": (archive(extra="notes"), "added or removed"),
    "a zip entry above": (archive(extra="../escaped"), "leads outside"),
    "a file above": (archive(member("runs/../../../escaped")), "leads outside"),
    "a link above": (archive(member("a", link="../..")), "leads outside"),
    "two links": (archive(member("b", link="a/.."), member("a", link=".")), "leads outside"),
    "a hard link": (archive(member("a", link="b", kind=tarfile.LNKTYPE)), "is no file"),
    "too large": (archive(bytes=10**11), "100 GB, and the limit is 2 GB"),
    "too many": (archive(files=10**7), "the limit is 1,000,000"),
    "larger than it says": (archive(member("a", 10**11)), "more than it says"),
    "smaller than it says": (archive(files=3), "less than it says"),
    "a long header": (archive(member("a" * 2**21)), "too long"),
    "a later format": (archive(format_version=2), "Upgrade QitOS"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_archive_is_refused_and_leaves_nothing(case):
    content, reason = REFUSED[case]
    Path("bad.zip").write_bytes(content)
    with pytest.raises(TraceError, match=reason):
        unpack_experiment("bad.zip", "inside/copy")
    assert [path for path in Path().rglob("*") if path.name != "inside"] == [Path("bad.zip")]


def test_a_changed_or_missing_byte_is_noticed(study):
    whole = (study / "out.zip").read_bytes()
    for at in range(100, len(whole) * 9 // 10, len(whole) // 10):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            Path("bad.zip").write_bytes(content)
            with pytest.raises(TraceError, match=r"bad\.zip"):
                read_results("bad.zip")


KEEPS_A_PATH = """
from pathlib import Path
from qitos.kit import ReActAgent

class Keeper(ReActAgent):
    def reduce(self, state, observation, decision):
        state.metadata["name"] = state.metadata.setdefault("here", Path(__file__)).name
        return state
"""


def test_a_module_of_tools_is_packed_and_a_hidden_path_keeps_its_type(bench):
    Path("home").mkdir()
    Path("home/path_keeper.py").write_text(KEEPS_A_PATH)
    Path("home/whole_shop.py").write_text("def price(item: str) -> int:\n    return 3\n")
    Path("home/tasks.csv").write_text("question,answer\nTea?,3\n")
    model = {"use": "scripted", "replies": ['Action: price(item="tea")', "Final Answer: 3"]}
    config = {"agent": "path_keeper:Keeper", "model": model, "toolsets": ["whole_shop"]}
    Path("home/e.json").write_text(json.dumps({"config": config, "benchmark": "tasks.csv"}))
    assert run_experiment("home/e.json", "home/out").passed == 1
    assert "project/whole_shop.py" in pack_experiment("home/out", "a.zip").project
    unpack_experiment("a.zip", "copy")
    [trial] = Path("copy/runs").iterdir()
    forked = fork(trial, step=1, workspace=".")
    assert (forked.error, forked.state.metadata["name"]) == (None, "path_keeper.py")
    Path("home/whole_shop.py").write_text("def price(item: str) -> int:\n    return 4\n")
    with pytest.raises(ConfigError, match=r"whole_shop\.py changed"):
        run_experiment("home/e.json", "home/out", epochs=2)


def test_a_viewer_that_is_terminated_removes_its_copy(study):
    os.mkdir("scratch")
    qita = Path(sys.executable).with_name("qita")
    command = [qita, "board", "--logdir", study / "out.zip", "--port", "0"]
    variables = {**os.environ, "TMPDIR": os.path.abspath("scratch")}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as viewer:
        url = re.search(r"http://\S+", viewer.stdout.readline())[0]
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).close()
        assert os.listdir("scratch")
        viewer.terminate()
    assert not os.listdir("scratch")
