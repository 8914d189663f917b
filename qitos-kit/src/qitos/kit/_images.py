"""Shows the images of the run's task to the other models and agents that work on it."""

from __future__ import annotations

from typing import Any

from qitos.sdk import ModelProfile, Task, current_run


def with_task_images(text: str, profile: ModelProfile) -> str | list[dict[str, Any]]:
    """The content of a user message, for a model with this ``profile``."""
    run = current_run()
    images = run.task.image_parts() if run and profile.takes_images else []
    return [{"type": "text", "text": text}, *images] if images else text


def task_with_images(text: str) -> str | Task:
    """The task of a child run."""
    run = current_run()
    images = run.task.image_parts() if run else []
    return Task("task", text, images=images) if images else text
