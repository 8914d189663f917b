"""Default sampling settings that can be told from the same figures given by a user.

A family preset replaces a default, but never a user's own value, so these are compared by identity.
"""


class _DefaultFloat(float):
    pass


class _DefaultInt(int):
    pass


DEFAULT_TEMPERATURE: float = _DefaultFloat(0.7)
DEFAULT_MAX_TOKENS: int = _DefaultInt(2048)
DEFAULT_TIMEOUT: float = _DefaultInt(60)

ROOM_TO_THINK = 16_384
TIME_TO_THINK = 600
