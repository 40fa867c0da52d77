#!/usr/bin/env python3
"""Time the screen as a user meets it: start to first histogram, and key to exact result.

    tests/bench/screen.py build/ptqlens HuggingFaceTB/SmolLM2-135M-Instruct layers.0.mlp.down_proj

The program runs on a pseudo-terminal. Toggles are timed once calibration has ended; each changes the
width, so each result is computed afresh. The times include reading the screen in Python.
"""

import argparse
import fcntl
import os
import pty
import re
import select
import statistics
import struct
import subprocess
import tempfile
import termios
import time
from pathlib import Path

WIDTH, HEIGHT = 80, 24
QUIET_SECONDS = 1.0
FRAME_GAP_SECONDS = 0.002
# The program is told that this is a VT52: few sequences to follow, and no scrolling regions.
SEQUENCE = re.compile(rb"\x1bY(.)(.)|\x1b([^Y])|([^\x1b])", re.DOTALL)
MOVES = {b"A": (-1, 0), b"B": (1, 0), b"C": (0, 1), b"D": (0, -1), b"\n": (1, 0), b"\b": (0, -1)}


class Screen:
    def __init__(self) -> None:
        self.cells = [bytearray(b" " * WIDTH) for _ in range(HEIGHT)]
        self.row = self.column = 0
        self.pending = b""

    def feed(self, data: bytes) -> None:
        data, at = self.pending + data, 0
        while match := SEQUENCE.match(data, at):
            at = match.end()
            row, column, command, character = match.groups()
            if row:
                self.row, self.column = row[0] - 32, column[0] - 32
            elif character and character >= b" ":
                self.cells[self.row][min(self.column, WIDTH - 1)] = character[0]
                self.column += 1
            else:
                self.obey(command or character)
        self.pending = data[at:]

    def obey(self, command: bytes) -> None:
        if command in MOVES:
            self.row = min(self.row + MOVES[command][0], HEIGHT - 1)
            self.column = min(self.column, WIDTH - 1) + MOVES[command][1]
        elif command == b"\r":
            self.column = 0
        elif command == b"\t":
            self.column += 8 - self.column % 8
        elif command == b"H":
            self.row = self.column = 0
        elif command in (b"J", b"K"):
            self.cells[self.row][self.column :] = b" " * (WIDTH - self.column)
            for row in range(self.row + 1, HEIGHT if command == b"J" else 0):
                self.cells[row][:] = b" " * WIDTH

    def text(self) -> str:
        return b"\n".join(self.cells).decode("ascii")


class Session:
    def __init__(self, command: list[str]) -> None:
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", HEIGHT, WIDTH, 0, 0))
        self.screen = Screen()
        self.started = time.perf_counter()
        environment = {**os.environ, "TERM": "vt52"}
        self.process = subprocess.Popen(command, stdin=slave, stdout=slave, env=environment)
        os.close(slave)

    def read(self, seconds: float) -> bool:
        if not select.select([self.master], [], [], seconds)[0]:
            return False
        try:
            self.screen.feed(os.read(self.master, 1 << 16))
        except OSError:
            raise SystemExit("the program ended early") from None
        return True

    def wait_for(self, pattern: str) -> float:
        """A frame comes in pieces, and half of one may show a new scheme beside the old figures."""
        shown = time.perf_counter()
        while True:
            found = re.search(pattern, self.screen.text())
            if self.read(FRAME_GAP_SECONDS if found else 300):
                shown = time.perf_counter()
            elif found:
                return shown
            else:
                raise SystemExit(f"no {pattern!r} on the screen:\n{self.screen.text()}")

    def wait_until_idle(self) -> None:
        """The header shows the token count, or nothing after the tabs, only when no work is going on."""
        while self.read(QUIET_SECONDS) or not re.match(r".* History +(\d+ tokens)? *\n", self.screen.text()):
            pass

    def close(self) -> None:
        os.close(self.master)
        self.process.wait()


def time_first_screen(command: list[str]) -> float:
    session = Session(command)
    seconds = session.wait_for(r"(?s)Weights.*##.* sd \d") - session.started
    session.close()
    return seconds


def time_toggles(command: list[str], count: int) -> list[float]:
    session = Session(command)
    session.wait_for(r"> +gptq,w4,[^~\n]* dB")
    session.wait_until_idle()
    times = []
    for key, bits in [(b"-", 3), (b"+", 4)] * (count // 2):
        pressed = time.perf_counter()
        os.write(session.master, key)
        times.append(session.wait_for(rf"> +gptq,w{bits},[^~\n]* dB") - pressed)
        while session.read(0.15):  # a person's pause between keys
            pass
    session.close()
    return times


def report(what: str, times: list[float]) -> None:
    median, worst = 1000 * statistics.median(times), 1000 * max(times)
    print(f"{what:<22} median {median:6.1f} ms   worst {worst:6.1f} ms   of {len(times)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("model")
    parser.add_argument("layer")
    parser.add_argument("--starts", type=int, default=5)
    parser.add_argument("--toggles", type=int, default=30)
    parser.epilog = "Other options, such as --tokens, go to the program."
    options, passed_on = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        command = [options.program, options.model, "--ascii", "--layer", options.layer]
        command += ["--scheme", "gptq,w4,g64,asym", "--db", str(Path(folder) / "history.db")]
        command += ["--cache", str(Path(folder) / "cache"), *passed_on]
        report("first screen", [time_first_screen(command) for _ in range(options.starts)])
        report("key to exact result", time_toggles(command, options.toggles))


if __name__ == "__main__":
    main()
