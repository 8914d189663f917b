"""The host env, showing the workspace's files."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from typing import Any

from qitos.kit.workspace.ignore import walk_files
from qitos.sdk import EnvObservation, HostEnv, check_counts


class RepoEnv(HostEnv):
    """The host env, with a list of the workspace's files in each observation.

    The list leaves out hidden files and those that git ignores.

    Args:
        workspace_root: The folder to work in. It is made if it is missing.
        max_list_files: The most files to list. If there are more, ``truncated`` is true.
        pass_env: Names of secret variables that commands may inherit.
    """

    _is_only_files = True

    def __init__(
        self,
        workspace_root: str | os.PathLike[str] = ".",
        max_list_files: int = 200,
        pass_env: Sequence[str] = (),
    ) -> None:
        check_counts(1, max_list_files=max_list_files)
        super().__init__(workspace_root, pass_env)
        self.max_list_files = max_list_files

    def observe(self, state: Any = None) -> EnvObservation:
        limit = self.max_list_files
        found = itertools.islice(walk_files(self.get_ops("file")), limit + 1)
        paths = [entry.path for entry in found]
        return EnvObservation({"files": paths[:limit], "truncated": len(paths) > limit})
