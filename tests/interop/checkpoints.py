"""transformers loads the checkpoints, with the perplexity of `eval` and the size of the plan.

Usage: checkpoints.py PTQLENS MODEL WORKDIR
"""

import json
import sys

import torch
from plans import EVAL_TOKENS, Subject, report
from transformers import AutoModelForCausalLM

WEIGHT_ONLY = ("w4,g64", "w3,g32", "w5,g64,sym", "w8,row", "w6,g64", "w7,row,sym", "rtn,w4,g32", "keep")
STATIC = "w8,row,sym,a8,smooth=0.5"
BY_TOKEN = "w8,row,sym,a8,ascale=token,azero=off,smooth=0.5"


def perplexity(folder, windows):
    model, loading = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(loading.values()), loading
    with torch.no_grad():
        return torch.stack([model(w[None], labels=w[None]).loss for w in windows]).mean().exp().item()


def check(subject, name, layers, kinds):
    plan = subject.write_plan(name, layers)
    ours, windows = subject.perplexity(plan, EVAL_TOKENS), subject.windows(EVAL_TOKENS)
    for kind in kinds:
        folder = subject.export(plan, kind, "--shard-size", "100MB")
        theirs = perplexity(folder, windows)
        yield report(
            abs(theirs / ours - 1) <= 0.002,
            f"{name}, {kind}: perplexity {theirs:.4f}, eval {ours:.4f} ({theirs / ours - 1:+.4%})",
        )
        if kind == "compressed-tensors":
            planned = json.loads((folder / "ptqlens-plan.json").read_text())["bytes"]
            size = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
            yield report(
                abs(size / planned - 1) <= 0.02,
                f"{name}, {kind}: {size} bytes, planned {planned} ({size / planned - 1:+.2%})",
            )


def main(subject):
    weight_only = subject.mix(*WEIGHT_ONLY) | {subject.layers[1]: "w2,g32"}
    # With rounded activations in one block only, a flipped rounding cannot set off many others.
    middle = subject.layers[len(subject.layers) // 2].split(".")[2]
    one_block = {name: STATIC for name in subject.layers if f".{middle}." in name}
    results = [
        *check(subject, "weight-only", weight_only, ("compressed-tensors", "dequantized")),
        *check(subject, "w8a8-one-block", one_block, ("compressed-tensors",)),
        *check(subject, "w8a8-static", subject.mix(STATIC), ("compressed-tensors",)),
        *check(subject, "w8a8-token", subject.mix(BY_TOKEN), ("compressed-tensors",)),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Subject(*sys.argv[1:])))
