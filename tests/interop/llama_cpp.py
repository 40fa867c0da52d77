"""Takes a plan through llama-quantize, and has llama.cpp compare it with its stock Q4_K_M.

Usage: llama_cpp.py PTQLENS MODEL WORKDIR [PTQLENS OPTION...]

LLAMA_BIN is the folder of llama.cpp's programs, INTEROP_TEXT the held-out text, and INTEROP_CHUNKS
the number of 512-token chunks of it to score (4).
"""

import json
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from llama_cpp_convert import convert, tensor_name

SOURCE = Path(__file__).resolve().parents[2]
TEXT = Path(os.environ.get("INTEROP_TEXT") or SOURCE / "data/text/held-out.txt").resolve()
CHUNKS = os.environ.get("INTEROP_CHUNKS", "4")
LLAMA_BIN = Path(os.environ["LLAMA_BIN"]).resolve()
SIMPLE_TYPES = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0"]
K_QUANTS = ["q2_k", "q3_k", "q4_k", "q5_k", "q6_k"]


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise SystemExit(f"FAILED: {complaint}")


def run(*command: object) -> subprocess.CompletedProcess:
    words = [str(word) for word in command]
    environment = {**os.environ, "LLAMA_QUANTIZE": str(LLAMA_BIN / "llama-quantize")}
    done = subprocess.run(words, env=environment, capture_output=True, text=True, errors="replace")
    require(done.returncode == 0, f"{' '.join(words)}\n{done.stderr[-2000:]}")
    return done


def read_tensors(path: Path) -> dict[str, gguf.ReaderTensor]:
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def read_plan(export: Path) -> dict:
    return json.loads((export / "ptqlens-plan.json").read_text())


def values(tensor: gguf.ReaderTensor) -> np.ndarray:
    return gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float64)


class Trial:
    """One model, converted to GGUF, and the files that are made from it."""

    def __init__(self, program: str, model: str, work: Path, options: list[str]) -> None:
        self.program, self.model, self.work = program, model, work
        self.options = ["--db", work / "history.db", *options]
        if "--cache" not in options:
            self.options += ["--cache", work / "cache"]
        folder = SOURCE / "data/demo/model" if model == "demo" else Path(model)
        if not folder.is_dir():
            folder = Path(snapshot_download(model, allow_patterns=["*.json", "model.safetensors"]))
        self.unquantized = work / "unquantized.gguf"
        convert(folder, self.unquantized)
        self.originals = read_tensors(self.unquantized)

    def ptqlens(self, command: str, *arguments: object) -> dict:
        return json.loads(run(self.program, command, self.model, *arguments, *self.options, "--json").stdout)

    def plan(self, name: str, *arguments: object) -> Path:
        """Returns the folder of its export."""
        path = self.work / f"{name}.json"
        self.ptqlens("plan", "--target", "llama.cpp", "-o", path, *arguments)
        self.ptqlens("export", "--plan", path, "--format", "llama.cpp", "-o", self.work / name, "--force")
        return self.work / name

    def quantize(self, name: str, base: str, *options: object) -> Path:
        output = self.work / f"{name}.gguf"
        run(LLAMA_BIN / "llama-quantize", *options, self.unquantized, output, base)
        return output

    def carry_out(self, export: Path) -> Path:
        """Runs the export's script, and holds the result to the plan's types and size."""
        output = export.with_suffix(".gguf")
        log = run(export / "quantize.sh", self.unquantized, output).stderr
        require("did not find weights for blk" not in log, "the imatrix lacks a tensor")
        plan = read_plan(export)
        planned = {tensor_name(f"{layer}.weight"): scheme for layer, scheme in plan["layers"].items()}
        tensors = read_tensors(output)
        require(planned.keys() <= tensors.keys() == self.originals.keys(), "tensors are missing")
        for name, tensor in tensors.items():
            scheme = planned.get(name, "keep")
            wanted = self.originals[name].tensor_type.name if scheme == "keep" else scheme.upper()
            require(tensor.tensor_type.name == wanted, f"{name} is {tensor.tensor_type.name}, not {wanted}")
        size = sum(tensor.n_bytes for tensor in tensors.values())
        require(size == plan["bytes"], f"the tensors take {size} bytes, the plan {plan['bytes']}")
        counts = ", ".join(f"{count} {scheme}" for scheme, count in sorted(Counter(planned.values()).items()))
        print(f"{export.name}: types as planned ({counts}); {size} bytes of tensors, as planned")
        return output

    def compare_errors(self, export: Path, quantized: Path, types: list[str], tolerance: float) -> None:
        """ptqlens's weight errors over those of llama-quantize's tensors, inside the blocks."""
        tensors = read_tensors(quantized)
        layers = defaultdict(list)
        for layer, scheme in read_plan(export)["layers"].items():
            if scheme in types and ".layers." in layer:
                layers[scheme] += ["--layer", layer]
        for scheme, selection in sorted(layers.items()):
            ratios = []
            for result in self.ptqlens("sweep", "--scheme", scheme, *selection)["results"]:
                name = tensor_name(f"{result['layer']}.weight")
                exact = values(self.originals[name])
                real = np.square(values(tensors[name]) - exact).sum() / np.square(exact).sum()
                ratios.append(result["weight_error"] / real)
            line = f"{scheme}: our weight error is {min(ratios):.4f} to {max(ratios):.4f} times llama.cpp's"
            print(f"  {line} ({len(ratios)} tensors)")
            require(all(abs(ratio - 1) <= tolerance for ratio in ratios), line)

    def perplexity(self, model: Path, *options: str) -> str:
        done = run(
            LLAMA_BIN / "llama-perplexity",
            *("-m", model, "-f", TEXT, "-c", 512, "-b", 512, "--chunks", CHUNKS, "--no-warmup"),
            *("--kl-divergence-base", self.work / "logits.bin", *options),
        )
        return done.stdout + done.stderr

    def report_kl(self, title: str, model: Path) -> None:
        output = self.perplexity(model, "--kl-divergence")
        found = re.search(r"Mean\s+KLD:\s+([\d.]+) ±\s+([\d.]+)", output)
        if not found:
            raise SystemExit(f"FAILED: no KL for {model}\n{output[-2000:]}")
        print(f"  {title:<26}{model.stat().st_size:>12} bytes  KL {found[1]} ± {found[2]}")


def check_every_type(trial: Trial) -> None:
    """Deals all types out over the demo's layers, and leaves its table out of the plan."""
    projections = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
    layers = [f"layers.{block}.*.{projection}" for block in range(6) for projection in projections]
    types = [*SIMPLE_TYPES, *K_QUANTS, "keep"]
    pins = [word for i, layer in enumerate(layers) for word in ("--pin", f"{layer}={types[i % len(types)]}")]
    export = trial.plan("every-type", "--base", "q8_0", *pins)
    trial.compare_errors(export, trial.carry_out(export), K_QUANTS, 0.1)
    print("without the imatrix:")
    plain = trial.quantize("no-imatrix", "Q8_0", "--tensor-type-file", export / "tensor-types.txt")
    trial.compare_errors(export, plain, SIMPLE_TYPES, 1e-5)


def check_imatrix(program: str, work: Path) -> None:
    """llama-imatrix on the same tokens must find the same sums, within the noise of BF16 products."""
    text, theirs = work / "short.txt", work / "their-imatrix.gguf"
    text.write_text(TEXT.read_text()[:6000])
    trial = Trial(program, "demo", work, ["--calib", str(text), "--tokens", "all"])
    ours = read_tensors(trial.plan("short", "--base", "q8_0") / "imatrix.gguf")
    run(LLAMA_BIN / "llama-imatrix", "-m", trial.unquantized, "-f", text, "-o", theirs, "-c", 512, "--no-ppl")
    worst = max(
        np.abs(ours[name].data / tensor.data - 1).max() for name, tensor in read_tensors(theirs).items()
    )
    print(f"imatrix: every sum is within {worst:.2%} of llama-imatrix's")
    require(worst < 0.02, "the imatrix differs from llama-imatrix's")


def compare_with_stock(trial: Trial) -> None:
    stock = trial.quantize("stock", "Q4_K_M")
    # The imatrix's name and a few counts are written into the model too.
    budget = sum(tensor.n_bytes for tensor in read_tensors(stock).values()) - 1024
    export = trial.plan("planned", "--size", f"{budget}B")
    ours = trial.carry_out(export)
    require(ours.stat().st_size <= stock.stat().st_size, "the plan's file is larger than stock Q4_K_M")
    informed = trial.quantize("stock-imatrix", "Q4_K_M", "--imatrix", export / "imatrix.gguf")
    trial.perplexity(trial.unquantized)
    print(f"llama-perplexity on {CHUNKS} chunks of {TEXT.name}:")
    trial.report_kl("Q4_K_M", stock)
    trial.report_kl("Q4_K_M with our imatrix", informed)
    trial.report_kl("our plan", ours)
    print("K-quants in our plan:")
    trial.compare_errors(export, ours, K_QUANTS, 0.1)


def main() -> None:
    if len(sys.argv) < 4:
        raise SystemExit(__doc__)
    program, model, work, *options = sys.argv[1:]
    Path(work).mkdir(parents=True, exist_ok=True)
    if model == "demo":
        check_imatrix(program, Path(work))
    trial = Trial(program, model, Path(work), options)
    if model == "demo":
        check_every_type(trial)
    compare_with_stock(trial)


if __name__ == "__main__":
    main()
