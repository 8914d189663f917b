"""The phases in which a simulated user speaks."""

from __future__ import annotations

from typing import Any

from qitos.core.data import as_text, to_data
from qitos.core.errors import ContextOverflowError, ModelError, ModelFormatError
from qitos.core.model import Messages, Model, ModelProfile, ModelResponse
from qitos.core.state import StopReason
from qitos.engine._run.run import Run
from qitos.engine._user import SimulatedUser
from qitos.engine.states import StepRecord


def awaits_opening(run: Run) -> bool:
    user = run.setup.settings.user
    return bool(user and user.greeting and not run.position.talk)


def awaits_reply(run: Run) -> bool:
    """Whether the step has left an answer, and nothing else ends the run."""
    at = run.position
    if run.setup.settings.user is None or at.critic_action or run.environment.is_terminal:
        return False
    has_answer = at.has_answered or at.state.final_result is not None
    return has_answer and at.state.stop_reason in (None, StopReason.FINAL, StopReason.SUCCESS)


def open_talk(run: Run, record: StepRecord) -> None:
    greeting = str(_user_of(run).greeting)
    _add_turn(run, agent=greeting, user=_ask(run, greeting), ended=False, opening=True)


def hear_reply(run: Run, record: StepRecord) -> None:
    """Unless the user ends the talk, the answer was only a message, and the run goes on."""
    at, state = run.position, run.position.state
    ending = (at.has_answered, state.final_result, state.stop_reason)
    said = as_text(to_data(state.final_result))
    at.has_answered, state.final_result, state.stop_reason = False, None, None
    reply = _ask(run, said)
    if ended := _user_of(run).stop_word in reply:
        at.has_answered, state.final_result, state.stop_reason = ending
    _add_turn(run, agent=said, user=reply, ended=ended)


def _user_of(run: Run) -> SimulatedUser:
    assert run.setup.settings.user is not None
    return run.setup.settings.user


def _ask(run: Run, said: str) -> str:
    user, at = _user_of(run), run.position
    return _Voice(user.model)(user.messages(at.objective, at.talk or (), said))


def _add_turn(run: Run, **turn: Any) -> None:
    at = run.position
    at.talk = [*(at.talk or ()), turn]
    at.carried.notes += [] if turn["ended"] else [turn["user"]]
    run.emit("user_turn", turn)


class _Voice(Model):
    """The user's model. A useless reply fails the call itself, so that a resume makes it again."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @property
    def profile(self) -> ModelProfile:
        return self._model.profile

    def reply_settings(self) -> Any:
        return self._model.reply_settings()

    def generate(self, messages: Messages, **options: Any) -> ModelResponse:
        try:
            reply = self._model.generate(messages, **options)
        except (ContextOverflowError, ModelFormatError) as error:  # which would blame the agent
            raise ModelError(f"The simulated user could not reply: {error}") from error
        if reply.finish_reason == "length":
            raise ModelError("The simulated user's reply was cut off. Raise its max_tokens.")
        if not reply.text.strip():
            raise ModelError("The simulated user's reply was empty.")
        return reply
