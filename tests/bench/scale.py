#!/usr/bin/env python3
"""How memory and time grow with a model's size, on generated llama checkpoints.

    tests/bench/scale.py build/ptqlens memory [--blocks 2 4 8] [--shapes 8b] [--work DIR]
    tests/bench/scale.py build/ptqlens time [--work DIR]

Every job starts from an empty cache and history. Options after `--` go to ptqlens.
Llama-3-8B's shapes at 8 blocks need a work folder with about 25 GB free, and not on a tmpfs.
"""

import argparse
import json
import os
import random
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from math import prod
from pathlib import Path

DEMO = Path(__file__).resolve().parents[2] / "data/demo/model"
SCHEMES = ("gptq,w4,g128,sym", "gptq,w8,g128,sym")
MEMORY_LIMIT, GROWTH_LIMIT = 6e9, 1.1
POOL_VALUES = 1 << 20
DEMO_BLOCKS, DEMO_VOCABULARY, TIMED_TOKENS = 6, 2048, 16384


@dataclass(frozen=True)
class Shapes:
    hidden: int
    mlp: int
    heads: int
    kv_heads: int
    vocabulary: int


SHAPES = {
    "8b": Shapes(4096, 14336, 32, 8, 128256),
    "1b": Shapes(2048, 8192, 32, 8, 128256),
    "mid": Shapes(768, 2048, 12, 4, 16384),
    "demo": Shapes(256, 512, 4, 2, DEMO_VOCABULARY),
}


@dataclass
class Usage:
    seconds: float = 0
    memory: int = 0
    cache: int = 0
    output: str = ""
    errors: str = ""


def tensor_shapes(shapes: Shapes, blocks: int) -> dict[str, list[int]]:
    hidden, mlp, shared = shapes.hidden, shapes.mlp, shapes.hidden // shapes.heads * shapes.kv_heads
    block = {
        "input_layernorm": [hidden],
        "self_attn.q_proj": [hidden, hidden],
        "self_attn.k_proj": [shared, hidden],
        "self_attn.v_proj": [shared, hidden],
        "self_attn.o_proj": [hidden, hidden],
        "post_attention_layernorm": [hidden],
        "mlp.gate_proj": [mlp, hidden],
        "mlp.up_proj": [mlp, hidden],
        "mlp.down_proj": [hidden, mlp],
    }
    modules = {"model.embed_tokens": [shapes.vocabulary, hidden]}
    modules |= {f"model.layers.{i}.{name}": shape for i in range(blocks) for name, shape in block.items()}
    modules |= {"model.norm": [hidden], "lm_head": [shapes.vocabulary, hidden]}
    return {f"{name}.weight": shape for name, shape in modules.items()}


def bfloat16(value: float) -> bytes:
    return struct.pack("<f", value)[2:]


def write_checkpoint(folder: Path, shapes: Shapes, blocks: int) -> None:
    """Norms are ones. Each row of a matrix is a slice of one pool of normal values, at a random offset."""
    folder.mkdir()
    shutil.copy(DEMO / "tokenizer.json", folder)
    config = json.loads((DEMO / "config.json").read_text()) | {
        "hidden_size": shapes.hidden,
        "intermediate_size": shapes.mlp,
        "head_dim": shapes.hidden // shapes.heads,
        "num_attention_heads": shapes.heads,
        "num_key_value_heads": shapes.kv_heads,
        "num_hidden_layers": blocks,
        "vocab_size": shapes.vocabulary,
        "tie_word_embeddings": False,
    }
    (folder / "config.json").write_text(json.dumps(config))

    tensors = tensor_shapes(shapes, blocks)
    entries, end = {}, 0
    for name, shape in tensors.items():
        start, end = end, end + 2 * prod(shape)
        entries[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)

    generator = random.Random(0)
    pool = memoryview(b"".join(bfloat16(generator.gauss(0, 0.02)) for _ in range(POOL_VALUES)))
    with open(folder / "model.safetensors", "wb", buffering=1 << 22) as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for shape in tensors.values():
            if len(shape) == 1:
                file.write(bfloat16(1) * shape[0])
                continue
            rows, columns = shape
            for _ in range(rows):
                offset = 2 * generator.randrange(POOL_VALUES - columns)
                file.write(pool[offset : offset + 2 * columns])


def write_tokens(path: Path, count: int) -> None:
    generator = random.Random(count)
    path.write_text(json.dumps({"input_ids": generator.choices(range(1, DEMO_VOCABULARY), k=count)}) + "\n")


def write_plan(path: Path, shapes: Shapes, blocks: int) -> None:
    names = [name.removesuffix(".weight") for name in tensor_shapes(shapes, blocks) if "_proj" in name]
    path.write_text(json.dumps({"layers": dict.fromkeys(names, SCHEMES[0])}))


def anonymous_bytes(pid: int) -> int:
    """What the system cannot take back: mapped weights and cache entries are not counted."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(
        1024 * int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "RssShmem", "VmSwap"))
    )


def folder_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                total += os.stat(os.path.join(parent, name)).st_size
            except FileNotFoundError:  # renamed or removed by the running job
                pass
    return total


def scratch_bytes(pid: int) -> int:
    """The cache's scratch files are mapped, and have no name."""
    total = 0
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        if line.endswith(".ptqlens-cache (deleted)"):
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            total += end - start
    return total


def watch(command: list[str], cache: Path, sampled: bool) -> Usage:
    usage = Usage()
    started = walked = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        while sampled and process.poll() is None:
            usage.memory = max(usage.memory, anonymous_bytes(process.pid))
            if time.perf_counter() - walked > 0.5:
                usage.cache = max(usage.cache, folder_bytes(cache) + scratch_bytes(process.pid))
                walked = time.perf_counter()
            time.sleep(0.02)
        process.wait()
        output.seek(0)
        errors.seek(0)
        usage.output, usage.errors = output.read(), errors.read()
    if process.returncode:
        sys.exit(f"{' '.join(command)} ended with {process.returncode}:\n{usage.errors}")
    usage.seconds = time.perf_counter() - started
    usage.cache = max(usage.cache, folder_bytes(cache))
    return usage


def forecast(command: list[str]) -> Usage:
    dry = subprocess.run([*command, "--dry-run", "--json"], capture_output=True, text=True, check=False)
    if dry.returncode:
        sys.exit(dry.stderr)
    figures = json.loads(dry.stdout)["forecast"]
    return Usage(figures["seconds"], figures["memory_bytes"], figures["cache_bytes"])


def run_jobs(options: argparse.Namespace, shapes: Shapes, blocks: int, tokens: int) -> dict[str, Usage]:
    """Runs sweep and export on a new checkpoint, and prints a row for each."""
    sampled = options.what == "memory"
    usages = {}
    with tempfile.TemporaryDirectory(dir=options.work) as name:
        work = Path(name)
        model, plan, text, scratch = work / "model", work / "plan.json", work / "ids.jsonl", work / "scratch"
        write_checkpoint(model, shapes, blocks)
        write_plan(plan, shapes, blocks)
        write_tokens(text, tokens)
        common = [
            "--calib",
            text,
            "--tokens",
            tokens,
            "--cache",
            scratch / "cache",
            "--db",
            scratch / "history.db",
        ]
        jobs = {
            "sweep": ["--scheme", *SCHEMES],
            "export": ["--plan", plan, "--format", "compressed-tensors", "-o", scratch / "out"],
        }
        for job in options.jobs or jobs:
            words = jobs[job]
            scratch.mkdir()
            command = [str(word) for word in (options.program, job, model, *words, *common, *options.passed)]
            expected = forecast(command)
            used = usages[job] = watch(command, scratch / "cache", sampled)
            memory = f"{used.memory / 1e9:7.3f} ({expected.memory / 1e9:6.3f})" if sampled else ""
            print(
                f"{job:7}{blocks:7}{tokens:8}{used.seconds:9.1f} ({expected.seconds:6.1f})"
                f"{used.cache / 1e9:9.3f} ({expected.cache / 1e9:6.3f})  {memory}"
            )
            shutil.rmtree(scratch)
    return usages


def measure_memory(options: argparse.Namespace) -> None:
    shapes, tokens = SHAPES[options.shapes or "8b"], options.tokens or 1024
    runs = [run_jobs(options, shapes, blocks, tokens) for blocks in options.blocks or (2, 4, 8)]
    peak = max(usage.memory for run in runs for usage in run.values())
    if peak > MEMORY_LIMIT:
        sys.exit(f"the peak of {peak / 1e9:.2f} GB is above {MEMORY_LIMIT / 1e9:.0f} GB")
    for job, shallow in runs[-2:][0].items():  # the two deepest: a sweep's peak levels off after 2 blocks
        if runs[-1][job].memory > GROWTH_LIMIT * shallow.memory:
            sys.exit(f"{job} takes more memory with more blocks")


def measure_time(options: argparse.Namespace) -> None:
    shapes, tokens = SHAPES[options.shapes or "demo"], options.tokens or TIMED_TOKENS
    blocks = options.blocks[0] if options.blocks else DEMO_BLOCKS
    base = run_jobs(options, shapes, blocks, tokens)
    larger = {
        "blocks": run_jobs(options, shapes, 10 * blocks, tokens),
        "tokens": run_jobs(options, shapes, blocks, 10 * tokens),
    }
    for what, run in larger.items():
        for job, usage in run.items():
            print(f"{job} at 10 times the {what}: {usage.seconds / base[job].seconds:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program")
    parser.add_argument("what", choices=("memory", "time"))
    parser.add_argument("--blocks", type=int, nargs="+", help="2, 4 and 8 for memory; 6 for time")
    parser.add_argument("--shapes", choices=SHAPES, help="8b for memory; demo for time")
    parser.add_argument("--tokens", type=int, help="1024 for memory; 16384 for time")
    parser.add_argument("--jobs", nargs="+", choices=("sweep", "export"), help="both by default")
    parser.add_argument("--work", help="where checkpoints and caches go")
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:split], argparse.Namespace(passed=words[split + 1 :]))
    if options.work:
        os.makedirs(options.work, exist_ok=True)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    subprocess.run([options.program, "--version"], check=True)
    memory = "anonymous GB" if options.what == "memory" else ""
    print("Measured (estimated)")
    print(f"{'job':7}{'blocks':>7}{'tokens':>8}{'seconds':>18}{'cache GB':>18}  {memory:>16}")
    (measure_memory if options.what == "memory" else measure_time)(options)


if __name__ == "__main__":
    main()
