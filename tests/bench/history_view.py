#!/usr/bin/env python3
"""Time the History view on 1,000,000 results, key to screen: tests/bench/history_view.py build/ptqlens

The view opens while the demo calibrates. The times include reading the screen in Python.
"""

import os
import re
import subprocess
import sys
import tempfile
import time

from history import fill
from screen import Session, report

STARTS = 5
FILTERS = (
    "model-7",
    "layer:layers.11.mlp",
    "layer:absent",
    "layer:11*down",
    "kind:tui since:2026-06",
    "note:keeper",
    "starred",
)


def time_key(session: Session, key: str, pattern: str) -> float:
    pressed = time.perf_counter()
    os.write(session.master, key.encode())
    return session.wait_for(pattern) - pressed


def time_session(command: list[str]) -> dict[str, float]:
    session = Session(command)
    session.wait_for("Weights")
    times = {"open": time_key(session, "4", r"(?s)500 runs.*Run \d")}
    times["sort"] = time_key(session, "s", r"sorted by \*")
    for words in FILTERS:
        time_key(session, f"/\x15{words}", f"filter: {re.escape(words)}")
        times[words] = time_key(session, "\r", rf"(?s)runs?  /{re.escape(words)}.*\? help")
    session.close()
    return times


def main(program: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        database = f"{folder}/history.db"
        subprocess.run([program, "history", "list", "--db", database], check=True, capture_output=True)
        print(f"{fill(database)} results")
        command = [program, "demo", "--ascii", "--db", database, "--cache", f"{folder}/cache"]
        sessions = [time_session(command) for _ in range(STARTS)]
        for what in sessions[0]:
            report(what, [times[what] for times in sessions])


if __name__ == "__main__":
    main(sys.argv[1])
