import pytest

from qitos.envs import DesktopEnv, HostEnv, SandboxEnv, TmuxEnv
from qitos.plugins import create
from qitos.testing._envs import EnvConformance
from support.programs import require_program


class TestHost(EnvConformance):
    def make_env(self, workspace):
        return HostEnv(workspace)


class TestSandbox(EnvConformance):
    def make_env(self, workspace):
        require_program("bwrap")
        return SandboxEnv(workspace)


class TestContainer(EnvConformance):
    @pytest.fixture(autouse=True)
    def _spec(self, busybox):
        # A copy has every step of a mount and two more names for the workspace.
        self.spec = {**busybox, "workspace_mode": "copy"}

    def make_env(self, workspace):
        return create("env", self.spec, workspace_root=str(workspace))


class TestTmux(EnvConformance):
    def make_env(self, workspace):
        require_program("tmux")
        return TmuxEnv(workspace)


@pytest.mark.usefixtures("desktop_programs")
class TestDesktop(EnvConformance):
    def make_env(self, workspace):
        return DesktopEnv("xvfb", workspace, screen_size=(64, 64), settle=0)
