"""Libraries of skills that an agent writes, finds and improves. Nothing here runs their source."""

from __future__ import annotations

import copy
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from qitos.kit.workspace.ranking import rank
from qitos.sdk import ConfigError


@dataclass
class ToolArtifact:
    """One entry in a tool library."""

    name: str
    description: str = ""
    source: str = ""
    summary: str = ""
    tags: list[str] = field(default_factory=list)
    version: int = 1
    active: bool = True
    metadata: dict[str, Any] = field(default_factory=dict)


class BaseToolLibrary(ABC):
    """The base class of a store for tools that an agent has written.

    A subclass supplies storage. Searching and retiring are built on that.
    """

    @abstractmethod
    def add_or_update(self, artifact: ToolArtifact) -> ToolArtifact:
        """Store ``artifact``. If its name is known, it becomes the next version."""

    @abstractmethod
    def get(self, name: str) -> ToolArtifact | None: ...

    @abstractmethod
    def list_active(self) -> list[ToolArtifact]: ...

    def search(self, query: str, top_k: int = 5) -> list[ToolArtifact]:
        """The active artifacts that best fit ``query``. An empty query fits them all."""
        active = self.list_active()
        texts = [" ".join([a.name, a.name, a.description, a.summary, *a.tags]) for a in active]
        found = [active[index] for index in rank(query, texts)] if query.strip() else active
        return found[: max(top_k, 0)]

    def deprecate(self, name: str) -> bool:
        """Hide an artifact from searches. Gives False if there is none of that name."""
        artifact = self.get(name)
        if artifact is not None and artifact.active:
            artifact.active = False
            self.add_or_update(artifact)
        return artifact is not None


class InMemoryToolLibrary(BaseToolLibrary):
    """A tool library that lasts as long as the process."""

    def __init__(self) -> None:
        self._artifacts: dict[str, ToolArtifact] = {}
        self._lock = threading.Lock()

    def add_or_update(self, artifact: ToolArtifact) -> ToolArtifact:
        if not artifact.name.strip():
            raise ConfigError("A tool artifact needs a name.")
        stored = copy.deepcopy(artifact)
        with self._lock:
            if previous := self._artifacts.get(stored.name):
                stored.version = previous.version + 1
            self._artifacts[stored.name] = stored
        return copy.deepcopy(stored)

    def get(self, name: str) -> ToolArtifact | None:
        return copy.deepcopy(self._artifacts.get(name))

    def list_active(self) -> list[ToolArtifact]:
        with self._lock:
            return [copy.deepcopy(a) for a in self._artifacts.values() if a.active]
