from click.testing import CliRunner
from my_plugin.command import stops

from qitos.testing import CommandConformance

NAME = "my-plugin-stops"


class TestConformance(CommandConformance):
    spec = NAME


def test_runs_are_counted(run):
    run("Final Answer: done")
    assert CliRunner().invoke(stops).output == "1 final\n"
