#!/usr/bin/env python3
"""Time the screen on large generated layers: key to preview, key to redraw, and CPU use when idle.

    tests/bench/preview.py build/ptqlens [4096x4096 4096x14336]

Redraws are timed from the start until the first exact result, so through calibration, factoring and
solving. Each toggle comes while the last one's exact solve is running, which it has to cancel. The
times include reading the screen in Python. 4096x14336 needs about 4 GB of memory.
"""

import argparse
import json
import os
import random
import re
import struct
import tempfile
import time
from pathlib import Path

from screen import Session, report

TOKENS = 1024
IDLE_SECONDS = 3
FRAME_SECONDS = 0.016
FIRST_SCHEME = "gptq,w4,g64,asym"
# Typed schemes come as one write, and end with Enter. No scheme comes twice, so none is remembered.
TOGGLES = [
    ("-", "gptq,w3,g64,asym"),
    ("s", "gptq,w3,g64,sym"),
    ("+", "gptq,w4,g64,sym"),
    ("g", "gptq,w4,row,sym"),
    ("g", "gptq,w4,tensor,sym"),
    ("g", "gptq,w4,column,sym"),
    ("e\x15gptq,w4,g64,asym,clip=mse\r", "gptq,w4,g64,asym,clip=mse"),
    ("g", "gptq,w4,row,asym,clip=mse"),
    ("g", "gptq,w4,tensor,asym,clip=mse"),
    ("g", "gptq,w4,column,asym,clip=mse"),
    ("e\x15rtn,w5,g64,asym\r", "rtn,w5,g64,asym"),
    ("+", "rtn,w6,g64,asym"),
    ("e\x15q4_0\r", "q4_0"),
    ("e\x15q4_k\r", "q4_k"),
    ("e\x15gptq,w8,g32,asym\r", "gptq,w8,g32,asym"),
    ("-", "gptq,w7,g32,asym"),
]


def write_layer(path: Path, rows: int, columns: int) -> None:
    """Normal values in BF16. Each row is a stretch of one pool, which is quick to make."""
    source = random.Random(0)
    pool = b"".join(struct.pack("<f", source.gauss(0, 0.02))[2:] for _ in range(columns + (1 << 20)))
    shapes = {"weight": (rows, columns), "input": (TOKENS, columns), "grad": (TOKENS, rows)}
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * shape[0] * shape[1]
        header[f"layer.{name}"] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for count, length in shapes.values():
            for _ in range(count):
                start = 2 * source.randrange(len(pool) // 2 - length)
                file.write(pool[start : start + 2 * length])


def time_key(session: Session, keys: str, pattern: str) -> float:
    pressed = time.perf_counter()
    os.write(session.master, keys.encode())
    return session.wait_for(pattern) - pressed


def pause(session: Session, seconds: float) -> None:
    end = time.perf_counter() + seconds
    while (left := end - time.perf_counter()) > 0:
        session.read(left)


def time_redraws(session: Session) -> list[float]:
    """Opens and closes the help, which redraws the whole screen and leaves the work alone."""
    times = []
    session.wait_for("bits/w")
    while not re.search(rf"> +{FIRST_SCHEME} [^~\n]* dB", session.screen.text()):
        for keys, pattern in ("?", r"(?s)\A(?!.*bits/w)"), (" ", "bits/w"):
            times.append(time_key(session, keys, pattern))
            pause(session, 0.05)
    return times


def time_previews(session: Session, verbose: bool) -> list[float]:
    times = []
    for number, (keys, scheme) in enumerate(TOGGLES):
        pause(session, 0.25 + 0.013 * number)
        times.append(time_key(session, keys, rf"> +{re.escape(scheme)} .* dB"))
        if not re.search(rf"> +{re.escape(scheme)} .*~[-\d.]+ dB", session.screen.text()):
            print(f"{scheme}: the exact result came first")
        if verbose:
            print(f"  {scheme:<30} {1000 * times[-1]:6.1f} ms")
    return times


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def measure_idling(session: Session) -> float:
    time_key(session, "e\x15keep\r", r"> +keep .* exact")
    pause(session, 1)
    before = cpu_seconds(session.process.pid)
    pause(session, IDLE_SECONDS)
    return cpu_seconds(session.process.pid) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("shapes", nargs="*", default=["4096x4096", "4096x14336"], help="OUTPUTSxINPUTS")
    parser.add_argument("--verbose", action="store_true", help="print each toggle's time")
    options = parser.parse_args()
    os.environ.pop("OMP_WAIT_POLICY", None)
    for shape in options.shapes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            rows, columns = map(int, shape.split("x"))
            write_layer(folder / "layer.safetensors", rows, columns)
            command = [options.program, str(folder / "layer.safetensors"), "--ascii"]
            command += ["--scheme", FIRST_SCHEME, "--db", str(folder / "history.db")]
            session = Session([*command, "--cache", str(folder / "cache")])
            print(shape)
            redraws = time_redraws(session)
            report("key to redraw", redraws)
            print(f"{'':<22} {sum(seconds > FRAME_SECONDS for seconds in redraws)} above 16 ms")
            report("key to preview", time_previews(session, options.verbose))
            print(f"{'CPU when idle':<22} {1000 * measure_idling(session):.1f} ms in {IDLE_SECONDS} s")
            session.close()


if __name__ == "__main__":
    main()
