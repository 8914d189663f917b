"""Ray reports to other hosts whatever its settings, so it starts only where it cannot reach any."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from qitos.bench import run_experiment
from qitos.bench._execution.ray import RayExecutor
from qitos.core.errors import EnvError
from support.programs import require_program

HERE = Path(__file__).parent
ISOLATED = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
MODEL = r"""
import re
from pathlib import Path
from qitos.core.errors import ModelError

def double(messages):
    last = messages[-1]["content"]
    number, outage = last.split()[-1], Path(__file__).with_name("outage")
    with open(Path(__file__).with_name("calls"), "a") as calls:
        print(last, file=calls)
    if last == "Observation: 2" and outage.exists():
        outage.unlink()
        raise ModelError("down")
    call = f"Action: add(a={number}, b={number})"
    return f"Final Answer: {number}" if "Observation" in last else call

def wander(messages):
    last = messages[-1]["content"]
    if last == "Double 1":
        return "Action: run_command(command='pwd')"
    folder = re.search(r"/[\w/.-]+", last)
    return f"Action: run_command(command='touch {folder[0]}/mark')" if folder else "Final Answer: 2"
"""


def run_isolated(script):
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # short, for the sake of socket paths
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        variables = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        command = [*ISOLATED, sys.executable, script]
        with subprocess.Popen(command, env=os.environ | variables, start_new_session=True) as ray:
            try:
                assert ray.wait(220) == 0
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(ray.pid, signal.SIGKILL)


def test_a_python_without_tar_filters_is_refused_before_any_trial(monkeypatch):
    monkeypatch.delattr(tarfile, "data_filter", raising=False)
    with pytest.raises(EnvError, match=r"Python 3\.11\.4"):
        RayExecutor().start()


@pytest.mark.skipif(not hasattr(tarfile, "data_filter"), reason="needs Python 3.11.4")
def test_a_cluster_that_loses_a_worker_and_a_node_gives_the_rows_of_threads(
    bench, experiment, rows
):
    require_program("unshare", "ip")
    if not importlib.util.find_spec("ray") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs ray, and the right to make a network namespace")
    shutil.copy(HERE / "crashing_tools.py", "ray_tools.py")
    Path("ray_model.py").write_text(MODEL)
    twins = {"arms": {"a": {}, "b": {}}, "share_replies": True, "limit": 1, "concurrency": 1}
    config = {"model": "ray_model:wander", "toolsets": ["coding"]}
    Path(experiment(config=config, **twins)).rename("twins.json")
    config = {"model": "ray_model:double", "toolsets": ["ray_tools:tools"]}
    run_experiment(experiment(tasks=16, concurrency=2, config=config), "threads")
    Path("calls").unlink()
    Path("outage").touch()
    Path("kill-3").write_text("once")

    run_isolated(HERE / "ray_scenario.py")

    facts = json.loads(Path("facts.json").read_text())
    assert (facts["passed"], facts["nodes_used"], facts["first_retries"]) == (16, 2, 2)
    assert not Path("kill-3").exists() and not Path("outage").exists()
    assert Path("calls").read_text().splitlines().count("Double 1") == 1  # its journal travelled
    timeless = [[row | {"latency_seconds": 0} for row in rows(f)] for f in ("cluster", "threads")]
    assert timeless[0] == timeless[1]
    sums = sorted(int(path.read_text()) for path in Path("cluster/workspaces").glob("*/sum.txt"))
    assert sums == list(range(2, 34, 2))
    manifest = json.loads(
        Path("cluster", rows("cluster")[0]["trace_run_dir"], "manifest.json").read_text()
    )
    assert not manifest["workspace"].startswith(os.getcwd())
    assert [row["metadata"]["sharing"]["shared_calls"] for row in rows("twins")] == [0, 3]
    assert len([*Path("twins/workspaces").glob("*/mark")]) == 2
    assert bench("rerun", "cluster").stdout == "16 of 16 trials matched.\n"
