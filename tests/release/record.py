"""Records a group of the corpus. It runs on QitOS 0.1.0 alone, and replaces no archive.

PYTHONPATH=tests PYTHON_OF_THE_RELEASE -m release.record GROUP
"""

import importlib
import json
import os
import shutil
import signal
import sys
import tarfile
import traceback
from pathlib import Path

from release.scene import RECORDING, RUN, is_call, journals, outcome

import qitos
from qitos.tracing import Trace

HOME = Path("/tmp/qitos-release-corpus")
SPARE = HOME / "spare"


def apart(folder, work):
    """What ``work`` returns in a process of its own, which may be killed."""
    folder.mkdir(parents=True, exist_ok=True)
    (answer := HOME / f"answer-{os.getpid()}.json").write_text("null")
    if not (pid := os.fork()):
        try:
            os.chdir(folder)
            answer.write_text(json.dumps(work()))
        except KeyboardInterrupt:
            os._exit(0)
        except BaseException:
            traceback.print_exc(-3)
            os._exit(1)
        os._exit(0)
    if os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) > 0:
        raise RuntimeError(f"The work in {folder} failed.")
    return json.loads(answer.read_text())


def die_after(kind, count):
    """Send SIGKILL as soon as so many such events of calls are on disk."""
    from qitos.engine.journal import Journal

    write, seen = Journal.write, []

    def write_and_die(journal, *args, **kwargs):
        event = write(journal, *args, **kwargs)
        seen.extend([event] * bool(journal.files and event["type"] == kind and is_call(event)))
        if len(seen) == count:
            os.kill(os.getpid(), signal.SIGKILL)
        return event

    Journal.write = write_and_die


def staged(build):
    scene = build()
    os.environ.update(scene.variables)
    return scene


def record_run(build, whole=None):
    os.environ[RECORDING] = "1"
    scene = staged(build)
    if whole:
        own, every = (
            sum(e["type"] == scene.kill_after and is_call(e) for j in found.values() for e in j)
            for found in (journals(whole / RUN), journals(whole / RUN.parent))
        )
        if not own:
            return False
        inherited = 2 * Trace(whole / RUN).first_step
        die_after(scene.kill_after, every - own + (own - inherited) // 2 + 1)
    scene.record()
    assert not whole, "the run outlived its kill"
    assert Trace(RUN).end["stop_reason"] == scene.stop, Trace(RUN).end


def on_a_copy(folder, work):
    shutil.rmtree(SPARE, ignore_errors=True)
    shutil.copytree(folder, SPARE, symlinks=True)
    return apart(SPARE, work)


def record_scene(folder, build):
    """Both runs, and what the release itself makes of them."""
    whole, killed = folder / "whole", folder / "killed"
    apart(whole, lambda: record_run(build))
    if apart(killed, lambda: record_run(build, whole)) is False:
        killed.rmdir()
    for run in filter(Path.exists, (whole, killed)):
        expected = {
            "matches": on_a_copy(run, lambda: staged(build).rerun().matched),
            "resume": on_a_copy(run, lambda: outcome(staged(build).resume)),
            "fork": on_a_copy(run, lambda: outcome(staged(build).fork)),
        }
        (run / "expected.json").write_text(json.dumps(expected))


def pack(folder, archive):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(archive, "x:xz") as packed:
        packed.add(folder, ".", filter=anonymous)


def main(group):
    assert qitos.__version__ == "0.1.0", "only the release records its corpus"
    os.environ["TIKTOKEN_CACHE_DIR"] = str(HOME / "no-encodings")
    programs, folder = importlib.import_module(f"release.{group}"), HOME / group
    if hasattr(programs, "record"):
        apart(folder, programs.record)
    for name, build in getattr(programs, "SCENES", {}).items():
        record_scene(folder / name, build)
    pack(folder, Path(__file__).with_name(f"{group}.tar.xz"))
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main(sys.argv[1])
