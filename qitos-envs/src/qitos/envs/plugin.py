"""Registers the envs by name."""

from qitos.sdk import Register, hookimpl


@hookimpl
def qitos_register_envs(register: Register) -> None:
    register("sandbox", "qitos.envs.sandbox:SandboxEnv", "Commands confined by bubblewrap.")
    register(
        "container", "qitos.envs.container:ContainerEnv", "Commands in a podman or Docker image."
    )
    register(
        "gymnasium",
        "qitos.envs._gymnasium:GymnasiumEnv",
        "A Gymnasium env with text observations.",
        requires=["gymnasium"],
        extra="gymnasium",
    )
    register("docker", "qitos.envs.container:ContainerEnv", "Another name for container.")
    register("remote", "qitos.envs.remote:RemoteEnv", "Commands through a Python function.")
    register("tmux", "qitos.envs.tmux:TmuxEnv", "A live terminal on a private tmux server.")
    register(
        "screenshot", "qitos.envs.screenshot:ScreenshotEnv", "An image file as the observation."
    )
    register(
        "desktop", "qitos.envs.desktop.env:DesktopEnv", "A private desktop with mouse and keyboard."
    )
