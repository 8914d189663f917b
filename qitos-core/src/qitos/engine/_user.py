"""A model that plays the person whom an agent serves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qitos.core.errors import ConfigError
from qitos.plugins import create

_PERSONA, _STOP_WORD = "{persona}", "{stop_word}"
_SYSTEM_PROMPT = f"""\
You play a person who has come to an assistant for help. The messages that you get are the \
assistant's. Write only what this person says next, briefly and in their own voice.

{_PERSONA}

Tell the assistant things as it asks for them. If it asks for a fact that you were not given, say \
that you do not know. Do not do its work for it. Once you have what you came for, or it is clear \
that you will not get it, reply with {_STOP_WORD}"""
_HELLO = "Hello. What do you need?"  # some servers refuse a chat that the model itself begins


@dataclass
class SimulatedUser:
    """A model that answers the agent until it ends the talk. Pass it to a run as ``user``.

    Args:
        model: Who plays the user: a model, a function or a spec.
        persona: Who the user is, and what they want and know. The agent does not see it.
        greeting: With one, the user speaks first, in reply to it, and the task becomes the
            agent's instructions. Without one, the task is the user's first message.
        stop_word: A reply that holds this ends the talk.
        system_prompt: In place of the built-in one. {persona} and {stop_word} are filled in.
    """

    model: Any
    persona: str = ""
    greeting: str | None = None
    stop_word: str = "###STOP###"
    system_prompt: str | None = None

    def __post_init__(self) -> None:
        if self.model is None:
            raise ConfigError("A simulated user needs a model.")
        if not self.stop_word.strip():
            raise ConfigError("A blank stop_word would end every talk at once.")
        if self.persona and self.system_prompt is not None and _PERSONA not in self.system_prompt:
            raise ConfigError(f"The user's system_prompt has no {_PERSONA} to put the persona in.")
        self.model = create("model", self.model)

    def messages(
        self, task: str, turns: Sequence[Mapping[str, Any]], said: str
    ) -> list[dict[str, str]]:
        """The request for a reply to ``said``, in which the agent has the role ``user``.

        Each earlier turn has what the ``agent`` said and what the ``user`` replied.
        """
        template = _SYSTEM_PROMPT if self.system_prompt is None else self.system_prompt
        system = template.replace(_STOP_WORD, self.stop_word).replace(_PERSONA, self.persona)
        messages = [{"role": "system", "content": system}]
        for turn in turns if self.greeting else [{"agent": _HELLO, "user": task}, *turns]:
            messages.append({"role": "user", "content": turn["agent"]})
            messages.append({"role": "assistant", "content": turn["user"]})
        return [*messages, {"role": "user", "content": said}]
