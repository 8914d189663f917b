"""What a model added to a recorded call before sending it: its name and its own settings."""

from __future__ import annotations

from qitos.qita.reading import Json
from qitos.qita.step import ModelCall, Step

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_NOT_FIELDS = ("tools", "extra_body", "timeout", "api_mode", "api_version")
_UNKNOWN = "This model's own settings are not in the trace, so only what the agent gave it is here."


class Requests:
    """``start`` is the run's first event, and ``adjustments`` are what servers asked for."""

    def __init__(self, start: Json, adjustments: list[tuple[int, Json]]) -> None:
        self._start, self._adjustments = start, adjustments

    def around(self, step: Step, call: ModelCall, options: Json) -> Json:
        """Its other ``fields``, the model's ``system_prompt``, and a ``note`` if it is inexact."""
        settings = self._start.get("settings", {})
        model = settings.get("model") or {}
        own = (model.get("details") or {}).get("request")
        is_own_step = step.step >= self._start.get("first_step", 0)
        is_runs_model = is_own_step and call in step.model_calls and call.model == model.get("name")
        if not is_runs_model or own is None:
            fields = {name: value for name, value in options.items() if name != "tools"}
            return {"fields": fields, "note": None if is_runs_model else _UNKNOWN}
        given = {**(options.get("extra_body") or {}), **options}
        if not given.keys().isdisjoint(_LIMITS):  # one limit, under whichever name
            own = {name: value for name, value in own.items() if name not in _LIMITS}
        fields = {"model": call.model, "api_mode": model["details"].get("api_mode"), **own, **given}
        for at, change in self._adjustments:
            if at <= step.step and change.get("model") == call.model:
                _adjust(fields, change)
        api = fields["api_mode"]
        note = f'It was sent to the "{api}" API, and is shown in the Chat Completions format.'
        return {
            "fields": {k: v for k, v in fields.items() if v is not None and k not in _NOT_FIELDS},
            "system_prompt": settings.get("model_system_prompt"),
            "note": None if api in (None, "chat") else note,
        }


def _adjust(fields: Json, change: Json) -> None:
    name, action = change["parameter"], change["action"]
    if action == "drop":
        fields.pop(name, None)
    elif action == "rename" and name in fields:
        fields[change["to"]] = fields.pop(name)
    elif action in ("set", "raise"):
        fields[name] = change["to"]
