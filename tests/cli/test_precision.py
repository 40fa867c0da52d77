"""--precision, on the portable BF16 kernel, which any CPU can run."""

import json

from cli.tiny import CALIBRATION, FAMILIES, HELD_OUT, LLAMA, TEXTS, TinyJobs
from harness import figures, random_matrix, write_safetensors

BF16 = ("--precision", "bf16")
STEERED = "gptq,w3,row,fisher,coupled"


class Precision(TinyJobs):
    def setUp(self):
        super().setUp()
        self.use_kernel("portable")

    def use_kernel(self, name):
        self.environment["PTQLENS_BF16_KERNEL"] = name

    def sweep(self, *options, model=LLAMA):
        answer = self.json("sweep", model, "--scheme", STEERED, *CALIBRATION, *options)
        return [figures(result) for result in answer["results"]]

    def shown(self, run):
        return self.json("history", "show", run)

    def test_each_precision_has_its_own_cache_and_results(self):
        for family in ("gpt2", "qwen3_moe"):
            with self.subTest(family):
                model = FAMILIES / family
                exact, rounded = self.sweep(model=model), self.sweep(*BF16, model=model)
                fresh = ("--cache", "fresh", "--db", "fresh.db", "--threads", 3)
                self.assertEqual(self.sweep(*BF16, *fresh, model=model), rounded)
                self.assertEqual(self.sweep(*fresh, model=model), exact)
                self.assertNotEqual(rounded[0]["output_error"], exact[0]["output_error"])
                errors = [sum(result["output_error"] for result in side) for side in (rounded, exact)]
                self.assert_close(*errors, 0.05)
        runs = self.sql("SELECT precision, kernel LIKE '%+portable' FROM runs")
        self.assertEqual(runs, [("f32", 0), ("bf16", 1)] * 2)

    def test_a_layer_file(self):
        tensors = {"fc.weight": random_matrix(4, 40, 1), "fc.input": random_matrix(130, 40, 2)}
        command = ("try", write_safetensors(self.folder / "fc.safetensors", tensors), "fc", "--scheme", "rtn")
        exact, rounded = (self.json(*command, *extra)["results"][0]["output_error"] for extra in ((), BF16))
        self.assertNotEqual(rounded, exact)
        self.assert_close(rounded, exact, 0.004)

    def test_a_kl_is_measured_in_f32(self):
        command = ("eval", LLAMA, "--scheme", "rtn,w4,row", *TEXTS)
        exact, rounded = self.json(*command), self.json(*command, *BF16, "--cache", "fresh")
        self.assertEqual((rounded["kl"], rounded["perplexity"]), (exact["kl"], exact["perplexity"]))

    def test_without_the_instructions_it_says_so_and_is_f32(self):
        self.use_kernel("none")
        exact = self.sweep()
        answer = self.json("sweep", LLAMA, "--scheme", STEERED, *CALIBRATION, *BF16)
        self.assert_noted(answer, "using f32", "AVX-512 BF16 or AMX")
        self.assertEqual([figures(result) for result in answer["results"]], exact)
        self.assertEqual(self.sql("SELECT precision FROM runs"), [("f32",)])
        self.assertIn("BF16 none", self.ok("--version").stdout)

    def test_the_history_shows_and_merges_it(self):
        self.sweep()
        self.sweep(*BF16)
        exact, rounded = (self.shown(run) for (run,) in self.sql("SELECT id FROM runs ORDER BY id"))
        self.assertNotIn("--precision", exact["commands"][0])
        self.assertIn("--precision bf16", rounded["commands"][0])
        self.assertRegex(self.ok("history", "show", rounded["id"]).stdout, r"precision +bf16")
        self.assertIn("calibrated in BF16", self.ok("history", "diff", exact["id"], rounded["id"]).stderr)
        self.assertNotIn("kernel", self.ok("history", "merge", self.database, "--db", "here.db").stderr)
        merged = self.json("history", "list", "--db", "here.db")["runs"]
        shown = [self.json("history", "show", run["id"], "--db", "here.db") for run in merged]
        self.assertEqual([run["precision"] for run in shown], ["bf16", "f32"])
        self.use_kernel("none")
        self.assertIn("kernel", self.ok("history", "merge", self.database, "--db", "there.db").stderr)

    def test_quantize_takes_the_preferred_unless_told(self):
        command = ("quantize", LLAMA, "--scheme", "gptq,w4,row", *TEXTS, "--force", "-o", "out")
        self.assertEqual(self.shown(self.json(*command)["run"])["precision"], "bf16")
        told = self.shown(self.json(*command, "--precision", "f32")["run"])
        self.assertIn("--precision f32", told["commands"][0])
        self.use_kernel("none")
        answer = self.json(*command)
        self.assert_not_noted(answer, "using f32")
        self.assertEqual(self.shown(answer["run"])["precision"], "f32")

    def test_a_plan_names_its_own(self):
        self.ok("plan", LLAMA, "--base", "gptq,w4,row", *CALIBRATION, *BF16, "-o", "plan.json")
        path = self.folder / "plan.json"
        plan = json.loads(path.read_text())
        self.assertEqual((plan["version"], plan["calibration"]["precision"]), (1, "bf16"))
        command = ("eval", LLAMA, "--plan", path, *HELD_OUT)
        self.assertEqual(self.shown(self.json(*command)["run"])["precision"], "bf16")
        overridden = self.json(*command, "--precision", "f32")
        self.assert_noted(overridden, "--precision overrides")
        self.assertEqual(self.shown(overridden["run"])["precision"], "f32")
        del plan["calibration"]["precision"]
        path.write_text(json.dumps(plan))
        made = self.json("quantize", *command[1:], "-o", "out")
        self.assertEqual(self.shown(made["run"])["precision"], "f32")
        for wrong in ("f16", 16):
            plan["calibration"]["precision"] = wrong
            path.write_text(json.dumps(plan))
            self.refused(command, "plan.json", "precision must be f32 or bf16")

    def test_the_option(self):
        self.refused(("sweep", LLAMA, "--precision", "f16"), "f32 or bf16", "f16", status=2)
        self.assertEqual(self.ok("__complete", "sweep", "--precision", "b").stdout.split(), ["bf16"])
        self.assertIn("BF16 portable", self.ok("--version").stdout)
