"""The web as text."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.envs.text_web.env import TextWebEnv as TextWebEnv
else:
    from qitos.sdk import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
