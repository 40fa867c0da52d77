#!/usr/bin/env python3
"""Time the history's list and filters on 1,000,000 results: tests/bench/history.py build/ptqlens

Each time is a whole command, asking for the rows that the History view asks for.
"""

import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing

RUNS, LAYERS, SCHEMES = 10_000, 20, 5
FILTERS = (
    "",
    "--model model-7",
    "--layer layers.11.mlp",
    "--layer absent",
    "--layer 11*down",
    "--kind tui --since 2026-06",
    "--note keeper",
    "--starred",
    "--sort -result_count",
    "--sort stars",
)


def fill(database):
    with closing(sqlite3.connect(database)) as connection, connection:
        for run in range(RUNS):
            first = run * (LAYERS * SCHEMES + 1) + 1
            connection.execute(
                "INSERT INTO runs (id, time, kind, model, model_hash, seed, sequential, target, identity,"
                " version, kernel, threads) VALUES (?, ?, ?, ?, '', 0, 0, 'any', ?, '', '', 1)",
                (
                    first,
                    f"2026-{1 + run * 12 // RUNS:02}-01T00:00:00Z",
                    ("tui", "sweep")[run % 2],
                    f"model-{run % 40}",
                    run,
                ),
            )
            connection.executemany(
                "INSERT INTO results (id, run, layer, scheme, bits_per_weight, bytes, starred, note)"
                " VALUES (?, ?, ?, ?, 4, 1, ?, ?)",
                (
                    (
                        first + 1 + i,
                        first,
                        f"model.layers.{(run + i // SCHEMES) % 80}.mlp.down_proj",
                        f"gptq,w{2 + i % SCHEMES},row,asym",
                        (first + i) % 997 == 0,
                        "keeper" if (first + i) % 1009 == 0 else None,
                    )
                    for i in range(LAYERS * SCHEMES)
                ),
            )
        return connection.execute("SELECT count(*) FROM results").fetchone()[0]


def main(program):
    with tempfile.TemporaryDirectory() as folder:

        def milliseconds(*words):
            start = time.perf_counter()
            subprocess.run(
                [program, "history", *words, "--db", f"{folder}/db"], check=True, capture_output=True
            )
            return 1000 * (time.perf_counter() - start)

        milliseconds("list")
        print(f"{fill(f'{folder}/db')} results in {RUNS} runs")
        for words in [*(f"list --limit 500 {each}" for each in FILTERS), "show 1"]:
            print(f"{min(milliseconds(*words.split()) for _ in range(3)):6.0f} ms  {words}")


if __name__ == "__main__":
    main(sys.argv[1])
