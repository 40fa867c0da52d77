#!/usr/bin/env python3
"""How good predictions and plans are on one model, by measured KL on held-out text.

    tests/bench/plans.py build/ptqlens MODEL [correlation] [plans] -- PTQLENS-OPTIONS...

Sweeps resume from the history, so a second run is quick.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

FAVOURED = ("down_proj", "v_proj", "mlp.c_proj")  # GPT-2 fuses v with q and k


def correlation(ptqlens):
    for scheme in ("gptq,w4,g64,asym", "gptq,w8,row,asym,a8"):
        answer = ptqlens("sweep", "--scheme", scheme, "--measure")
        ratio = statistics.median(r["predicted_kl"] / r["measured_kl"] for r in answer["results"])
        print(f"{scheme}: Spearman {answer['spearman']:.3f}; predicted / measured, median {ratio:.2f}")


def plans(ptqlens):
    with tempfile.TemporaryDirectory() as folder:

        def measured(*options):
            return ptqlens("plan", *options, "--measure", "-o", str(Path(folder) / "plan.json"))

        names = [layer["name"] for layer in ptqlens("layers")["layers"]]
        for bits in (3, 4):
            scheme = f"gptq,w{bits},g64,asym"
            pins = [f"{part}=gptq,w{bits + 1},g64,asym" for part in FAVOURED if any(part in n for n in names)]
            for title, options in ((scheme, ()), (f"{scheme}, a bit more for down and v", ("--pin", *pins))):
                rival = measured("--scheme", scheme, *options)
                plan = measured("--bpw", str(rival["bits_per_weight"]))
                ours, theirs = plan["measured_kl"], rival["measured_kl"]
                print(
                    f"{title}: {rival['bits_per_weight']:.2f} bits, KL {theirs:.4f}; "
                    f"plan {ours:.4f}, ratio {ours / theirs:.2f}"
                )


def main(program, model, *words):
    split = words.index("--") if "--" in words else len(words)

    def ptqlens(command, *options):
        line = [program, command, model, *options, *words[split + 1 :], "--json"]
        done = subprocess.run(line, capture_output=True, text=True)
        return json.loads(done.stdout) if done.returncode == 0 else sys.exit(done.stderr)

    for part in (correlation, plans):
        if part.__name__ in words[:split] or split == 0:
            part(ptqlens)


if __name__ == "__main__":
    main(*sys.argv[1:])
