"""One allocation fails. The job says so, or gives the right answer all the same."""

import json
import shutil

from faults.support import EVAL, LEAN, QUANTIZE, SWEEP, TEXT, FaultTest, contents, moments

VARYING = ("seconds", "forecast", "time")


def steady(value):
    if isinstance(value, dict):
        return {key: steady(item) for key, item in value.items() if key not in VARYING}
    return [steady(item) for item in value] if isinstance(value, list) else value


class FailedAllocations(FaultTest):
    def check(self, *command, keep=(), written=lambda: None):
        command = (*command, "--threads", 1, "--json")

        def reset():
            for name in {"data", "cache", "out"} - set(keep):
                shutil.rmtree(self.folder / name, ignore_errors=True)

        reset()
        expected = steady(json.loads(self.ok(*command).stdout)), written()
        reset()
        places, refusals = self.count_chances(command)[1], 0
        for place in sorted(self.random.sample(range(1, places + 1), min(places, moments(20)))):
            with self.subTest(place=place):
                reset()
                done = self.call(*command, env=self.with_fault(FAULT_MEMORY=place), timeout=120)
                self.assert_sound_history()
                if done.returncode == 0:
                    self.assertEqual((steady(json.loads(done.stdout)), written()), expected)
                    continue
                refusals += 1
                self.assertEqual((done.returncode, done.stdout), (1, ""), done.stderr)
                self.assertRegex(done.stderr, "(?i)memory")
                self.assertTrue(not (self.folder / "out").exists() or written() == expected[1])
        self.assertGreater(refusals, 0)

    def test_try(self):
        self.check("try", "llama", "0.mlp.down", *TEXT, "--scheme", "gptq,a8", "prune=2:4,clip=mse", "q8_0")

    def test_sweep(self):
        self.check(*SWEEP, "--layer", "1.mlp")

    def test_eval(self):
        self.check(*EVAL, "--sequential")

    def test_plan(self):
        self.check("plan", "llama", *TEXT, "--scheme", "w2", "w4", "--bpw", 4, "-o", "plan.json")

    def test_checked_plan(self):
        options = ("--text", "text.txt", "--eval-tokens", 32, "--effort", "best", "--pin", "layers.0=keep")
        self.check("plan", "llama", *TEXT, *options, "--scheme", "w2", "w4", "--bpw", 10, "-o", "plan.json")

    def test_export(self):
        self.check(*self.export_command(3), written=lambda: contents(self.folder / "out"))

    def test_quantize(self):
        self.check(*QUANTIZE, written=lambda: contents(self.folder / "out"))

    def test_lean_quantize(self):
        self.assert_lean((*QUANTIZE, *LEAN))
        self.check(*QUANTIZE, *LEAN, written=lambda: contents(self.folder / "out"))

    def test_merge(self):
        self.ok(*SWEEP, "--layer", "1.mlp", "--db", "other.db")
        self.check("history", "merge", "other.db")

    def test_history(self):
        self.ok(*SWEEP, "--layer", "1.mlp")
        self.check("history", "show", 1, keep=["data"])
