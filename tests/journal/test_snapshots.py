"""Workspace snapshots restore what was there, and delete nothing that they did not save."""

import contextlib
import os
import random
import shutil
import socket
import stat
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

import qitos
from qitos.core.errors import EnvError
from qitos.core.secrets import register_secret
from qitos.recipes import ReflexionAgent
from qitos.tracing._file_store import FileStore
from support.agents import Recorder, files_of, react, run
from support.programs import require_program

NAMES = ["a", "b", "c", "git~1", ".git.", ".GIT", ".gitmodules", ".gitattributes", "two\nlines"]
NAMES += [os.fsdecode(b"caf\xe9"), "-rf", " ", "n" * 255, ".qitos-empty-folder"]
SECRET = "vault-Key-5f2e9a7c41"

# Root reads and writes everything, so the tests of permissions give that right up.
AS_AN_ORDINARY_USER = """
import ctypes, os, sys
for capability in (1, 2) if os.getuid() == 0 else ():
    ctypes.CDLL(None).prctl(24, capability, 0, 0, 0)
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


def as_an_ordinary_user(check):
    code = f"import runpy; runpy.run_path({__file__!r})[{check.__name__!r}]()"
    done = subprocess.run(
        [sys.executable, "-c", AS_AN_ORDINARY_USER, "-c", code],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def paths_under(root):
    for folder, folders, files in os.walk(root):
        yield from (Path(folder, name) for name in folders + files)


def picture(root):
    seen, first_names = {}, {}
    for path in sorted([Path(root), *paths_under(root)]):
        status, name = path.lstat(), str(path.relative_to(root))
        seen[name] = [stat.filemode(status.st_mode), path.is_symlink() and os.readlink(path)]
        if stat.S_ISREG(status.st_mode):
            first = first_names.setdefault(status.st_ino, name)
            seen[name] += [path.read_bytes(), status.st_mtime_ns, first]
    return seen


def disturb(root, rng, outside):
    """Put one random thing in a random place, in place of what is there."""
    everything = sorted(p for p in paths_under(root) if not p.is_symlink())
    files = [p for p in everything if p.is_file()]
    modes = {p: p.stat().st_mode for p in [root, *everything] if p.is_dir()}
    for folder in modes:
        folder.chmod(0o700)
    path = rng.choice([*modes]) / rng.choice(NAMES[: rng.choice([3, len(NAMES)])])
    kind = rng.choice(
        ["file", "file", "folder", "folder", "link", "hard", "pipe", "edit", "mode", "nothing"]
    )
    if kind == "edit" and files:
        before = (path := rng.choice(files)).stat()
        path.chmod(0o600)
        path.write_bytes(rng.randbytes(before.st_size))
        path.chmod(before.st_mode)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif kind == "mode":
        modes[rng.choice([*modes])] = rng.choice([0o555, 0o700, 0o2775, 0o1777, 0o500])
    else:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        if kind == "file":
            path.write_bytes(rng.choice([b"", b"* text=auto\r\n", rng.randbytes(40)]))
            path.chmod(rng.choice([0o400, 0o600, 0o644, 0o444, 0o750, 0o4755]))
        elif kind == "folder":
            path.mkdir(rng.choice([0o555, 0o700, 0o755]))
        elif kind == "link":
            path.symlink_to(rng.choice([outside, outside / "a", "nowhere", ".", "a", NAMES[9]]))
        elif kind == "pipe":
            os.mkfifo(path, 0o640)
        elif kind == "hard" and (sources := [p for p in files if os.path.lexists(p)]):
            os.link(rng.choice(sources), path)
    for folder, mode in modes.items():
        if folder.is_dir() and not folder.is_symlink():
            folder.chmod(stat.S_IMODE(mode))


def check_random_trees():
    outside = Path("outside").absolute()
    outside.mkdir()
    (outside / "a").write_text("not the workspace's")
    untouched = picture(outside)
    for seed in range(20):
        rng, work = random.Random(seed), Path(f"work{seed}")
        work.mkdir()
        store, versions = FileStore(f"store{seed}", warn=pytest.fail), []
        for _ in range(5):
            for _ in range(rng.randrange(1, 25)):
                disturb(work, rng, outside)
            versions.append((store.save(work), picture(work)))
        for number, (version, expected) in enumerate(rng.sample(versions, len(versions))):
            store.restore(version, work)
            assert picture(work) == expected, seed
            FileStore(store.path).restore(version, copy := f"copy{seed}-{number}")
            assert picture(copy) == expected, seed
    assert picture(outside) == untouched


def test_random_trees_come_back_exactly_and_nothing_outside_is_touched():
    as_an_ordinary_user(check_random_trees)


def check_unreadable_entries():
    for name in ("locked/inner", "shut", "notes", "docs/page"):
        write(f"work/{name}", name)
    os.chmod("work/locked", 0)
    os.chmod("work/shut", 0)
    said = []
    store = FileStore("store", warn=said.append)
    version = store.save("work")
    store.save("work")
    assert len(said) == 1 and "'locked' (permission denied), 'shut'" in said[0]

    os.chmod("work/shut", 0o600)
    write("work/notes", "changed").chmod(0)
    write("work/docs/page", "changed").parent.chmod(0)
    write("work/new/unread", "precious").chmod(0)
    store.restore(version, "work")
    assert "'new/unread' (kept" in said[-1]
    os.chmod("work/locked", 0o700)
    os.chmod("work/new/unread", 0o600)
    kept = {name: name.encode() for name in ("locked/inner", "shut", "notes", "docs/page")}
    assert files_of("work") == {**kept, "new/unread": b"precious"}

    store.restore(version, "copy")
    assert "'locked' (not saved" in said[-1] and sorted(os.listdir("copy")) == ["docs", "notes"]


def test_what_cannot_be_read_is_named_and_never_deleted():
    as_an_ordinary_user(check_unreadable_entries)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


def test_an_edit_that_keeps_size_and_time_is_seen_long_after_the_file_was_read(monkeypatch):
    path, store = write("work/a", "one"), FileStore("store")
    before = path.stat()
    with monkeypatch.context() as later:
        later.setattr("time.time_ns", lambda: before.st_ctime_ns + 10**10)
        version = store.save("work")
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text("two")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    store.restore(version, "work")
    assert path.read_text() == "one"


def test_a_restore_does_not_write_through_a_hard_link_or_touch_what_is_unchanged():
    theirs, same = write("cache/lib", "theirs"), write("work/same", "same")
    ours, store = write("work/lib", "ours"), FileStore("store")
    version, inode = store.save("work"), same.stat().st_ino
    ours.unlink()
    os.link(theirs, ours)
    store.restore(version, "work")
    assert (theirs.read_text(), ours.read_text(), same.stat().st_ino) == ("theirs", "ours", inode)


def test_sockets_and_repositories_stay_and_are_named(caplog):
    write("work/.git/HEAD", "main")
    store = FileStore("store")
    version = store.save("work")
    assert not caplog.text
    write("work/.git/HEAD", "moved on")
    write("work/clone/.git/HEAD", "new")
    write("work/clone/file", "new")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("work/app.sock")
        store.restore(version, "work")
    assert files_of("work") == {".git/HEAD": b"moved on", "clone/.git/HEAD": b"new"}
    assert Path("work/app.sock").is_socket()
    assert "'app.sock'" in caplog.text and "'clone/.git'" in caplog.text


def test_a_file_that_vanishes_while_it_is_saved_is_named(monkeypatch, caplog):
    write("work/stays", "x")
    list_folder = os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: [*list_folder(path), "gone.tmp"])
    version = FileStore("store").save("work")
    monkeypatch.setattr(os, "listdir", list_folder)
    assert "'gone.tmp' (it changed or vanished" in caplog.text
    write("work/gone.tmp", "back")
    FileStore("store").restore(version, "work")
    assert files_of("work") == {"stays": b"x", "gone.tmp": b"back"}


def test_a_large_file_comes_back():
    content = bytes(3 << 20) + random.Random(0).randbytes(1_500_000)
    write("work/big", "").write_bytes(content)
    store = FileStore("store")
    store.restore(store.save("work"), "copy")
    assert Path("copy/big").read_bytes() == content


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 20)])
def test_a_damaged_store_is_an_error_and_the_file_stays(damage):
    write("work/a", random.Random(0).randbytes(4000).hex())
    version = FileStore("store").save("work")
    damage(max(Path("store/contents").glob("*/*"), key=os.path.getsize))
    write("work/a", "newer")
    with pytest.raises(EnvError, match="missing or damaged"):
        FileStore("store").restore(version, "work")
    assert files_of("work") == {"a": b"newer"}


def test_a_newer_store_is_refused():
    write("store/format.json", '{"format_version": 3}')
    with pytest.raises(EnvError, match="Upgrade QitOS"):
        FileStore("store").save(".")


def test_a_version_1_store_restores_and_spares_what_it_could_not_hold():
    require_program("git")
    for name in ("old/key", "old/run.sh", "old/empty/.qitos-empty-folder", "old/src/é\n.py"):
        write(name, name)
    os.chmod("old/run.sh", 0o755)
    os.symlink("key", "old/link")
    git = ["git", "--git-dir=run/files.git", "--work-tree=old"]
    subprocess.run(["git", "init", "-q", "--bare", "run/files.git"], check=True)
    subprocess.run([*git, "add", "-A"], check=True)
    version = subprocess.check_output([*git, "write-tree"], text=True).strip()

    write("work/key", "edited").chmod(0o600)
    for name in ("extra", "app/.env", "app/extra", "git~1"):
        write(f"work/{name}", "now")
    FileStore("run/files.git").restore(version, "work")
    saved = {name: f"old/{name}".encode() for name in ("key", "run.sh", "src/é\n.py")}
    assert files_of("work") == {**saved, "link": b"old/key", "app/.env": b"now", "git~1": b"now"}
    assert os.listdir("work/empty") == [] and os.readlink("work/link") == "key"
    assert (os.stat("work/key").st_mode & 0o777, os.stat("work/run.sh").st_mode & 0o100) == (
        0o600,
        0o100,
    )


def copies_of_the_secret(folder):
    def holds_it(content):
        with contextlib.suppress(zlib.error):
            content = zlib.decompress(content)
        return SECRET.encode() in content.replace(b"\0", b"")

    return [name for name, content in files_of(folder).items() if holds_it(content)]


@pytest.fixture
def secret_files():
    register_secret(SECRET)
    write("work/.env.local", "").write_text(f"KEY={SECRET}", encoding="utf-16")
    write("work/conf/app.json", f'{{"key": "{SECRET}"}}').chmod(0o600)
    return files_of("work")


def test_a_reset_after_a_resume_restores_secrets_whose_copies_then_go(secret_files):
    state = Path(os.environ["XDG_STATE_HOME"])
    llm = Recorder(
        "Action: run_command(command='rm .env.local; echo x > conf/app.json')",
        "Final Answer: wrong",
        "Leave them alone.",
        "Final Answer: right",
    )
    agent = ReflexionAgent(llm=llm, toolset=["shell"], evaluator=lambda _, it: it == "right")
    stopped = run(agent, workspace="work", max_steps=1)
    assert files_of("work") != secret_files and len(copies_of_the_secret(state)) == 2
    assert (state / "qitos/secret-files").stat().st_mode & 0o777 == 0o700

    os.rename(stopped.run_dir, "moved")
    assert qitos.resume("moved", agent, max_steps=9).final_result == "right"
    assert files_of("work") == secret_files
    assert copies_of_the_secret("moved") == copies_of_the_secret(state) == []


def test_a_run_with_no_trace_leaves_no_copy_of_a_secret(secret_files):
    llm = Recorder("Action: run_command(command='rm -r conf')", "Final Answer: a", "So.", "?")
    agent = ReflexionAgent(llm=llm, toolset=["shell"], evaluator=lambda task, answer: False)
    run(agent, workspace="work", trace=False, max_steps=2)
    assert files_of("work") == secret_files
    assert copies_of_the_secret(os.environ["XDG_STATE_HOME"]) == []


def test_a_run_that_gives_up_leaves_no_copy_of_a_secret(secret_files):
    agent = ReflexionAgent(llm=Recorder("Action: run_command(command='ls')"), toolset=["shell"])
    assert run(agent, workspace="work").stop_reason == "critic_stop"
    state = Path(os.environ["XDG_STATE_HOME"])
    assert os.listdir(state / "qitos/secret-files") == []


def test_only_a_fork_outside_the_trace_gets_files_with_secrets(secret_files):
    agent = react("Action: run_command(command='rm -r conf')", "Final Answer: a", toolset=["shell"])
    parent = run(agent, workspace="work", snapshots=True)
    inside = qitos.fork(parent.run_dir, agent, step=0)
    [warning] = [e["data"]["message"] for e in inside.events if e["type"] == "warning"]
    assert "'conf/app.json' (it holds a secret" in warning and "workspace=" in warning
    qitos.fork(parent.run_dir, agent, step=0, workspace="copy")
    assert files_of("copy") == secret_files and copies_of_the_secret("runs") == []


def test_copies_of_secrets_go_some_time_after_their_trace(secret_files):
    state = Path(os.environ["XDG_STATE_HOME"])
    for name in ("deleted", "kept"):
        FileStore(name).save("work")
    shutil.rmtree("deleted")
    for path in state.rglob("*"):
        os.utime(path, (0, 0))
    FileStore("new").save("work")
    assert len(copies_of_the_secret(state)) == 4


def test_a_secret_that_cannot_be_copied_is_named_and_kept(secret_files, monkeypatch, caplog):
    monkeypatch.setenv("XDG_STATE_HOME", str(write("not-a-folder", "").absolute()))
    store = FileStore("store")
    store.restore(store.save("work"), "work")
    assert "'.env.local' (it holds a secret" in caplog.text
    assert files_of("work") == secret_files and copies_of_the_secret("store") == []
