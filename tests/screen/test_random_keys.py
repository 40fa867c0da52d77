"""Seeded random keys and window sizes, down to 1 by 1. RANDOM_KEYS sets how many keys."""

import fcntl
import json
import os
import pty
import random
import select
import signal
import string
import struct
import subprocess
import termios
import time
from contextlib import suppress

from harness import PTQLENS, Workspace
from screen.tmux import PATIENCE

NAMED = [f"\x1bO{key}" for key in "ABCDHFP"] + ["\x1b[5~", "\x1b[6~", "\x1b[3~", "\x1b[Z"]
CONTROL = [*"\r\r\r\t\t\x1b\x7f\x0c\x12\x15\x17", "\x1b\x1b/"]  # a path cannot begin with that slash
KEYS = [*(set(string.ascii_letters + string.digits + string.punctuation + " é層") - set("/~qQ"))]
KEYS = sorted(KEYS) + 2 * (NAMED + CONTROL + list("1234")) + ["\x1b\x1b1"] * 4
PLANTED = "\x1b]0;planted\x07"  # would set the window's title


class RandomKeys(Workspace):
    def start(self):
        self.terminal, other_end = pty.openpty()
        self.resize(80, 24)
        text = ["--calib", "text.txt", "--text", "text.txt", "--tokens", "128", "--seq-len", "32"]
        with open(self.folder / "errors", "ab") as errors:
            self.program = subprocess.Popen(
                [PTQLENS, self.model, *text, "--eval-tokens", "64", "--threads", "2"],
                env={**self.environment, "TERM": "xterm", "LC_ALL": "C.UTF-8", "HOME": str(self.folder)},
                cwd=self.folder,
                stdin=other_end,
                stdout=other_end,
                stderr=errors,
                start_new_session=True,
                preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            )
        os.close(other_end)
        self.addCleanup(self.program.kill)
        self.wait_for(b"dB")

    def resize(self, width, height):
        fcntl.ioctl(self.terminal, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

    def read(self, seconds):
        with suppress(OSError):
            while select.select([self.terminal], [], [], seconds)[0]:
                self.output += os.read(self.terminal, 1 << 16)
                seconds = 0

    def wait_for(self, text):
        start, deadline = len(self.output), time.monotonic() + PATIENCE
        while text not in self.output[start:]:
            self.assertIsNone(self.program.poll(), (self.folder / "errors").read_text())
            self.assertLess(time.monotonic(), deadline, f"waited in vain for {text}")
            self.read(0.05)

    def stop(self):
        """It must still answer, and then end cleanly."""
        self.resize(80, 24)
        os.write(self.terminal, b"\x1b\x1b\x1b1\x0c")
        self.wait_for(b"Layer")
        self.program.send_signal(signal.SIGTERM)
        deadline = time.monotonic() + PATIENCE
        while self.program.poll() is None and time.monotonic() < deadline:
            self.read(0.05)
        os.close(self.terminal)
        errors = (self.folder / "errors").read_text()
        self.assertEqual(self.program.returncode, -signal.SIGTERM, errors)
        self.assertNotRegex(errors, "Sanitizer|runtime error")

    def test_nothing_crashes_hangs_or_passes_an_escape_on(self):
        source = random.Random(int(os.environ.get("RANDOM_SEED", "0")))
        self.model = self.family_with_tokenizer("llama").rename(self.folder / f"m{PLANTED}")
        tokenizer = json.loads((self.model / "tokenizer.json").read_text())
        tokenizer["added_tokens"] = [{"id": 52, "content": PLANTED, "special": False}]
        (self.model / "tokenizer.json").write_text(json.dumps(tokenizer))
        (self.folder / "text.txt").write_text("".join(source.choices([*"abcdef", PLANTED], k=400)))
        table = self.ok("try", self.model, "embed_tokens", "--scheme", "rtn", "--calib", "text.txt")
        self.assertIn("\\x1b]0;planted", table.stdout)
        self.ok("history", "note", 1, PLANTED)
        self.output = bytearray((table.stdout + table.stderr).encode())

        keys = int(os.environ.get("RANDOM_KEYS", "500"))
        for first in range(0, keys, 500):
            self.start()
            for _ in range(min(500, keys - first)):
                if source.random() < 0.04:
                    self.resize(
                        *source.choice([(1, 1), (80, 24), (source.randint(1, 160), source.randint(1, 50))])
                    )
                os.write(self.terminal, source.choice(KEYS).encode())
                self.read(0.02)
                time.sleep(source.choice((0, 0, 0, 0.02)))
            self.stop()
        self.assertNotIn(b"\x1b]0;", self.output)
        self.assertIn(b"planted", self.output[len(table.stdout) + len(table.stderr) :])
        self.assertEqual(self.sql("PRAGMA integrity_check"), [("ok",)])
