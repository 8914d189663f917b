"""A task board in one JSON file, shared safely by agents in any number of processes."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from qitos.kit.workspace.base import (
    EDITS,
    READS,
    SETS,
    Result,
    WorkspaceToolSet,
    method_tool,
    success,
)
from qitos.kit.workspace.text import read_text
from qitos.sdk import FileOps, ToolError, ToolRegistry, dumps, to_data

BOARD_VERSION = 1
DEFAULT_BOARD = ".qitos/task_board.json"

Status = Literal["pending", "in_progress", "blocked", "completed", "cancelled"]
_CLOSED = ("completed", "cancelled")
_MAX_BOARD_BYTES = 64 * 2**20


class _Task(BaseModel):
    model_config = ConfigDict(extra="allow")  # keep what somebody added to the file

    id: str
    subject: str
    description: str = ""
    status: Status = "pending"
    owner: str | None = None
    blocked_by: list[str] = []
    notes: list[str] = []
    metadata: dict[str, Any] = {}


class _Board(BaseModel):
    model_config = ConfigDict(extra="allow")

    version: int
    tasks: list[_Task]

    def get(self, task_id: str) -> _Task:
        for task in self.tasks:
            if task.id == task_id:
                return task
        raise ToolError(f'There is no task "{task_id[:80]}". See task_list for the ids.')

    def next_id(self) -> str:
        return str(max((int(t.id) for t in self.tasks if t.id.isdecimal()), default=0) + 1)

    def link(self, blocker: _Task, waiting: _Task) -> None:
        by_id = {task.id: task for task in self.tasks}
        seen: set[str] = set()
        frontier = {blocker.id}
        while frontier:
            seen |= frontier
            frontier = {b for i in frontier if i in by_id for b in by_id[i].blocked_by} - seen
        if waiting.id in seen:
            raise ToolError(f"Task {blocker.id} cannot block task {waiting.id}: that is a cycle.")
        if blocker.id not in waiting.blocked_by:
            waiting.blocked_by.append(blocker.id)

    def show(self, task: _Task) -> Result:
        blocks = [other.id for other in self.tasks if task.id in other.blocked_by]
        return success(task={**task.model_dump(), "blocks": blocks})


class TaskToolSet(WorkspaceToolSet):
    """A board of tasks that outlasts the run.

    Args:
        workspace_root: The folder that holds the board.
        board_relpath: The board's file, within that folder.
    """

    name = "task"
    _only_takes_notes = True

    def __init__(
        self, workspace_root: str | os.PathLike[str] = ".", board_relpath: str = DEFAULT_BOARD
    ) -> None:
        super().__init__(workspace_root)
        self.board_relpath = board_relpath

    @method_tool(**EDITS)
    def task_create(
        self,
        subject: str,
        description: str = "",
        status: Status = "pending",
        metadata: dict[str, Any] | None = None,
        *,
        file_ops: FileOps,
    ) -> Result:
        """Add a task to the shared task board."""
        fields = {"description": description, "status": status, "metadata": metadata or {}}
        with self._changing(file_ops) as board:
            task = _Task.model_validate(
                {"id": board.next_id(), "subject": _text(subject), **fields}
            )
            board.tasks.append(task)
            return board.show(task)

    @method_tool(**READS)
    def task_get(self, task_id: str, *, file_ops: FileOps) -> Result:
        """Show one task of the board in full, with its notes."""
        board = self._load(file_ops)
        return board.show(board.get(task_id))

    @method_tool(**READS)
    def task_list(
        self, status: Status | None = None, include_completed: bool = True, *, file_ops: FileOps
    ) -> Result:
        """List the board's tasks. waiting_for names the unfinished tasks that block each."""
        board = self._load(file_ops)
        unfinished = {task.id for task in board.tasks if task.status not in _CLOSED}
        tasks = [
            task.model_dump(include={"id", "subject", "status", "owner"})
            | {"waiting_for": [blocker for blocker in task.blocked_by if blocker in unfinished]}
            for task in board.tasks
            if (task.status == status if status else include_completed or task.id in unfinished)
        ]
        return success(tasks=tasks, count=len(tasks))

    @method_tool(**SETS)
    def task_update(
        self,
        task_id: str,
        status: Status | None = None,
        owner: str | None = None,
        add_blocks: list[str] | None = None,
        add_blocked_by: list[str] | None = None,
        remove_blocked_by: list[str] | None = None,
        subject: str | None = None,
        description: str | None = None,
        metadata: dict[str, Any] | None = None,
        *,
        file_ops: FileOps,
    ) -> Result:
        """Change a task of the board. What you leave out stays as it is.

        Args:
            add_blocks: Ids of tasks that must wait for this one.
            add_blocked_by: Ids of tasks that this one must wait for.
        """
        with self._changing(file_ops) as board:
            task = board.get(task_id)
            task.status = status or task.status
            task.owner = task.owner if owner is None else owner or None
            task.subject = task.subject if subject is None else _text(subject)
            task.description = task.description if description is None else description
            task.metadata |= metadata or {}
            task.blocked_by = [i for i in task.blocked_by if i not in (remove_blocked_by or ())]
            for other in add_blocks or ():
                board.link(task, board.get(other))
            for other in add_blocked_by or ():
                board.link(board.get(other), task)
            return board.show(task)

    @method_tool(**EDITS)
    def task_append_note(self, task_id: str, text: str, *, file_ops: FileOps) -> Result:
        """Add a note on progress to a task of the board."""
        with self._changing(file_ops) as board:
            task = board.get(task_id)
            task.notes.append(_text(text, "text"))
            return board.show(task)

    @contextmanager
    def _changing(self, file_ops: FileOps) -> Iterator[_Board]:
        with file_ops.lock(self.board_relpath):
            board = self._load(file_ops)
            yield board
            data = f"{dumps(to_data(board.model_dump()))}\n".encode()
            if len(data) > _MAX_BOARD_BYTES:
                raise ToolError(f"The task board cannot grow past {_MAX_BOARD_BYTES:,} bytes.")
            file_ops.write(self.board_relpath, data)

    def _load(self, file_ops: FileOps) -> _Board:
        """Readers need no lock, since the file is only ever replaced whole."""
        path = self.board_relpath
        text = read_text(file_ops, path, _MAX_BOARD_BYTES) if file_ops.stat(path) else ""
        if not text.strip():
            return _Board(version=BOARD_VERSION, tasks=[])
        try:
            data = json.loads(text)
            version = data.get("version") if isinstance(data, dict) else None
            if isinstance(version, int) and version > BOARD_VERSION:
                raise ToolError(f'"{path}" is a task board of version {version}. Upgrade QitOS.')
            return _Board.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc'])) or 'the top level'}: {first['msg']}"
        except (ValueError, RecursionError) as error:
            problem = str(error)
        raise ToolError(f'The task board "{path}" is damaged ({problem}). It was left as it is.')


def task_tools(
    workspace_root: str | os.PathLike[str] = ".", board_relpath: str = DEFAULT_BOARD
) -> ToolRegistry:
    """The tools of a ``TaskToolSet``."""
    return ToolRegistry().include(TaskToolSet(workspace_root, board_relpath))


def _text(value: str, name: str = "subject") -> str:
    if not value.strip():
        raise ToolError(f"{name} is empty.")
    return value
