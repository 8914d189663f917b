import subprocess

from qitos.testing import BasicEnvConformance, EnvConformance

NAME = "my-plugin-git"


# The second suite is for an env with file and process ops.
class TestConformance(BasicEnvConformance, EnvConformance):
    spec = NAME


def test_the_agent_sees_what_it_changed(run):
    subprocess.run(["git", "init", "--quiet"], check=True)
    touch = 'Action: run_command(command="touch new.txt")'
    result = run(touch, "Final Answer: done", env=NAME, toolsets=["shell"])
    assert "?? new.txt" in result.records[0].observation["env"]["git_status"]
