"""ptqlens beside llm-compressor and PyTorch, on the same cores. tests/bench/peers runs this.

    peers.py PTQLENS [layers] [forward] [map] [model] [--model NAME] [--tokens N] [--threads N]

Times of ptqlens are of the real program, from an empty cache and history.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from datasets import Dataset
from llmcompressor import oneshot
from llmcompressor.logger import LoggerConfig, configure_logger
from llmcompressor.modifiers.gptq import GPTQModifier
from llmcompressor.modifiers.gptq.gptq_quantize import quantize_weight
from llmcompressor.observers import Observer
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

TEXTS = Path(__file__).resolve().parents[2] / "data" / "text"
SHAPES = ((576, 1536), (768, 3072), (4096, 4096))
SCHEME = "gptq,w4,g64,asym"
LENGTH = 512
HELD_OUT_TOKENS = 4096


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def median_time(work, runs):
    return statistics.median(timed(work)[0] for _ in range(runs))


def show(what, ours, other, theirs):
    line = f"{what:44} {ours:8.3f} s   {other:16} {theirs:8.3f} s   {theirs / ours:6.2f} times ours"
    print(line, flush=True)


def peer_grid(observer="memoryless_minmax"):
    return QuantizationArgs(
        num_bits=4, symmetric=False, strategy="group", group_size=64, actorder="weight", observer=observer
    )


class Bench:
    def __init__(self, options, work):
        self.options, self.work = options, work
        self.text_options = ["--seq-len", LENGTH, "--bos", "none", "--tokens", options.tokens]

    def ptqlens(self, *words, cold=True):
        """Seconds, and the answer."""
        state = self.work / "state"
        if cold:
            shutil.rmtree(state, ignore_errors=True)
        line = [self.options.program, *words, "--threads", self.options.threads, "--json"]
        line += ["--cache", state, "--db", state / "history.db"]
        seconds, done = timed(lambda: subprocess.run(map(str, line), capture_output=True, text=True))
        if done.returncode:
            sys.exit(done.stderr)
        return seconds, json.loads(done.stdout)

    def windows(self, name, tokens):
        """As `--bos none` cuts them."""
        ids = self.ptqlens("tokenize", self.options.model, "--text", TEXTS / name, cold=False)[1]["ids"]
        available = len(ids) // LENGTH
        count = min(available, tokens // LENGTH)
        return torch.tensor([ids[i * available // count * LENGTH :][:LENGTH] for i in range(count)])

    def load(self, name=None):
        return AutoModelForCausalLM.from_pretrained(name or self.options.model, dtype=torch.float32).eval()

    def sgemm_rate(self):
        """Of the BLAS that ptqlens links, or of PyTorch's if that is faster. A shared machine's rate
        drifts, so it is taken right beside each time that is held against it."""
        line = [Path(self.options.program).parent / "subprojects/libptq/bench/ptq_bench", "2048x2048"]
        settings = os.environ | {"OMP_NUM_THREADS": str(self.options.threads)}
        report = subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True, env=settings).stdout
        linked = float(re.search(r"sgemm ([\d.]+)", report)[1]) * 1e9
        a = torch.randn(2048, 2048)
        pytorch = 2 * 2048**3 / min(timed(lambda: a @ a)[0] for _ in range(5))
        print(f"  sgemm: {linked / 1e9:.0f} GFLOP/s in ptqlens's BLAS, {pytorch / 1e9:.0f} in PyTorch's")
        return max(linked, pytorch)


def peer_layer(weight, hessian, observer_name):
    """What llm-compressor does for each new setting, once it has H."""
    grid = peer_grid(observer_name)
    observer = Observer.load_from_registry(observer_name, base_name="weight", args=grid)
    found = observer(weight).get_qparams()
    scale, zero = found["scale"][None], found["zero_point"][None]
    return quantize_weight(weight[None].clone(), hessian[None].clone(), scale, zero, None, grid)[0][0]


def layer(bench, rows, columns):
    print(f"{rows} x {columns}")
    torch.manual_seed(0)
    weight = (0.02 * torch.randn(rows, columns)).bfloat16()
    x = torch.randn(2 * columns, columns)
    x = ((x + x.roll(1, 1)) * torch.randn(columns).exp()).bfloat16()
    path = bench.work / "layer.safetensors"
    save_file({"layer.weight": weight, "layer.input": x}, path)
    weight, hessian = weight.float(), x.float().T @ x.float() / len(x)

    def trials(*schemes):
        return bench.ptqlens("try", path, "layer", "--scheme", *schemes, cold=False)

    trials(SCHEME)  # leaves H in the cache
    first = statistics.median(trials(SCHEME)[0] for _ in range(3))
    widths = [f"gptq,w{bits},g64,asym" for bits in (4, 2, 3, 5, 6, 8)]
    results = trials(*widths, *(f"{scheme},clip=mse" for scheme in widths))[1]["results"]
    rate = bench.sgemm_rate()
    solves = [result["seconds"]["solve"] for result in results]
    toggle, clipped = statistics.median(solves[1:6]), statistics.median(solves[6:])
    peer = median_time(lambda: peer_layer(weight, hessian, "memoryless_minmax"), 3)
    peer_clipped = median_time(lambda: peer_layer(weight, hessian, "memoryless_mse"), 1 if peer > 3 else 3)

    change = peer_layer(weight, hessian, "memoryless_minmax") - weight
    peer_error = ((change @ hessian) * change).sum() / ((weight @ hessian) * weight).sum()
    print(f"  output error {results[0]['output_error']:.5f}, the peer's {peer_error:.5f}")
    show("  warm toggle", toggle, "llm-compressor", peer)
    show("  factor and first solve", results[0]["seconds"]["factor"] + solves[0], "llm-compressor", peer)
    show("  the whole `try` command, H cached", first, "llm-compressor", peer)
    show("  clip=mse toggle", clipped, "its MSE observer", peer_clipped)
    share = rows * columns**2 / toggle / rate
    print(
        f"  the toggle runs at {share:.0%} of the sgemm rate; clip=mse takes {clipped / toggle:.2f} toggles"
    )


def layers(bench):
    for shape in SHAPES:
        layer(bench, *shape)


def forward(bench):
    ids = bench.windows("held-out.txt", HELD_OUT_TOKENS)
    model = bench.load()

    def perplexity():
        return torch.stack([model(window[None], labels=window[None]).loss for window in ids]).mean().exp()

    model(ids[:1])
    theirs, their_perplexity = timed(perplexity)
    ours, answer = bench.ptqlens(
        "eval", bench.options.model, "--eval-tokens", ids.numel(), *bench.text_options
    )
    config = model.config
    products = sum(m.weight.numel() for m in model.modules() if isinstance(m, torch.nn.Linear))
    attention = config.num_hidden_layers * config.hidden_size * LENGTH  # the causal half of two products
    show(f"eval of {ids.numel()} tokens, unquantized", ours, "PyTorch, float32", theirs)
    share = 2 * (products + attention) * ids.numel() / ours / bench.sgemm_rate()
    print(
        f"  {share:.0%} of the sgemm rate; perplexity {answer['perplexity']:.4f} and {their_perplexity:.4f}"
    )


def sensitivity_map(bench):
    model, tokens = bench.options.model, bench.options.tokens
    text = ["--text", TEXTS / "calibration.txt", "--eval-tokens", tokens]
    plain = bench.ptqlens("eval", model, *text, *bench.text_options)[0]
    cold, answer = bench.ptqlens("sweep", model, *bench.text_options)
    plan = ["plan", model, "--bpw", 4.5, "-o", bench.work / "plan.json", *bench.text_options]
    planning = statistics.median(bench.ptqlens(*plan, cold=False)[0] for _ in range(3))
    count = len(answer["results"])
    print(f"cold map of {count} results: {cold:.1f} s, or {cold / plain:.2f} evals of {plain:.1f} s")
    print(f"  a new plan from them: {planning:.2f} s")


def peer_model(bench, ids, folder):
    model = bench.load()
    group = QuantizationScheme(targets=["Linear"], weights=peer_grid())
    oneshot(
        model=model,
        processor=AutoTokenizer.from_pretrained(bench.options.model),
        recipe=GPTQModifier(config_groups={"all": group}, ignore=["lm_head"], dampening_frac=0.01),
        dataset=Dataset.from_dict({"input_ids": ids, "attention_mask": torch.ones_like(ids)}),
        max_seq_length=LENGTH,
        num_calibration_samples=len(ids),
        output_dir=str(folder),
    )


def whole_model(bench):
    model, ids = bench.options.model, bench.windows("calibration.txt", bench.options.tokens)
    names = [
        row["name"] for row in bench.ptqlens("layers", model)[1]["layers"] if row["name"].endswith("_proj")
    ]
    plan = bench.work / "uniform.json"
    plan.write_text(json.dumps({"layers": dict.fromkeys(names, SCHEME)}))
    seconds = {"peer": timed(lambda: peer_model(bench, ids, bench.work / "peer"))[0]}
    for name, options in (("plain", []), ("sequential", ["--sequential"])):
        export = ["--plan", plan, "--format", "compressed-tensors", "-o", bench.work / name, *options]
        seconds[name] = bench.ptqlens("export", model, *export, *bench.text_options)[0]
        show(
            f"GPTQ and export, {ids.numel()} tokens, {name}", seconds[name], "llm-compressor", seconds["peer"]
        )

    # transformers judges all three files alike.
    original, exports = bench.load(), {name: bench.load(bench.work / name) for name in seconds}
    held_out, kl = bench.windows("held-out.txt", HELD_OUT_TOKENS), dict.fromkeys(seconds, 0.0)
    for window in held_out:
        base = original(window[None]).logits.log_softmax(-1)
        for name, export in exports.items():
            terms = base.exp() * (base - export(window[None]).logits.log_softmax(-1))
            kl[name] += terms.sum().item() / held_out.numel()
    print(
        "  KL: " + "; ".join(f"{name} {value:.4f} ({value / kl['peer']:.3f})" for name, value in kl.items())
    )


PARTS = {"layers": layers, "forward": forward, "map": sensitivity_map, "model": whole_model}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=16384)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    configure_logger(LoggerConfig(disabled=True))
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(
        f"{cpu[1] if cpu else 'unknown CPU'}, {options.threads} threads; PyTorch {torch.__version__}",
        flush=True,
    )
    subprocess.run([options.program, "--version"], check=True)
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(options, Path(work))
        for name in options.parts or PARTS:
            PARTS[name](bench)


if __name__ == "__main__":
    main()
