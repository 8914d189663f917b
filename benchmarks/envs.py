"""Start-up and per-command cost of each env, beside the bare programs doing the same job.

Each figure is the median of runs that alternate between bare and ours, after one warm-up. Start-up
is ``reset()``, which includes the first observation; stopping is not timed. The bare side:

- host: ``subprocess.run``.
- sandbox: one ``bwrap`` with the same options, which is also how bare bwrap runs a command.
- container: ``podman run --detach`` with the same limits, and ``podman exec``.
- tmux: ``new-session`` until the prompt shows; ``send-keys``, ``wait-for`` and ``capture-pane``.
- text web: a kept httpx client and markdownify, on a loopback page of 200 paragraphs.
- screenshot: reading a 1 MB file and encoding it in base64.
- desktop: Xvfb, dbus-daemon, openbox, Mousepad and tmux, and ``xdotool``. An observation is a
  screenshot by Pillow and ``capture-pane``. In the "+ tree" rows, which are the default env, both
  sides also ask AT-SPI for each showing control's role, name, place and text, a level at a time.
  ``settle`` is 0, since it is a wait that the user chooses.

Usage: python benchmarks/envs.py [--runs N] [--image IMAGE]. Without an image, one is imported
from this machine's busybox. N is 40, since a few runs cannot tell 2 ms from noise; the container
and the desktop, which are slow, get a quarter of it.
"""

import argparse
import base64
import io
import os
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, compress
from pathlib import Path

from qitos.core.interactive import GuiAction
from qitos.envs import (
    ContainerEnv,
    DesktopEnv,
    HostEnv,
    SandboxEnv,
    ScreenshotEnv,
    TextWebEnv,
    TmuxEnv,
)


def call(*argv, **options):
    return subprocess.run(argv, check=True, capture_output=True, text=True, **options).stdout


def report(env, what, bare, ours, runs):
    """``bare`` and ``ours`` take an ``ExitStack``, whose unwinding is not timed."""
    times = {bare: [], ours: []}
    for _ in range(runs + 1):
        for function, taken in times.items():
            with ExitStack() as undo:
                began = time.perf_counter()
                function(undo)
                taken.append((time.perf_counter() - began) * 1000)
    theirs, mine = (statistics.median(taken[1:]) for taken in times.values())
    added = mine - theirs
    met = "yes" if added < 5 or added < 0.2 * mine else "NO"
    share = f"{added / mine:.0%}" if added > 0.1 else "none"
    print(f"| {env} | {what} | {theirs:.1f} | {mine:.1f} | {added:+.1f} | {share} | {met} |")


def starting(env):
    def start(undo):
        undo.callback(env.close)
        env.reset()

    return start


def compare(name, env, bare_start, runs, commands):
    """``commands`` maps a label to its bare and our function."""
    report(name, "start", bare_start, starting(env), runs)
    with ExitStack() as undo:
        bare_start(undo)
        starting(env)(undo)
        for label, (bare, ours) in commands.items():
            report(name, label, lambda _, f=bare: f(), lambda _, f=ours: f(), runs * 3)


def run_true(env):
    assert env.get_ops("process").run(["true"]).returncode == 0


def host(folder, runs):
    env = HostEnv(folder)
    compare(
        "host",
        env,
        lambda _: None,
        runs,
        {"command": (lambda: call("true"), partial(run_true, env))},
    )


def sandbox(folder, runs):
    env = SandboxEnv(folder)
    with closing(env):
        env.reset()
        bare = partial(call, *env.bwrap_command(), "/bin/true")
    compare("sandbox", env, lambda _: bare(), runs, {"command": (bare, partial(run_true, env))})


def busybox_image(folder):
    tree = folder / "image" / "bin"
    tree.mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), tree)
    for applet in ("sh", "head", "grep", "true", "sleep"):
        (tree / applet).symlink_to("busybox")
    archive = shutil.make_archive(str(folder / "image"), "tar", tree.parent)
    call("podman", "import", archive, "localhost/qitos-benchmark")
    return "localhost/qitos-benchmark"


def container(folder, runs, image):
    name = f"qitos-benchmark-{os.getpid()}"
    options = "--pull never --network none --memory 4096m --pids-limit 512 --stop-timeout 0"
    options += " --ulimit nofile=1024:1024 --ulimit nproc=1024:1024"

    def start(undo):
        mount = f"--volume={folder}:/workspace"
        call("podman", "run", "-d", "--name", name, *options.split(), mount, image, "sleep", "600")
        undo.callback(call, "podman", "rm", "--force", name)

    env = ContainerEnv(folder, image, program="podman")
    bare = partial(call, "podman", "exec", name, "true")
    compare("container", env, start, runs, {"command": (bare, partial(run_true, env))})


class BareTmux:
    def __init__(self, folder):
        self.folder = folder

    def start(self, undo):
        socket = tempfile.mkdtemp(dir=self.folder) + "/socket"
        self.tmux = partial(call, "tmux", "-S", socket, "-f", os.devnull)
        self.tmux("new-session", "-d", "-x", "120", "-y", "40", "bash", "--norc", "--noprofile")
        undo.callback(self.tmux, "kill-server")
        while not self.tmux("capture-pane", "-p").strip():
            pass

    def command(self):
        keys = ["send-keys", "tmux wait-for -S done", "Enter"]
        self.tmux(*keys, ";", "wait-for", "done", ";", "capture-pane", "-p")


def tmux(folder, runs):
    env, bare = TmuxEnv(folder), BareTmux(folder)
    ours = partial(env.terminal.send, "/bin/true\n", 10)
    compare("tmux", env, bare.start, runs, {"command": (bare.command, ours)})


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


def text_web(folder, runs):
    import httpx2
    from markdownify import markdownify

    paragraph = '<p>Some <b>words</b> and <a href="/next">a link</a> in a paragraph.</p>'
    (folder / "page.html").write_text(f"<html><body>{paragraph * 200}</body></html>")
    handler = partial(QuietHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, httpx2.Client() as client:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, env = f"http://127.0.0.1:{server.server_port}/page.html", TextWebEnv(str(folder))
        visit = (
            lambda: markdownify(client.get(url).text),
            lambda: env.get_ops("browser").visit_url(url),
        )
        compare("text web", env, lambda _: None, runs, {"page": visit})
        server.shutdown()


def screenshot(folder, runs):
    path = folder / "screen.png"
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + os.urandom(10**6))
    env = ScreenshotEnv(path)

    def bare(_=None):
        return base64.b64encode(path.read_bytes()).decode()

    compare("screenshot", env, bare, runs, {"observation": (bare, env.observe)})


BUS_CONFIG = """<busconfig>
  <listen>unix:path={home}/bus</listen>
  <servicedir>/usr/share/dbus-1/accessibility-services</servicedir>
  <limit name="max_replies_per_connection">50000</limit>
  <policy context="default">
    <allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
  </policy>
</busconfig>"""


def read_tree(bus):
    """Role, name, place and text of the showing controls."""
    from jeepney import DBusAddress, HeaderFields, new_method_call

    def ask(nodes, interface, *method):
        serials, replies = [next(bus.outgoing_serial) for _ in nodes], {}
        for serial, (name, path) in zip(serials, nodes, strict=True):
            bus.send(new_method_call(DBusAddress(path, name, interface), *method), serial=serial)
        while len(replies) < len(serials):
            reply = bus.receive(timeout=10)
            if serial := reply.header.fields.get(HeaderFields.reply_serial):
                replies[serial] = reply.body[0]
        return [replies[serial] for serial in serials]

    def children(nodes):
        return list(chain.from_iterable(ask(nodes, accessible, "GetChildren")))

    accessible, showing = "org.a11y.atspi.Accessible", 1 << 25
    level = children([("org.a11y.atspi.Registry", "/org/a11y/atspi/accessible/root")])
    nodes = []
    while level := children(level):
        level = list(compress(level, (s[0] & showing for s in ask(level, accessible, "GetState"))))
        nodes += level
    has_text = ("org.a11y.atspi.Text" in kinds for kinds in ask(nodes, accessible, "GetInterfaces"))
    return (
        ask(nodes, accessible, "GetRoleName"),
        ask(nodes, "org.freedesktop.DBus.Properties", "Get", "ss", (accessible, "Name")),
        ask(nodes, "org.a11y.atspi.Component", "GetExtents", "u", (0,)),
        ask(list(compress(nodes, has_text)), "org.a11y.atspi.Text", "GetText", "ii", (0, -1)),
    )


class BareDesktop:
    def __init__(self, folder, accessibility):
        self.folder, self.accessibility = folder, accessibility
        self.terminal = BareTmux(folder)

    def start(self, undo):
        from jeepney.io.blocking import open_dbus_connection

        home = tempfile.mkdtemp(dir=self.folder)
        Path(home, "bus.conf").write_text(BUS_CONFIG.format(home=home))
        bus, self.display = f"unix:path={home}/bus", f":{50000 + os.getpid() % 5000}"
        self.env = {"PATH": os.environ["PATH"], "HOME": home, "DISPLAY": self.display}
        self.env |= {"XDG_RUNTIME_DIR": home, "DBUS_SESSION_BUS_ADDRESS": bus}
        self.env |= {"AT_SPI_BUS_ADDRESS": bus, "GSETTINGS_BACKEND": "memory"}
        screen = ["-screen", "0", "1280x800x24", "-noreset", "-displayfd", "1"]
        for server in (
            ["Xvfb", self.display, *screen],
            ["dbus-daemon", f"--config-file={home}/bus.conf", "--print-address"],
            ["openbox", "--sm-disable", "--startup", "echo ready"],
        ):
            self.spawn(undo, server).stdout.readline()
        self.spawn(undo, ["mousepad"])
        search = ["xdotool", "search", "--onlyvisible", "--name", "Mousepad"]
        while subprocess.run(search, env=self.env, capture_output=True).returncode:
            time.sleep(0.02)
        self.terminal.start(undo)
        if self.accessibility:
            self.bus = undo.enter_context(open_dbus_connection(bus))
        self.look()

    def spawn(self, undo, argv):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process = undo.enter_context(subprocess.Popen(argv, env=self.env, **pipes))
        undo.callback(process.terminate)
        return process

    def click(self):
        call("xdotool", "mousemove", "640", "400", "click", "--delay", "0", "1", env=self.env)

    def look(self):
        from PIL import ImageGrab

        ImageGrab.grab(xdisplay=self.display).save(io.BytesIO(), "PNG")
        self.terminal.tmux("capture-pane", "-p")
        if self.accessibility:
            roles, *_ = read_tree(self.bus)
            assert "text" in roles

    def type_and_look(self):
        call("xdotool", "key", "--delay", "4", "a", env=self.env)
        self.look()


def desktop(folder, runs, accessibility):
    env = DesktopEnv("xvfb", folder, apps=["mousepad"], settle=0, accessibility=accessibility)
    bare = BareDesktop(folder, accessibility)

    def type_and_look():
        env.perform(GuiAction("type", text="a"))
        env.observe()

    commands = {
        "click": (bare.click, partial(env.perform, GuiAction("click", 640, 400))),
        "key and observation": (bare.type_and_look, type_and_look),
    }
    compare("desktop + tree" if accessibility else "desktop", env, bare.start, runs, commands)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--image")
    options = parser.parse_args()
    print("| Env | Cost of | Bare, ms | QitOS, ms | Added, ms | Our share | Under 20% or 5 ms |")
    print("|---|---|--:|--:|--:|--:|---|")
    with ExitStack() as undo:
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory()))
        image = options.image or busybox_image(folder)
        if not options.image:
            undo.callback(call, "podman", "rmi", image)
        for measure in (host, sandbox, tmux, text_web, screenshot):
            measure(folder, options.runs)
        fewer = max(options.runs // 4, 1)
        container(folder, fewer, image)
        for accessibility in (False, True):
            desktop(folder, fewer, accessibility)


if __name__ == "__main__":
    main()
