"""One question to a model, cut to fit its window."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from qitos.kit._images import with_task_images
from qitos.kit._sharing import fair_share
from qitos.kit.parser import ReActTextParser
from qitos.sdk import (
    ContextOverflowError,
    Decision,
    Model,
    ModelFormatError,
    ModelProfile,
    current_run,
    emit,
    shorten,
    token_counter,
)

_MAX_OVERFLOWS = 8
_AFTER_OVERFLOW = 0.6
_USABLE_SHARE = 0.85  # of the window, since the server's count is not ours
_SHORTEST_SECTION = 80


class Prompt(str):
    """Text made of labelled sections. If it is too long, the longest of them are cut first."""

    sections: dict[str, str]

    def __new__(cls, sections: Mapping[str, str | None]) -> Self:
        kept = {label: text for label, text in sections.items() if text}
        blocks = (f"{label}:\n{text}" if label else text for label, text in kept.items())
        prompt = super().__new__(cls, "\n\n".join(blocks))
        prompt.sections = kept
        return prompt

    def __getnewargs__(self) -> tuple[Any]:
        return (self.sections,)  # for copying


def sections_of(prompt: str) -> dict[str, str]:
    return prompt.sections if isinstance(prompt, Prompt) else {"": prompt}


def numbered(items: Iterable[str]) -> str:
    return "\n".join(f"{number}. {item}" for number, item in enumerate(items, 1))


def ask(model: Model, system: str | None, prompt: str, **options: Any) -> str:
    """The reply, less any reasoning block. One that is cut off or cannot be parsed is empty."""
    sections = sections_of(prompt)
    sizes = [len(system or ""), *map(len, sections.values())]
    room, overflows = _room(profile_of(model), f"{system or ''}{prompt}"), 0
    while True:
        limit = fair_share(sizes, room, _SHORTEST_SECTION)
        user = Prompt({label: shorten(text, limit) for label, text in sections.items()})
        messages = [{"role": "system", "content": shorten(system, limit)}] if system else []
        content = with_task_images(user[:], profile_of(model))
        try:
            reply = model([*messages, {"role": "user", "content": content}], **options)
        except ModelFormatError as error:
            emit("warning", message=f"A reply could not be used, and counts as empty: {error}")
            return ""
        except ContextOverflowError:
            overflows += 1
            if overflows > _MAX_OVERFLOWS or limit <= _SHORTEST_SECTION:
                raise
            room = int(min(room, sum(sizes)) * _AFTER_OVERFLOW)
        else:
            return reply.rpartition("</think>")[2].strip()


def profile_of(model: Model) -> ModelProfile:
    """For the run's own model, the recorded one."""
    run = current_run()
    return run.profile if run and run.profile and model is run.model else model.profile


def own_seed(model: Model, index: int) -> dict[str, Any]:
    """Request options that keep a seeded model from giving one sample several times."""
    seed = profile_of(model).seed
    return {} if seed is None else {"seed": (seed * 1009 + index) % 2**31}


def marked_answer(reply: str) -> Any:
    """The answer, if the reply marks one in the run's protocol or with "Final Answer:"."""
    run = current_run()
    readers: list[Callable[[str], Decision[Any]]] = [run.parse] if run and run.profile else []
    for read in (*readers, ReActTextParser().parse):
        decision = read(reply)
        if decision.mode == "final" and not decision.meta.get("prose"):
            return decision.final_answer
    return None


def answer_in(reply: str) -> Any:
    """The marked answer, or else the whole reply. None if that is empty."""
    marked = marked_answer(reply)
    return reply or None if marked is None else marked


def _room(profile: ModelProfile, text: str) -> int:
    """How many characters of ``text`` fit beside the reply."""
    if not (window := profile.context_window):
        return len(text)
    tokens = (window - min(profile.max_output_tokens or window // 8, window // 2)) * _USABLE_SHARE
    return int(len(text) * tokens / max(token_counter().count(text), 1))
