"""Environments: the same agent and tools run on any that has the ops they need."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.envs._gymnasium import GymnasiumEnv as GymnasiumEnv
    from qitos.envs.container import ContainerEnv as ContainerEnv
    from qitos.envs.desktop.env import DesktopEnv as DesktopEnv
    from qitos.envs.remote import RemoteEnv as RemoteEnv
    from qitos.envs.sandbox import SandboxEnv as SandboxEnv
    from qitos.envs.screenshot import ScreenshotEnv as ScreenshotEnv
    from qitos.envs.text_web import TextWebEnv as TextWebEnv
    from qitos.envs.tmux import TmuxEnv as TmuxEnv
    from qitos.sdk import HostEnv as HostEnv
else:
    from qitos.sdk import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
