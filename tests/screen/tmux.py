"""A shell in a tmux server of its own, to type into and read from."""

import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

PATIENCE = float(os.environ.get("SCREEN_PATIENCE", "120"))  # seconds; only a failing wait uses it up
PROMPT = "ready>"


def session_is_alive(session: int) -> bool:
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, member = path.read_text().rpartition(")")[2].split()[:4]
            if int(member) == session and state != "Z":
                return True
    return False


class Tmux:
    def __init__(self, width: int = 80, height: int = 24) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="tmux-")
        self.socket = str(Path(self.folder.name) / "socket")
        shell = f"env -u NO_COLOR TERM=tmux-256color HISTFILE= PS1='{PROMPT} ' bash --norc --noprofile"
        self.call("new-session", "-d", "-x", str(width), "-y", str(height), shell)
        self.wait_for(PROMPT)
        self.session = int(self.call("display-message", "-p", "#{pane_pid}"))

    def close(self) -> None:
        subprocess.run(["tmux", "-S", self.socket, "kill-server"], check=False, capture_output=True)
        self.folder.cleanup()
        deadline = time.monotonic() + 60
        while session_is_alive(self.session):
            assert time.monotonic() < deadline, "a program outlived its terminal"
            time.sleep(0.02)

    def call(self, *arguments: str) -> str:
        command = ["tmux", "-u", "-f", os.devnull, "-S", self.socket, *arguments]
        environment = {**os.environ, "LC_ALL": "C.UTF-8"}
        return subprocess.run(
            command, check=True, capture_output=True, encoding="utf-8", env=environment
        ).stdout

    def start(self, command: Sequence[object], environment: Mapping[str, str] | None = None) -> None:
        settings = [f"{name}={value}" for name, value in (environment or {}).items()]
        self.type(shlex.join(["env", *settings, *map(str, command)]))
        self.press("Enter")

    def press(self, *keys: str) -> None:
        """Keys as tmux names them: a, Enter, Escape, Down, C-z."""
        self.call("send-keys", "--", *keys)

    def type(self, text: str) -> None:
        self.call("send-keys", "-l", "--", text)

    def resize(self, width: int, height: int) -> None:
        self.call("resize-window", "-x", str(width), "-y", str(height))

    def screen(self, escapes: bool = False) -> str:
        return self.call("capture-pane", "-p", *(["-e", "-N"] if escapes else []))

    def variable(self, name: str) -> str:
        return self.call("display-message", "-p", f"#{{{name}}}").strip()

    def wait_until(self, condition: Callable[[str], object], what: str) -> str:
        deadline = time.monotonic() + PATIENCE
        while not condition(screen := self.screen()):
            if time.monotonic() > deadline:
                raise AssertionError(f"waited in vain for {what}; the screen shows:\n{screen}")
            time.sleep(0.02)
        return screen

    def wait_for(self, pattern: str) -> str:
        return self.wait_until(lambda screen: re.search(pattern, screen, re.MULTILINE), pattern)

    def wait_for_match(self, pattern: str) -> re.Match[str]:
        return next(re.finditer(pattern, self.wait_for(pattern), re.MULTILINE))
