from pathlib import Path

from qitos.testing import ToolsetConformance

NAME = "my-plugin-csv"


class TestConformance(ToolsetConformance):
    spec = NAME


def test_values_are_counted_and_a_wrong_column_is_explained(run):
    Path("pets.csv").write_text("name,kind\nTom,cat\nRex,dog\nKit,cat\n")
    result = run(
        'Action: count_values(path="pets.csv", column="kind")',
        'Action: count_values(path="pets.csv", column="age")',
        "Final Answer: cats",
        toolsets=[NAME],
    )
    counted, refused = (record.action_results[0] for record in result.records[:2])
    assert counted == {"rows": 3, "most_common": {"cat": 2, "dog": 1}}
    assert "Columns: name, kind." in refused["error"]
