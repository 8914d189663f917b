"""Tables and arrays reach the agent whole, and an object whose data would be lost is refused."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import qitos
from qitos import Action, Decision
from qitos.kit import ReActAgent

DAY = "2031-02-03T04:05:06"


class Fetcher(ReActAgent):
    def __init__(self, value):
        def fetch():
            return value

        super().__init__(toolset=[fetch])

    def decide(self, state, observation):
        return Decision.final("ok") if state.current_step else Decision.act([Action("fetch")])


def result_of(value):
    return Fetcher(value).run("Fetch.", return_state=True).records[0].action_results[0]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (pd.DataFrame({"n": range(200)}), [{"n": n} for n in range(200)]),
        (
            pd.DataFrame({"at": pd.to_datetime([DAY, None]), "n": pd.array([None, 2])}),
            [{"at": DAY, "n": None}, {"at": None, "n": 2}],
        ),
        (
            pd.DataFrame([[1, 2.5]], pd.Index(["x"], name="id"), ["a", "a"]),
            {"columns": ["a", "a"], "index_names": ["id"], "index": ["x"], "data": [[1, 2.5]]},
        ),
        (pd.DataFrame(columns=["a"]), {"columns": ["a"], "index": [], "data": []}),
        (pd.Series({"oslo": 3, "lima": 4}), {"oslo": 3, "lima": 4}),
        (pd.Series([1, 2], ["a", "a"]), {"index": ["a", "a"], "data": [1, 2]}),
        (pd.Series([1, 2]), [1, 2]),
        ({"due": np.datetime64(DAY, "ns")}, {"due": f"{DAY}.000000000"}),
        (np.array([["2031-02-03", "NaT"]], "M8[D]"), [["2031-02-03", None]]),
        (np.array([5], "m8[ns]"), ["5 nanoseconds"]),
        (np.array([(1, DAY)], [("n", "i4"), ("at", "M8[s]")]), [{"n": 1, "at": DAY}]),
        ({"a": 1}.keys(), ["a"]),
        (SimpleNamespace(rows=[1]), {"rows": [1]}),
        ({1: "number", "1": "text"}, {"1": "number", "1'": "text"}),
    ],
)
def test_a_result_keeps_its_data(value, expected):
    assert result_of(value) == expected


def test_an_object_whose_data_would_be_lost_is_refused_by_its_type():
    class Invoice:
        def __init__(self):
            self.total = 12

    result = result_of({"invoices": [Invoice()]})
    assert result["status"] == "error"
    assert "The call was made" in result["error"] and "Invoice" in result["error"]


def test_a_rerun_sees_a_change_in_the_middle_of_a_table():
    class Tabulator(ReActAgent):
        middle = 0

        def decide(self, state, observation):
            return Decision.final(pd.DataFrame({"n": [0] * 50 + [self.middle] + [0] * 50}))

    agent = Tabulator()
    run_dir = agent.run("Tabulate.", return_state=True).run_dir
    assert qitos.rerun(run_dir, agent).matched
    agent.middle = 1
    assert qitos.rerun(run_dir, agent).divergence.kind == "answer"
