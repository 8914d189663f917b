"""A toolset is a bundle of tools. The model reads their type hints and docstrings."""

import csv
import io
from collections import Counter
from typing import Any

from qitos import ToolError, ToolSet, tool
from qitos.sdk import FileOps


class CsvTools(ToolSet):
    """Answers questions about a table without putting the table in the prompt.

    Args:
        delimiter: The character between cells.
    """

    name = "csv"

    def __init__(self, delimiter: str = ",") -> None:
        if len(delimiter) != 1:
            raise ValueError(f"delimiter is one character, not {delimiter!r}.")
        self.delimiter = delimiter

    # file_ops comes from the run's env, so the tool works in a sandbox and stays in the workspace.
    @tool(read_only=True)
    def count_values(self, path: str, column: str, file_ops: FileOps) -> dict[str, Any]:
        """Count the rows of a CSV file, and one column's ten most common values, as written.

        Args:
            path: The file, whose first row names the columns.
            column: The column's name.
        """
        with file_ops.open_read(path) as stream:
            text = io.TextIOWrapper(stream, "utf-8-sig", errors="replace", newline="")
            rows = csv.DictReader(text, delimiter=self.delimiter, restval="")
            columns = rows.fieldnames or []
            if column not in columns:
                raise ToolError(f'There is no column "{column}". Columns: {", ".join(columns)}.')
            counts = Counter(row[column] for row in rows)
        return {"rows": counts.total(), "most_common": dict(counts.most_common(10))}
