"""What a job leaves out or keeps changes its cache and its time, and never its result."""

import json
import random

from harness import Workspace, figures, read_raw_safetensors, write_raw_safetensors

TEXT = ("--tokens", 256, "--eval-tokens", 128, "--seq-len", 64)


class Economy(Workspace):
    def entries(self, kind="", cache="c"):
        return sorted(
            path.name.split(".")[1] for path in (self.folder / cache).glob(f"*.*{kind}*.ptqlens-cache")
        )

    def quantize(self, model, name, *options):
        """With a cache and a history of that name. Gives the answer and the bytes of the tensors."""
        is_gguf = name.endswith(".gguf")
        own = ("--cache", f"{name}-cache", "--db", f"{name}.db", "-o", f"{name}-out/m{'.gguf' * is_gguf}")
        (self.folder / f"{name}-out").mkdir(exist_ok=True)
        answer = self.json("quantize", model, *TEXT, *own, *options)
        written = self.folder / answer["output"]
        return answer, (written if is_gguf else written / "model.safetensors").read_bytes()

    def assert_lean_is_alike(self, model, suffix, *options):
        ample, expected = self.quantize(model, f"ample{suffix}", *options)
        lean, written = self.quantize(model, f"lean{suffix}", *options, "--cache-limit", "100kB")
        self.assertEqual(written, expected)
        self.assertEqual((lean["kl"], lean["baseline"]["kl"]), (ample["kl"], ample["baseline"]["kl"]))
        for answer, count in ((ample, 0), (lean, 1)):
            self.assertEqual(sum("one block's matrices at a time" in note for note in answer["notes"]), count)
        return f"ample{suffix}-cache", f"lean{suffix}-cache"

    def test_a_lean_cache_gives_the_same_checked_plan(self):
        ample, lean = self.assert_lean_is_alike(self.first_blocks_of_demo(3), ".gguf", "--bpw", 4.2)
        self.assertEqual((len(self.entries("fisher", ample)), len(self.entries("coupling", ample))), (21, 21))
        self.assertEqual(self.entries("fisher", lean) + self.entries("coupling", lean), [])
        self.assertLess(len(self.entries("hidden", lean)), len(self.entries("hidden", ample)))
        self.assertLess(len(self.entries("rounded", lean)), len(self.entries("rounded", ample)))

    def test_a_lean_cache_gives_the_same_plain_model(self):
        options = ("--preset", "W4A16", "--effort", "plain")
        _, lean = self.assert_lean_is_alike(self.first_blocks_of_demo(3), "", *options)
        self.assertLessEqual(len(self.entries("hessian", lean)), 4)

    def test_a_lean_cache_gives_the_same_experts(self):
        text = self.folder / "letters.txt"
        text.write_text("".join(random.Random(0).choices("abcdefghijklmnop", k=2000)))
        options = ("--scheme", "w4,row,sym", "--target", "transformers", "--calib", text, "--text", text)
        self.assert_lean_is_alike(self.family_with_tokenizer("mixtral"), "", *options, "--seq-len", 16)

    def test_a_rounded_layer_serves_again_unless_it_is_damaged(self):
        model = self.first_blocks_of_demo(2)
        options = ("--preset", "Q4_K_M", "--force")
        _, expected = self.quantize(model, "a.gguf", *options)
        cache = self.folder / "a.gguf-cache"
        rounded = sorted(cache.glob("*.rounded-*"))
        self.assertEqual(len(rounded), 15)
        files = [path.stat().st_ino for path in rounded[1:]]
        rounded[0].write_bytes(rounded[0].read_bytes()[:-4] + b"oops")
        self.assertEqual(self.quantize(model, "a.gguf", *options)[1], expected)
        self.assertEqual([path.stat().st_ino for path in rounded[1:]], files)

    def test_what_is_kept_equals_what_export_rounds_afresh(self):
        model = self.first_blocks_of_demo(2)
        _, expected = self.quantize(model, "a", "--preset", "NVFP4A16")
        plan = next((self.folder / "a-out" / "m").glob("*plan*.json"))
        self.ok("export", model, "--plan", plan, "--format", "compressed-tensors", "-o", "b", "--cache", "c")
        self.assertEqual((self.folder / "b" / "model.safetensors").read_bytes(), expected)
        self.assertEqual(self.entries("rounded") + self.entries("hessian"), [])

    def test_shards_round_a_fixed_plan_between_them(self):
        model = self.first_blocks_of_demo(2)
        _, expected = self.quantize(model, "single.gguf", "--preset", "Q4_K_M")
        words = ("quantize", model, *TEXT, "--preset", "Q4_K_M", "--cache", "c", "-o", "m.gguf")
        counts = [self.json(*words, "--shard", f"{n}/2")["shard"]["result_count"] for n in (1, 2)]
        self.assertEqual(counts, [7, 8])
        self.assertFalse((self.folder / "m.gguf").exists())
        rounded = self.entries("rounded")
        self.ok(*words)
        self.assertEqual((len(rounded), self.entries("rounded")), (15, rounded))
        self.assertEqual((self.folder / "m.gguf").read_bytes(), expected)

    def test_a_sweep_keeps_only_checkpoints_of_bulky_states(self):
        words = ("sweep", "demo", "--tokens", 256, "--seq-len", 64, "--scheme", "w4")
        ample = self.json(*words, "--cache", "ample", "--db", "a.db")["results"]
        thin = self.json(*words, "--cache", "c", "--cache-limit", "50MB")["results"]
        self.assertEqual(list(map(figures, thin)), list(map(figures, ample)))
        self.assertEqual(self.entries("hidden"), ["hidden-0", "hidden-3", "hidden-6"])
        rounds_inputs = ("try", "demo", "5.mlp.down", "--tokens", 256, "--seq-len", 64, "--scheme", "w8,a8")
        tried = [self.json(*rounds_inputs, "--cache", cache)["results"][0] for cache in ("ample", "c")]
        self.assertEqual(figures(tried[0]), figures(tried[1]))


class Samples(Workspace):
    def setUp(self):
        """One block of the demo under a table of ten million weights, whose further rows are seldom
        predicted."""
        super().setUp()
        self.model = self.first_blocks_of_demo(1)
        tensors = read_raw_safetensors(self.model / "model.safetensors")
        dtype, (rows, width), data = tensors["model.embed_tokens.weight"]
        tensors["model.embed_tokens.weight"] = (dtype, [20 * rows, width], 20 * data)
        write_raw_safetensors(self.model / "model.safetensors", tensors)
        config = self.model / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"vocab_size": 20 * rows}))
        self.text = ("--tokens", 64, "--seq-len", 32)

    def test_a_large_model_is_scored_on_samples_that_no_sweep_takes_for_results(self):
        words = ("quantize", self.model, *self.text, "--eval-tokens", 32, "--effort", "tuned", "--bpw", 8.3)
        words += ("-o", "m.gguf", "--pin", "embed_tokens=q8_0", "--chat", "none")
        for shard in (1, 2):
            self.ok(*words, "--shard", f"{shard}/2", "--db", f"{shard}.db")
        self.ok("history", "merge", "1.db", "2.db")
        sampled = self.sql("SELECT layer, scheme, sampled_rows, output_error, predicted_kl FROM results")
        self.assertEqual({row[2:4] for row in sampled}, {(128, None), (2560, None)})
        self.assertLess(self.json(*words)["kl"], 0.1)
        self.assertEqual(self.sql("SELECT count(*) FROM results"), [(len(sampled),)])
        self.assertEqual(list(self.cache.glob("*.matrix-0-hessian*")), [])

        layer, scheme, _, _, predicted = next(row for row in sampled if "down" in row[0])
        sweep = ("sweep", self.model, *self.text, "--target", "gguf", "--layer", layer, "--scheme", scheme)
        (exact,) = self.json(*sweep)["results"]
        self.assertEqual(exact["sampled_rows"], 0)
        self.assertGreater(exact["output_error"], 0)
        self.assert_close(predicted, exact["predicted_kl"], 0.25)

    def test_a_merge_prefers_all_rows_to_a_sample(self):
        words = (
            self.model,
            *self.text,
            "--target",
            "vllm",
            "--bpw",
            15.5,
            "--effort",
            "plain",
            "--chat",
            "none",
        )
        self.ok("quantize", *words, "--eval-tokens", 32, "-o", "m", "--shard", "1/1")
        self.ok("plan", *words, "-o", "plan.json", "--db", "exact.db")
        self.ok("history", "merge", "exact.db")
        kinds = self.sql(
            "SELECT DISTINCT sampled_rows > 0, output_error IS NULL FROM results WHERE scheme LIKE '%w8%'"
        )
        self.assertEqual(kinds, [(0, 0)])
