#!/usr/bin/env python3
"""Time the Model view's first ranking of all layers, and compare its top ten with the final ones.

    tests/bench/ranking.py build/ptqlens HuggingFaceTB/SmolLM2-1.7B-Instruct [--tokens N] [--final SWEEP.json]

The TUI runs in tmux, on an empty cache and history, and the clock starts with the program. The final
figures are the output of `sweep --scheme gptq,w4,g64,asym --json` on the same tokens; without --final,
that sweep is run.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parent.parent)  # where `screen` is the package of tests
from screen.tmux import PROMPT, Tmux  # noqa: E402

SCHEME = "gptq,w4,g64,asym"  # the TUI's default
TOP = 10
PAUSE_SECONDS = 0.1


def token_options(tokens: int | None) -> list[str]:
    return ["--tokens", str(tokens)] if tokens else []


def ranks_all_layers(screen: str) -> bool:
    count = re.search(r"asym +(?:(\d+) of )?(\d+) layers", screen)
    provisional = re.search(r"~ provisional for (\d+) layer", screen)
    if not count:
        return False
    return int(count[1] or count[2]) + (int(provisional[1]) if provisional else 0) == int(count[2])


def first_ranking(ptqlens: str | Path, model: str, tokens: int | None = None) -> tuple[float, list[str]]:
    """The seconds until every layer has a figure, and the top layers then, as short_name gives them."""
    with tempfile.TemporaryDirectory() as folder:
        terminal = Tmux(100, 120)
        try:
            places = ["--cache", f"{folder}/cache", "--db", f"{folder}/history.db"]
            began = time.monotonic()
            terminal.start(
                [Path(ptqlens).resolve(), model, "--scheme", SCHEME, *places, *token_options(tokens)]
            )
            terminal.wait_for("2 Model")
            terminal.press("2")
            while not ranks_all_layers(screen := terminal.capture()):
                if re.search(rf"^{PROMPT}\s*\Z| failed ", screen, re.MULTILINE):
                    raise RuntimeError(f"no ranking came; the screen shows:\n{screen}")
                time.sleep(PAUSE_SECONDS)
            seconds = time.monotonic() - began
            table = terminal.screen().rpartition(" SQNR ")[2]
            terminal.press("q")
            terminal.wait_for(rf"^{PROMPT}\s*\Z")
        finally:
            terminal.close()
    rows = re.findall(r"^ [ ▸] ?(\d+) (\S+)", table, re.MULTILINE)
    return seconds, [f"{block} {name}" for block, name in rows[:TOP]]


def short_name(layer: str) -> str:
    """As the table writes it: "3 mlp.up_proj"."""
    return re.sub(r"^.*?\.(\d+)\.", r"\1 ", layer)


def final_ranking(sweep: dict) -> list[str]:
    """The top layers in the output of `sweep --json`."""
    results = [result for result in sweep["results"] if result["scheme"] == SCHEME]
    results.sort(key=lambda result: result["predicted_kl"], reverse=True)
    return [short_name(result["layer"]) for result in results[:TOP]]


def run_sweep(ptqlens: str | Path, model: str, tokens: int | None = None) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        command = [ptqlens, "sweep", model, "--scheme", SCHEME, "--json", *token_options(tokens)]
        command += ["--cache", f"{folder}/cache", "--db", f"{folder}/history.db"]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ptqlens")
    parser.add_argument("model")
    parser.add_argument("--tokens", type=int)
    parser.add_argument("--final", type=Path, metavar="SWEEP.json")
    arguments = parser.parse_args()
    run = (arguments.ptqlens, arguments.model, arguments.tokens)
    seconds, first = first_ranking(*run)
    print(f"first ranking of all layers: {seconds:.1f} s", flush=True)
    final = final_ranking(json.loads(arguments.final.read_text()) if arguments.final else run_sweep(*run))
    print(f"{'first':32}final")
    for early, late in zip(first, final, strict=True):
        print(f"{early:32}{late}")
    print(f"found {len(set(first) & set(final))} of the final top {len(final)}")


if __name__ == "__main__":
    main()
