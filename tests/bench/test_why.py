import json
import random
from pathlib import Path

import pytest
import yaml

from qitos import ConfigError, rerun
from qitos.bench import read_results, run_experiment, scored_forks, why
from qitos.bench._why.belief import FROM_THE_START, NO_SINGLE_STEP, Belief
from qitos.kit import ReActAgent
from qitos.sdk import Trace
from qitos.testing import ScriptedModel
from support.cli import qitos
from support.harbor_tasks import OFFLINE, base_image, passes_if, write_task
from support.programs import require_program

PARTS = '''
import random
from qitos import Env, Model, ModelResponse, tool
from qitos.bench import Scorer
from qitos.kit import ReActAgent
from qitos.sdk import EnvObservation, EnvStepResult, ModelProfile, Trace


class Planted(Model):
    """With no seed, or with the chance ``errs``, it takes the last line of a step."""

    def __init__(self, script: list[list[str]], seed: int | None = None, errs: float = 0.0):
        self.script, self.seed, self.errs = script, seed, errs

    @property
    def profile(self):
        return ModelProfile("planted", priced=True)

    def generate(self, messages, **options):
        lines = self.script[sum(message["role"] == "assistant" for message in messages)]
        is_bad = self.seed is None or random.Random(self.seed).random() < self.errs
        usage = {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.01}
        return ModelResponse(lines[-1 if is_bad else 0], usage=usage)


@tool
def note(code: str) -> str:
    """Note a code."""
    return "noted"


class NoBadCode(Scorer):
    def score(self, submission):
        return "bad" not in str(Trace(submission.run_dir).step_rows())


class Tank(Env):
    def reset(self, task=None, workspace=None, **kwargs):
        self.level = 0
        return EnvObservation()

    def step(self, action, state=None):
        self.level += action.args["litres"]
        return EnvStepResult()


class IsFull(Scorer):
    needs_live_env = True

    def score(self, submission):
        return submission.live_env.level == 3


class Leaky(Tank):
    def __init__(self, first: int = 0):
        self.first = first

    def reset(self, task=None, workspace=None, **kwargs):
        self.level = self.first
        return EnvObservation()


class Brittle(ReActAgent):
    def reduce(self, state, observation, decision):
        assert "bad" not in str(decision.actions)
        return super().reduce(state, observation, decision)


class Fickle(Scorer):
    def score(self, submission):
        return submission.run_dir[-13:-10] in ("000", "002")
'''
DONE = ["Final Answer: done"]


def notes(bad_step, steps=5):
    good = ['Action: note(code="ok")']
    return [good + ['Action: note(code="bad")'] * (n == bad_step) for n in range(steps)] + [DONE]


def experiment(
    script, tasks=({},), errs=0.0, scorer="why_parts:NoBadCode", benchmark=None, **config
):
    """Runs it, and gives the first trial's folder."""
    Path("why_parts.py").write_text(PARTS)
    rows = [{"id": f"t{n}", "prompt": "Go.", "expected": "done", **t} for n, t in enumerate(tasks)]
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    model = {"use": "why_parts:Planted", "script": script, "errs": errs}
    config = {"model": model, "toolsets": ["why_parts:note"], **config}
    data = {"config": config, "benchmark": benchmark or "tasks.jsonl"}
    Path("e.yaml").write_text(yaml.safe_dump(data | ({"scorer": scorer} if scorer else {})))
    run_experiment("e.yaml", "out")
    [trial, *_] = read_results("out").arms["default"].trials
    assert trial.success is False, trial.error
    return trial.run_dir


def search(chance, seed, steps=20):
    belief, draw = Belief(steps), random.Random(seed).random
    for _ in range(100):
        step = belief.next_step()
        belief.add(step, draw() < chance(step))
        finding, probability = next(iter(belief.findings().items()))
        if probability >= (0.99 if isinstance(finding, int) else 0.9):
            return finding


@pytest.mark.parametrize(
    ("chance", "steps", "finding"),
    [
        (lambda step: 0.8 * (step <= 13), 20, 13),
        (lambda step: 0.5 * (step <= 0), 20, 0),
        (lambda step: 0.9 * (step == 0), 1, 0),
        (lambda step: 0, 20, FROM_THE_START),
        (lambda step: 0.9 * (1 - step / 20), 20, NO_SINGLE_STEP),
    ],
)
def test_the_search_tells_a_fall_from_a_slope_and_from_no_chance(chance, steps, finding):
    assert search(chance, seed=3, steps=steps) == finding


def test_it_names_the_planted_step_and_what_the_winners_did():
    run = experiment(notes(3))
    results = Path("out/results.jsonl").read_bytes()
    done = qitos("why", run, "--json", "--pairs", "pairs.jsonl")
    found = json.loads(done.stdout)
    assert (found["step"], found["verdict"], found["kind"]) == (3, "decisive", "wrong arguments")
    assert (found["lost"], found["won"][0]["did"]) == ('note(code="bad")', 'note(code="ok")')
    assert found["rollouts"] == sum(row["rollouts"] for row in found["estimates"]) <= 30
    assert found["cost"] == pytest.approx(
        sum(0.01 * (6 - row["step"]) * row["rollouts"] for row in found["estimates"])
    )
    assert done.stderr.startswith("At most 100 forks of 1 run.") and "fork 1," in done.stderr
    assert Path("out/results.jsonl").read_bytes() == results
    assert rerun(found["won"][0]["run_dir"]).matched
    [pair] = map(json.loads, Path("pairs.jsonl").read_text().splitlines())
    assert [m["role"] for m in pair["prompt"]].count("assistant") == 3
    assert 'code="ok"' in pair["chosen"][0]["content"] and "bad" in pair["rejected"][0]["content"]
    again = qitos("why", run)
    assert "fork 1," not in again.stderr and "Step 3 lost the run" in again.stdout


def test_a_budget_that_runs_out_is_a_result_and_the_search_goes_on_later():
    run = experiment(notes(2))
    early = why(run, max_rollouts=4)
    assert (early.verdict, early.step, early.rollouts) == ("undecided", None, 4)
    assert early.between[0] <= 2 <= early.between[1] and "budget ran out" in early.summary
    assert early.cost < why(run, max_cost=early.cost + 0.1).cost <= early.cost + 0.1
    assert why(run).step == 2


def test_a_deterministic_model_is_noticed():
    found = why(experiment(notes(2), errs=1))
    assert (found.verdict, found.step) == ("deterministic", None) and found.rollouts <= 7


def test_an_agent_that_never_succeeds_fails_from_the_start():
    script = [['Action: note(code="bad too")', 'Action: note(code="bad")'], *notes(None, 2)]
    found = why(experiment(script))
    assert (found.verdict, found.step) == ("from_the_start", None)


def test_a_folder_groups_its_failures():
    experiment(notes(1, 2), tasks=({}, {}))
    report = json.loads(qitos("why", "out", "--json").stdout)
    assert [run["step"] for run in report["runs"]] == [1, 1]
    assert (report["by_tool"], report["by_kind"]) == ({"note": 2}, {"wrong arguments": 2})


def test_any_run_can_be_explained_with_a_scorer():
    experiment(notes(0, 1))
    model = {
        "use": "why_parts:Planted",
        "script": [*notes(None, 1)[:1], ["Final Answer: 4", "Final Answer: 5"]],
    }
    Path("a.yaml").write_text(yaml.safe_dump({"model": model, "toolsets": ["why_parts:note"]}))
    run = json.loads(qitos("run", "a.yaml", "2 + 2?", "--json").stdout)["run_dir"]
    with pytest.raises(ConfigError, match="Name one with --scorer"):
        why(run)
    found = why(run, scorer="numeric", expected="4")
    assert (found.step, found.kind, found.tool) == (1, "wrong answer", None)
    with pytest.raises(ConfigError, match="has not failed"):
        why(run, scorer="numeric", expected="5")


def test_forks_of_a_trial_are_scored_and_have_seeds_of_their_own():
    run = experiment(notes(1, 2), errs=0.5)
    forks = scored_forks(run, 1, samples=16)
    low, high = forks.interval
    assert 0 < low < forks.success_rate < high < 1
    edited = qitos("fork", run, "--step", "1", "--reply", 'Action: note(code="ok")', "--json")
    assert json.loads(edited.stdout).items() >= {"success": True, "final_result": "done"}.items()
    assert "0 of 2 scored forks" in qitos("fork", run, "--step", "2", "--samples", "2").stdout


def test_a_simulator_is_brought_to_the_step_by_its_recorded_actions():
    fill = ["Action: fill(litres=1)"]
    script = [fill, [*fill, "Action: fill(litres=2)"], fill, DONE]
    assert why(experiment(script, env="why_parts:Tank", scorer="why_parts:IsFull")).step == 1


def coding_task(**config):
    edit = 'Action: str_replace(path="m.py", old_str="{}", new_str="{}")'.format
    script = [
        ['Action: view(path="m.py")'],
        [edit("a - b", "a + b"), edit("a - b", "a * b")],
        ['Action: run_command(command="echo checked > log.txt")'],
        DONE,
    ]
    test = "test -e log.txt && python3 -c 'import m; assert m.add(2, 3) == 5'"
    task = {"files": {"m.py": "def add(a, b):\n    return a - b\n"}}
    scorer = {"use": "command", "command": test, "env": "host"}
    return experiment(script, [task], scorer=scorer, toolsets=["coding"], **config)


def test_it_finds_a_bad_edit_in_a_coding_task():
    found = why(coding_task())
    assert (found.step, found.tool) == (1, "str_replace")
    [doubt] = found.notes
    assert 'do not repeat the run\'s calls of "run_command"' in doubt


def test_it_refuses_a_world_that_it_cannot_have():
    run = coding_task(snapshots=False)
    assert scored_forks(run, 2).forks[0].success is False  # the edits alone can be made again
    with pytest.raises(ConfigError, match=r"run_command.* is not repeated.*snapshots: true"):
        why(run)


def test_a_sandbox_is_rebuilt_by_repeating_its_commands():
    require_program("bwrap")
    [fork] = scored_forks(coding_task(snapshots=False, env="sandbox"), 3).forks
    assert (fork.success, fork.differing) == (False, [])
    workspace = Path(fork.run_dir).parent / ".workspaces" / Path(fork.run_dir).name
    assert (workspace / "log.txt").read_text() == "checked\n"
    assert "a * b" in (workspace / "m.py").read_text()


def test_a_harbor_task_is_forked_by_repeating_its_commands_in_a_new_container():
    base_image()
    write_task("tasks/notes", test=passes_if("[ -e /opt/kept ] && [ -e /app/done ]"))
    run = 'Action: run_command(command="{}")'.format
    script = [
        [run("mkdir -p /opt && touch /opt/kept")],
        [run("rm -f /opt/other"), run("rm -f /opt/kept")],
        [run("touch done")],
        DONE,
    ]
    benchmark = {"use": "harbor", "path": "tasks"}
    trial = experiment(script, scorer=None, benchmark=benchmark, toolsets=["coding"], env=OFFLINE)
    assert [
        scored_forks(trial, step, overrides={"model.seed": 1}).forks[0].success for step in (1, 2)
    ] == [True, False]


def test_a_step_that_crashed_can_be_the_decisive_one():
    found = why(experiment(notes(1, 2), agent="why_parts:Brittle", scorer="exact"))
    assert (found.step, found.lost) == (1, 'note(code="bad")')


def test_a_scorer_that_passes_the_run_only_sometimes_is_named():
    found = why(experiment(notes(0, 1), scorer="why_parts:Fickle"), max_rollouts=4)
    assert found.step is None and "not always scored the same" in found.notes[0]


def test_a_folder_keeps_to_its_cost_side_by_side_and_when_it_goes_on():
    experiment(notes(3), tasks=[{}] * 3)
    for limit, options in ((0.1, ()), (0.15, ("--concurrency", "1"))):
        done = qitos("why", "out", "--json", "--max-cost", str(limit), *options)
        assert 0 < sum(run["cost"] for run in json.loads(done.stdout)["runs"]) <= limit + 1e-9
    assert "In 3 runs: Forks do not repeat" in qitos("why", "out", "--max-rollouts", "1").stdout


def test_a_simulated_user_is_seeded_and_paid_for():
    user = {"model": {"use": "why_parts:Planted", "script": [["###STOP###"]] * 2, "seed": 1}}
    run = experiment(notes(0, 1), user=user)
    forks = scored_forks(run, 1, samples=2, overrides={"model.seed": None}).forks
    configs = [Trace(fork.run_dir).manifest["config"] for fork in forks]
    assert len({config["user"]["model"]["seed"] for config in configs}) == 2
    assert all(config["model"].get("seed") is None for config in configs)
    assert [fork.tokens for fork in forks] == [20, 20]


def test_a_change_to_the_env_reaches_one_that_is_scored_live():
    script = [["Action: fill(litres=1)"], DONE]
    run = experiment(script, env={"use": "why_parts:Leaky"}, scorer="why_parts:IsFull")
    assert scored_forks(run, 0, overrides={"env.first": 2}).forks[0].success


def test_commands_that_had_a_network_are_repeated_only_on_request():
    require_program("bwrap")
    run = coding_task(env={"use": "sandbox", "network": True})
    with pytest.raises(ConfigError, match=r"run_command.*has a network.*--rebuild"):
        scored_forks(run, 3)
    assert scored_forks(run, 3, rebuild=True).forks[0].success is False


def test_a_run_whose_trace_is_in_its_workspace_is_forked_on_its_files_alone():
    Path("a.txt").write_text("A")
    agent = ReActAgent(llm=ScriptedModel(["Final Answer: 5"]))
    run = agent.run("2 + 2?", workspace=".", trace_logdir="runs", return_state=True).run_dir
    [fork] = scored_forks(run, 0, scorer="numeric", expected="4", agent=agent).forks
    files = Path("runs/.workspaces", Path(fork.run_dir).name)
    assert fork.success is False and (files / "a.txt").exists()
    assert not any((files / "runs").iterdir())
