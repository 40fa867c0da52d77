"""A tiny model and its jobs, and the library that makes them fail. FAULT_MOMENTS sets how often."""

import json
import os
import random
import time

from harness import Workspace, figures

TEXT = ("--calib", "text.txt", "--tokens", 128, "--seq-len", 32)
SWEEP = ("sweep", "llama", *TEXT, "--scheme", "gptq,w3,g8", "rtn,w8,a8")
EVAL = ("eval", "llama", *TEXT, "--text", "text.txt", "--eval-tokens", 64, "--scheme", "gptq,w3,smooth=0.5")
QUANTIZE = ("quantize", "llama", *TEXT, "--text", "text.txt", "--eval-tokens", 32, "--bpw", 6.5, "-o", "out")
# So small a cache holds one block's matrices at a time, and loses entries as the job goes.
LEAN = ("--cache-limit", "10kB")


def moments(default):
    return int(os.environ.get("FAULT_MOMENTS", default))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def scores(answer):
    return [figures(result) for result in answer["results"]]


class FaultTest(Workspace):
    def setUp(self):
        super().setUp()
        self.random = random.Random(self.id())
        self.model = self.family_with_tokenizer("llama")
        (self.folder / "text.txt").write_text(
            "".join(self.random.choices("abcdefghijklmnopqrstuvwxyz", k=400))
        )

    def export_command(self, bits, out="out"):
        names = [row["name"] for row in self.json("layers", "llama")["layers"] if "_proj" in row["name"]]
        (self.folder / f"{bits}.json").write_text(
            json.dumps({"layers": dict.fromkeys(names, f"gptq,w{bits}")})
        )
        options = ("--format", "compressed-tensors", "--shard-size", "8kB", "--force", "-o", out)
        return ("export", "llama", "--plan", f"{bits}.json", *TEXT, *options)

    def count_chances(self, command):
        """Runs it whole. Gives its calls that change a file, and its places that allocate."""
        self.ok(*command, env=self.with_fault(FAULT_COUNT=self.folder / "count"))
        return [int(word) for word in (self.folder / "count").read_text().split()]

    def assert_lean(self, command):
        notes = self.json(*command)["notes"]
        self.assertTrue(any("one block's matrices at a time" in note for note in notes), notes)

    def seconds(self, command):
        started = time.monotonic()
        self.ok(*command)
        return time.monotonic() - started

    def assert_sound_history(self):
        if self.database.exists():
            self.assertEqual(self.sql("PRAGMA integrity_check"), [("ok",)])
            self.assertEqual(self.sql("PRAGMA foreign_key_check"), [])
