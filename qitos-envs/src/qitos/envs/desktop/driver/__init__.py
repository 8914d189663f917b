"""The program that owns a desktop: it starts it, acts on it, looks at it and ends it.

It runs wherever the desktop does, a container included, so it imports nothing from ``qitos``.
"""


class RefusedError(Exception):
    """A request that cannot be carried out. The desktop is still usable."""


class DesktopError(Exception):
    """The desktop cannot start, or has died."""
