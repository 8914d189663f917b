"""A live terminal: bash on a private tmux server, driven through tmux's control mode."""

from __future__ import annotations

import re
import shlex
import threading
import time
from collections.abc import Sequence

from qitos.envs.backend import Backend, require_programs, running
from qitos.sdk import (
    ConfigError,
    EnvError,
    ProcessOps,
    TerminalOps,
    TerminalOutput,
    ToolError,
    shorten,
)

MAX_KEYSTROKES = 100_000
MAX_OUTPUT = 30_000

_ANSWER_SECONDS = 30
_HISTORY_LINES = 10_000
_KEY_NAME = re.compile(
    r"(?:[CMS]-)*(?:Enter|Escape|Tab|BTab|Space|BSpace|Up|Down|Left|Right|Home|End|PageUp|PageDown"
    r"|PgUp|PgDn|PPage|NPage|Insert|Delete|IC|DC|F[1-9]|F1[0-2])|(?:[CM]-)+[!-~]"
)
_PROMPT = re.compile(r"%window-renamed \S+ prompt-\d+-(\d+)")

# The prompt renames the window, which tmux reports at once and no output can be mistaken for.
# It stays silent while typed lines are waiting, and after a job was put in the background.
_BASHRC = r"""
unset HISTFILE TMUX TMUX_PANE
set +H
bind 'set enable-bracketed-paste off'
_qitos_prompt() {
    local status=$?
    _qitos_mark=
    if [[ ${!-} == "${_qitos_job-}" ]] && ! read -t 0; then
        _qitos_mark=$'\ek'"prompt-$$$((++_qitos_count))-$status"$'\e\\'
    fi
    _qitos_job=${!-}
}
PROMPT_COMMAND=_qitos_prompt
PS1='$ \[${_qitos_mark}\]'
"""
_CONFIG = f"""
set -g default-shell /bin/sh
set -g status off
set -g history-limit {_HISTORY_LINES}
set -g escape-time 0
set -g allow-rename on
set -g automatic-rename off
"""
_PANE = """
echo $$ $PPID >"$0/ids"
trap : INT QUIT
while [ -d "$0" ]; do
    {shell}
    echo "[The shell has exited. This is a new one.]"
done
"""
_SHELL = 'bash --noprofile --rcfile "$0/bashrc" -i'
_SHELL_ELSEWHERE = ["bash", "-c", 'exec bash --noprofile --rcfile <(printf %s "$0") -i', _BASHRC]
# The client ends with its input. The server is then killed by its id, since a frozen one takes no
# command, and jobs that ignore the hang-up are found by their session.
_KEEPER = """
folder=$(mktemp -d /tmp/qitos-tmux-XXXXXX) || exit
clean() {
    if read -r session server <"$folder/ids"; then
        kill -9 "$server" "$session"
        kill -9 $(grep -lE "\\) . [0-9]+ [0-9]+ $session " /proc/[0-9]*/stat | cut -d/ -f3)
    else
        tmux -S "$folder/socket" kill-server
    fi
    rm -rf "$folder"
}
trap 'clean >/dev/null 2>&1' EXIT
trap exit HUP INT TERM PIPE
command -v bash >/dev/null || exit
printf %s "$1" >"$folder/bashrc"
printf %s "$2" >"$folder/config"
echo "$folder/socket"
unset TMUX
exec 3<&0
tmux -u -S "$folder/socket" -f "$folder/config" -C \\
    new-session -f no-output -s "$0" -x "$4" -y "$5" sh -c "$3" "$folder" <&3 3<&- &
wait
"""


class TmuxTerminal(TerminalOps):
    """Runs wherever the process ops given to ``start`` do. It needs tmux 3.2 or later there."""

    def __init__(self, session_name: str = "qitos", columns: int = 120, rows: int = 40) -> None:
        if not (10 <= columns <= 1000 and 5 <= rows <= 1000):
            raise ConfigError("A terminal has 10 to 1000 columns and 5 to 1000 rows.")
        self._name, self._size = session_name, [str(columns), str(rows)]
        self.socket_path: str | None = None
        self._backend: Backend | None = None
        self._lock = threading.Lock()
        self._seen: list[str] = []
        self._requests = 0
        self._unreported: int | None = None  # the status of a command that ended between calls

    def start(self, ops: ProcessOps, entry: Sequence[str] = ()) -> None:
        """With ``entry``, a command that passes a terminal on, the shell runs behind it."""
        shell = f"{shlex.join([*entry, *_SHELL_ELSEWHERE])} || sleep 0.2" if entry else _SHELL
        session = [self._name, _BASHRC, _CONFIG, _PANE.format(shell=shell), *self._size]
        process = ops.start(["sh", "-c", _KEEPER, *session], env={"LC_ALL": "C.UTF-8"})
        self._backend = Backend("terminal", process)
        self._seen, self._unreported = [], None
        try:
            self.socket_path = self._backend.await_ready("%begin", _ANSWER_SECONDS)[-2]
            if self._await_prompt(_ANSWER_SECONDS) is None:
                raise EnvError("The terminal could not start: its shell showed no prompt.")
        except EnvError:
            require_programs(ops, "terminal", {"tmux": "tmux", "bash": "bash"})
            raise

    def close(self) -> None:
        backend, self._backend = self._backend, None
        if backend is not None:
            backend.close()

    def send(self, keystrokes: str, wait: float = 1.0) -> TerminalOutput:
        commands = _key_commands(keystrokes)
        with self._lock:
            self._command("copy-mode -q", *commands)  # someone who is watching may have scrolled
            exit_code, self._unreported = self._unreported, None
            if keystrokes or exit_code is None:
                exit_code = self._await_prompt(wait)
            text, cut = self._new_text()
        return TerminalOutput(shorten(text, MAX_OUTPUT), exit_code, cut or len(text) > MAX_OUTPUT)

    def screen(self) -> str:
        with self._lock:
            return "\n".join(_trimmed(self._command("capture-pane -pJ")[0]))

    def _new_text(self) -> tuple[str, bool]:
        """The new output, and whether its start has scrolled away.

        History is cleared on each read, so the last screen is where the next read starts.
        """
        (facts,), screen, everything, _ = self._command(  # at once, since the screen may switch
            "display-message -p '#{alternate_on} #{history_size}'",
            "capture-pane -pJ",
            "capture-pane -pJ -S -",
            "if-shell -F '#{==:#{alternate_on},0}' clear-history",
        )
        is_full_screen, scrolled = map(int, facts.split())
        if is_full_screen:
            return "\n".join(_trimmed(screen)), False
        seen, self._seen = self._seen, _trimmed(screen)
        # tmux drops a tenth of a full history at a time.
        return _added(seen, _trimmed(everything)), scrolled >= _HISTORY_LINES * 0.9

    def _await_prompt(self, wait: float) -> int | None:
        backend = running(self._backend, "terminal")
        deadline = time.monotonic() + wait
        while (line := backend.poll(deadline - time.monotonic())) is not None:
            if prompt := _PROMPT.fullmatch(line):
                return int(prompt[1])
            if time.monotonic() > deadline:
                break
        return None

    def _command(self, *commands: str) -> list[list[str]]:
        """Run commands with no output from the pane in between, and return what each printed."""
        backend = running(self._backend, "terminal")
        self._requests += 1
        start = f"request-{self._requests}"
        backend.send(" ; ".join([f"display-message -p {start}", *commands]))
        while self._read_block(backend) != [start]:
            pass  # the answer to a call that was cancelled
        return [self._read_block(backend) for _ in commands]

    def _read_block(self, backend: Backend) -> list[str]:
        while not (line := backend.receive(_ANSWER_SECONDS)).startswith("%begin "):
            if prompt := _PROMPT.fullmatch(line):
                self._unreported = int(prompt[1])
        stamp, lines = line.removeprefix("%begin"), list[str]()
        while (line := backend.receive(_ANSWER_SECONDS)) != f"%end{stamp}":
            if line == f"%error{stamp}":
                raise ToolError(f"tmux refused: {' '.join(lines)}")
            lines.append(line)
        return lines


def _key_commands(keystrokes: str) -> list[str]:
    if len(keystrokes) > MAX_KEYSTROKES:
        raise ToolError(f"At most {MAX_KEYSTROKES} characters can be typed at once.")
    name = keystrokes.strip()
    if _KEY_NAME.fullmatch(name) and (name == keystrokes or name[1] == "-"):  # "C-c\n" too
        return [f"send-keys -- {_quoted(name)}"]
    # A buffer cannot hold NUL, which is sent as the key that types it.
    commands = []
    for piece in re.findall(r"\0|[^\0]+", keystrokes.replace("\r\n", "\n")):
        paste = [f"set-buffer -- {_quoted(piece)}", "paste-buffer -d"]
        commands += ["send-keys C-@"] if piece == "\0" else paste
    return commands


def _quoted(text: str) -> str:
    """Every byte in octal, so that nothing in it is syntax to tmux."""
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode(errors="replace")) + '"'


def _added(seen: list[str], lines: list[str]) -> str:
    """From the first line that differs. If the screen has only shrunk, all of it."""
    if lines == seen:
        return ""
    pairs = zip(seen, lines, strict=False)
    same = next((i for i, (old, new) in enumerate(pairs) if old != new), len(seen))
    return "\n".join(lines[same if same < len(lines) else 0 :])


def _trimmed(lines: list[str]) -> list[str]:
    return "\n".join(line.rstrip() for line in lines).rstrip("\n").split("\n")
