"""The table of speeds in docs/results.md. tests/bench/speed runs this.

    speed.py PTQLENS [ranking] [bf16] [gptq] [gguf] [real] [shapes] --llama-bin DIR [--work DIR]

Each ptqlens job starts from an empty cache and history. The whole takes some hours on two cores, and
about 40 GB in the work folder; --tokens shortens it. A job's estimate follows it in brackets.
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
from dataclasses import dataclass
from pathlib import Path

import scale
from ranking import SCHEME, TOP, final_ranking, first_ranking

HERE = Path(__file__).resolve().parent
TEXTS = HERE.parents[1] / "data" / "text"
SMALL, MEDIUM, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))
WINDOW = 512
SECONDS_IN = {"s": 1, "min": 60, "h": 3600}


@dataclass
class Job:
    answer: dict
    used: scale.Usage
    estimated_seconds: float  # once the first block is done
    cache_after: int

    def text(self) -> str:
        forecast = self.answer["forecast"]
        return (
            f"{self.used.seconds:.0f} s ({self.estimated_seconds:.0f}), "
            f"{self.used.memory / 1e9:.2f} GB of memory ({forecast['memory_bytes'] / 1e9:.2f}), "
            f"{self.used.cache / 1e9:.2f} GB of cache ({forecast['cache_bytes'] / 1e9:.2f})"
        )


def row(what: str, figure: str, detail: str = "") -> None:
    print(f"| {what} | {figure} | {detail} |", flush=True)


def timed(*line: object) -> float:
    began = time.perf_counter()
    done = subprocess.run([str(word) for word in line], capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began


class Bench:
    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self.options, self.work = options, work
        self.tokens = ("--tokens", options.tokens)
        self.texts = (*self.tokens, "--eval-tokens", options.tokens // 2)

    def job(self, *words: object, program: str | None = None) -> Job:
        state = self.work / "state"
        line = [program or self.options.program, *words, "--json", "--cache", state / "cache"]
        used = scale.watch(
            [str(word) for word in (*line, "--db", state / "history.db")], state / "cache", True
        )
        answer = json.loads(used.output)
        paced = re.search(r"about ([\d.]+) (\w+) in all", used.errors)
        estimated = float(paced[1]) * SECONDS_IN[paced[2]] if paced else answer["forecast"]["seconds"]
        job = Job(answer, used, estimated, scale.folder_bytes(state / "cache"))
        shutil.rmtree(state)
        return job

    def quantize(self, model: object, *words: object) -> Job:
        return self.job("quantize", model, *words, "--force", "-o", self.work / "ours.gguf")

    def ranking(self) -> None:
        forward = self.job("eval", LARGE, "--eval-tokens", WINDOW).used.seconds
        seconds, first = first_ranking(self.options.program, LARGE, self.options.tokens)
        sweep = self.job("sweep", LARGE, "--scheme", SCHEME, *self.tokens)
        final = final_ranking(sweep.answer)
        found = len(set(first) & set(final))
        figure = f"{seconds / forward:.1f} forward passes; {found} of the top {TOP}"
        row(
            "First ranking, 1.7B",
            figure,
            f"{seconds:.1f} s; a pass over {WINDOW} tokens takes {forward:.1f} s",
        )
        row("Cache after a plain sweep, 1.7B", f"{sweep.cache_after / 1e9:.2f} GB", sweep.text())

    def bf16(self) -> None:
        words = ("sweep", MEDIUM, "--scheme", SCHEME, *self.tokens, "--precision")
        version = subprocess.run([self.options.program, "--version"], capture_output=True, text=True).stdout
        is_native = not re.search("BF16 (none|portable)", version)
        before = dict(os.environ)
        os.environ.update({} if is_native else {"PTQLENS_BF16_KERNEL": "portable"})
        jobs = [self.job(*words, precision) for precision in ("f32", "bf16")]
        os.environ.clear()
        os.environ.update(before)
        kls = [[result["predicted_kl"] for result in job.answer["results"]] for job in jobs]
        spearman = statistics.correlation(*([sorted(own).index(kl) for kl in own] for own in kls))
        speed = f"{jobs[0].used.seconds / jobs[1].used.seconds:.2f} times as fast"
        figure = f"{speed if is_native else 'no speed on this CPU'}; Spearman {spearman:.3f}"
        row("Cold sweep in BF16, 360M", figure, f"F32: {jobs[0].text()}")

    def gptq(self) -> None:
        line = [sys.executable, "-B", "-W", "ignore", HERE / "peers.py", self.options.program, "model"]
        report = subprocess.run(
            [*line, "--tokens", str(self.options.tokens)], stdout=subprocess.PIPE, check=True
        )
        for name, ours, theirs, ratio in re.findall(
            r"tokens, (\w+) +([\d.]+) s +\S+ +([\d.]+) s +([\d.]+) times", report.stdout.decode()
        ):
            kl = re.search(rf"{name} ([\d.]+ \([\d.]+\))", report.stdout.decode().rpartition("KL:")[2])
            detail = f"{float(ours):.0f} s against {float(theirs):.0f} s; KL {kl[1] if kl else '?'}"
            row(f"GPTQ and export, 135M, {name}", f"{ratio} times llm-compressor's speed", detail)

    def llama_seconds(self) -> dict[str, float]:
        """From a GGUF of the original, whose making is not counted. A KL needs its logits first."""
        tool = Path(self.options.llama_bin) / "llama"
        base, stock, imatrix = (self.work / f"{name}.gguf" for name in ("base", "stock", "imatrix"))
        self.job("quantize", MEDIUM, "--scheme", "keep", "--eval-tokens", WINDOW, "--force", "-o", base)
        shape, windows = ("-c", WINDOW, "-b", WINDOW, "-t", os.cpu_count()), self.options.tokens // WINDOW
        calibration = ("-f", TEXTS / "calibration.txt", "--chunks", windows, "--no-ppl", *shape)
        held_out = ("-f", TEXTS / "held-out.txt", "--chunks", windows // 2, *shape)
        held_out += ("--kl-divergence-base", self.work / "logits")
        return {
            "imatrix": timed(f"{tool}-imatrix", "-m", base, *calibration, "-o", imatrix),
            "quantize": timed(f"{tool}-quantize", "--imatrix", imatrix, base, stock, "Q4_K_M"),
            "original's logits": timed(f"{tool}-perplexity", "-m", base, *held_out),
            "KL": timed(f"{tool}-perplexity", "-m", stock, *held_out, "--kl-divergence"),
        }

    def gguf(self) -> None:
        parts = self.llama_seconds()
        theirs = sum(parts.values())
        row("llama.cpp, 360M", f"{theirs:.0f} s", ", ".join(f"{name} {s:.0f} s" for name, s in parts.items()))
        for effort in ("tuned", "best"):
            job = self.quantize(MEDIUM, "--effort", effort, *self.texts)
            figure = f"{job.used.seconds / theirs:.2f} times llama.cpp's time"
            row(f"`quantize --effort {effort}`, 360M", figure, f"{job.text()}; {kl_text(job)}")

    def real(self) -> None:
        job = self.quantize(LARGE, "--effort", self.options.effort, *self.texts)
        row(f"`quantize --effort {self.options.effort}`, 1.7B", kl_text(job), job.text())

    def shapes(self) -> None:
        model, text, held_out = self.work / "model", self.work / "ids.jsonl", self.work / "held-out.jsonl"
        scale.write_tokens(text, 3 * self.options.tokens // 2)  # a third is left over, to predict on
        scale.write_tokens(held_out, self.options.tokens // 2)
        seconds = {}
        for blocks in self.options.blocks:
            scale.write_checkpoint(model, scale.SHAPES["8b"], blocks)
            forward = self.job(
                "eval", model, "--calib", text, "--text", text, "--eval-tokens", self.options.tokens
            )
            words = ["--effort", self.options.effort, "--calib", text, "--text", held_out, *self.texts]
            words += ["--cache-limit", "5GB"] if blocks == self.options.limited else []
            job = self.quantize(model, *words)
            seconds[blocks] = job.used.seconds
            what = f"8B's shapes, {blocks} blocks" + ", `--cache-limit 5GB`" * (
                blocks == self.options.limited
            )
            detail = f"{job.text()}; a pass takes {forward.used.seconds:.0f} s"
            row(what, f"{job.used.seconds / forward.used.seconds:.1f} forward passes", detail)
            shutil.rmtree(model)
        seconds.pop(self.options.limited, None)
        if len(seconds) > 1:
            slope, start = statistics.linear_regression(list(seconds), list(seconds.values()))
            row("8B's shapes, 32 blocks", f"{start + 32 * slope:.0f} s", "extrapolated")


def kl_text(job: Job) -> str:
    return f"KL {job.answer['kl']:.4f} against the stock mix's {job.answer['baseline']['kl']:.4f}"


PARTS = ("ranking", "bf16", "gptq", "gguf", "real", "shapes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--llama-bin", help="llama.cpp's programs, built for this CPU")
    parser.add_argument("--tokens", type=int, default=16384, help="of calibration; half as many are held out")
    parser.add_argument("--effort", default="tuned", help="for real and shapes")
    parser.add_argument("--blocks", type=int, nargs="+", default=[2, 4, 8], help="for shapes")
    parser.add_argument("--limited", type=int, default=8, help="the depth that runs under --cache-limit 5GB")
    parser.add_argument("--work", help="where checkpoints and caches go")
    options = parser.parse_args()
    parts = options.parts or PARTS
    if set(parts) - set(PARTS) or ("gguf" in parts and not options.llama_bin):
        parser.error(f"the parts are {', '.join(PARTS)}, and gguf needs --llama-bin")
    subprocess.run([options.program, "--version"], check=True)
    print(f"\n| {options.tokens} tokens | Figure | Detail |\n|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory(dir=options.work) as work:
        bench = Bench(options, Path(work))
        for part in parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
