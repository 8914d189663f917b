"""A generic model comes back in a process that has not yet given it its type argument."""

import subprocess
import sys
from pathlib import Path

PROGRAM = """
import sys
from typing import Generic, TypeVar
import qitos
from pydantic import BaseModel
from qitos.kit import ReActAgent

T = TypeVar("T")

class Page(BaseModel, Generic[T]):
    items: list[T]

def load(runtime_context):
    runtime_context["state"].metadata["page"] = Page[tuple](items=[(1, 2)])

script = {"use": "scripted", "replies": ["Action: load()", "Final Answer: done"]}
agent = ReActAgent(llm=script, toolset=[load])
if sys.argv[1:]:
    page = qitos.fork(sys.argv[1], agent, step=1).state.metadata["page"]
    print(page == Page[tuple](items=[(1, 2)]))
else:
    print(agent.run("Load it.", return_state=True).run_dir)
"""


def test_a_fork_in_a_new_process():
    Path("pages.py").write_text(PROGRAM)
    run_dir = subprocess.check_output([sys.executable, "pages.py"], text=True).strip()
    assert subprocess.check_output([sys.executable, "pages.py", run_dir], text=True) == "True\n"
