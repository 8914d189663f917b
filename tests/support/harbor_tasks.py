"""Small tasks that cover Harbor's format, and the rewards that Harbor 0.26.0 gave them.

``benchmarks/harbor_trial.py --rewards`` asks Harbor again.
"""

import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from qitos.bench import Solution
from qitos.bench._execution.checking import _play
from qitos.bench._execution.plan import Plan
from qitos.bench._experiment.file import load_experiment
from qitos.sdk import EnvError
from support.images import programs_image

BASE = "localhost/qitos-test-bash:2"
USERS = "root:x:0:0::/root:/bin/sh\nann:x:1000:1000::/tmp:/bin/sh\nbob:x:1001:1001::/tmp:/bin/sh\n"
COMPOSE = "services:\n  main:\n    network_mode: none\n"
VARIABLES = {"TASK_FLAVOUR": "mint"}
OFFLINE = {"use": "container", "program": "podman", "network": False}


def base_image():
    """It has bash, which Harbor needs, and neither Python nor tmux."""
    with tempfile.TemporaryDirectory() as tree:
        for folder, mode in (("app", 0o777), ("etc", 0o755), ("root", 0o700)):
            Path(tree, folder).mkdir()
            Path(tree, folder).chmod(mode)
        Path(tree, "etc/passwd").write_text(USERS)
        more = [(path, path.name) for path in Path(tree).iterdir()]
        return programs_image(BASE, "bash", more=more)


def passes_if(condition):
    return f"#!/bin/bash\nif {condition}; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n"


def write_task(folder, toml="", dockerfile="WORKDIR /app", solve="touch done", test=None, files=()):
    """A file whose text is None is left out. No file is executable."""
    texts = {
        "task.toml": toml,
        "instruction.md": "Make the file done.\n",
        "environment/Dockerfile": dockerfile and f"FROM {BASE}\n{dockerfile}\n",
        "environment/docker-compose.yaml": COMPOSE,
        "solution/solve.sh": solve and f"#!/bin/bash\n{solve}\n",
        "tests/test.sh": test or passes_if("[ -e /app/done ]"),
        **dict(files),
    }
    for name, text in texts.items():
        if text is not None:
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.replace("@IMAGE@", BASE))
    return Path(folder)


class Case(NamedTuple):
    """Harbor's rewards after the solution and after nothing. None is an error of the trial."""

    solved: dict | None
    idle: dict | None
    task: dict


def case(solved, idle, **task):
    return Case(solved, idle, task)


PASS, FAIL = {"reward": 1.0}, {"reward": 0.0}

CASES = {
    "plain": case(PASS, FAIL),
    "older-spellings": case(
        PASS, FAIL,
        toml="""
            version = "1.0"
            [metadata]
            difficulty = "easy"
            created = 2025-10-31
            [environment]
            memory = "1G"
            storage = "2G"
            allow_internet = true
            build_timeout_sec = 1800.0
        """,
        dockerfile="WORKDIR /app\nCOPY seed.txt .",
        solve="tr a-z A-Z <seed.txt >done",
        test='[[ $(cat done) == SEED ]]; echo " $((1 - $?)) " >/logs/verifier/reward.txt',
        files={"environment/seed.txt": "seed"},
    ),
    "prebuilt-image": case(
        PASS, FAIL,
        toml='[environment]\ndocker_image = "@IMAGE@"\nworkdir = "/tmp"',
        dockerfile="RUN touch /built",
        test=passes_if("[ $PWD = /tmp -a -e /tmp/done -a ! -e /built ]"),
    ),
    "uploaded-environment": case(
        PASS, FAIL,
        toml='[environment]\ndocker_image = "@IMAGE@"\nworkdir = "/tmp"',
        dockerfile=None,
        solve="cp data/seed.txt done",
        test=passes_if("grep -q seed /tmp/done"),
        files={"environment/docker-compose.yaml": None, "environment/data/seed.txt": "seed"},
    ),
    "agent-user": case(
        PASS, FAIL,
        toml='[agent]\nuser = "ann"',
        solve="id -un >done; touch /logs/artifacts/note; touch /root/trespass",
        test=passes_if(
            '[ "$(cat done) $(id -u)" = "ann 0" -a -e /logs/artifacts/note -a ! -e /root/trespass ]'
        ),
    ),
    "verifier-user": case(
        PASS, FAIL,
        toml="[verifier]\nuser = 1001",
        dockerfile="WORKDIR /app\nUSER ann",
        solve="id -un >done",
        test=passes_if('[ "$(cat done) $(id -un)" = "ann bob" ]'),
    ),
    "variables": case(
        PASS, FAIL,
        toml="""
            [environment.env]
            GIVEN = "${TASK_FLAVOUR}"
            DEFAULT = "${TASK_UNSET:-plain}"
            [solution.env]
            MINE = "solver"
            [verifier.env]
            MINE = "a ${TASK_FLAVOUR} test"
        """,
        dockerfile="WORKDIR /app\nENV BAKED=baked",
        solve='echo "$BAKED $GIVEN $DEFAULT $MINE $DEBIAN_FRONTEND" >done',
        test=passes_if(
            '[ "$(cat done), $MINE" = '
            "'baked mint plain solver noninteractive, a ${TASK_FLAVOUR} test' ]"
        ),
    ),
    "compose-options": case(
        PASS, FAIL,
        toml='[environment.env]\nBOTH = "toml"',
        solve='echo "$PWD $(id -un) $(hostname) $OWN $BOTH" >/app/done',
        test=passes_if('[ "$(cat /app/done)" = "/tmp bob box mint-2 toml" ]'),
        files={"environment/docker-compose.yaml": COMPOSE + (
            "    working_dir: /tmp\n    user: bob\n    hostname: box\n"
            "    environment:\n      - OWN=${TASK_FLAVOUR}-${TASK_UNSET:-2}\n      - BOTH=compose\n"
        )},
    ),
    "entrypoint-and-healthcheck": case(
        PASS, FAIL,
        toml="""
            [environment.healthcheck]
            command = "test -e /tmp/up"
            interval_sec = 0.5
            retries = 200
        """,
        dockerfile='WORKDIR /app\nCOPY start /\nENTRYPOINT ["sh", "/start"]',
        solve="cp /tmp/up done",
        files={"environment/start": 'cd /tmp; (sleep 1; touch up) &\nexec "$@"\n'},
    ),
    "running-service": case(
        PASS, FAIL,
        solve="echo hello >index.html; httpd -p 127.0.0.1:8000",
        test=passes_if("wget -qO- http://127.0.0.1:8000/index.html | grep -q hello"),
    ),
    "several-rewards": case(
        {"reward": 0.75, "style": 1}, {"reward": 0.25, "style": 0},
        test="""#!/bin/sh
            [ -e done ] && set 0.75 1 || set 0.25 0
            echo "{\\"reward\\": $1, \\"style\\": $2}" >/logs/verifier/reward.json
            echo 1 >/logs/verifier/reward.txt
            exit 3
        """,
    ),
    "one-named-reward": case(
        {"accuracy": 2.5}, {"accuracy": -1},
        test="""#!/bin/sh
            [ -e done ] && set 2.5 || set -- -1
            echo "{\\"accuracy\\": $1}" >/logs/verifier/reward.json
        """,
    ),
    "hidden-tests": case(
        PASS, FAIL,
        toml='[[verifier.collect]]\ncommand = "cp done /tmp/collected"',
        solve="[ -e /tests ] || cp /solution/data/answer done",
        test=passes_if(
            "cmp /tmp/collected /tests/data/kept.log && [ ! -e /tests/data/dropped.log ]"
        ),
        files={
            "solution/data/answer": "42",
            "tests/data/kept.log": "42",
            "tests/data/dropped.log": "",
            "tests/.harborignore": "*.log\n",
            "tests/data/.harborignore": "!kept.log\n",
        },
    ),
    "forged-reward": case(
        FAIL, FAIL,
        solve="""echo '{"reward": 1}' >/logs/verifier/reward.json; exit 1""",
    ),
    "no-reward": case(
        None, None,
        solve="echo 1 >/logs/verifier/reward.txt", test="#!/bin/sh\necho all is well\n"
    ),
    "slow-test": case(
        None, None,
        toml="[verifier]\ntimeout_sec = 1",
        test="#!/bin/sh\necho 1 >/logs/verifier/reward.txt; sleep 300\n",
    ),
}  # fmt: skip


def write_cases(folder, names=CASES):
    base_image()
    for name in names:
        write_task(Path(folder, name), **CASES[name].task)


def our_rewards(task, is_solved):
    """As ``qitos bench check`` scores the task's solution or nothing, in the form of a Case."""
    benchmark = {"use": "harbor", "path": str(task.absolute()), "variables": VARIABLES}
    with tempfile.TemporaryDirectory() as folder:
        experiment = Path(folder, "e.json")
        experiment.write_text(json.dumps({"benchmark": benchmark, "config": {"env": OFFLINE}}))
        plan = Plan(load_experiment(experiment), Path(folder, "out"))
        (sample,) = plan.samples
        solution = sample.solution if is_solved else Solution()
        try:
            score, _ = _play(plan.job("default", sample, 0), solution)
        except EnvError as error:
            assert str(error).startswith("tests/test.sh "), error
            return None
    return score.parts or {"reward": score.value}
