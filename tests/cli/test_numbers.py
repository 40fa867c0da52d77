"""The commands' figures against tests/reference/make_demo.py and plain arithmetic."""

import csv
import json

from harness import (
    DEMO,
    SMALL,
    SOURCE,
    Workspace,
    figures,
    read_raw_safetensors,
    write_raw_safetensors,
    write_safetensors,
)

EXPECTED = json.loads((SOURCE / "tests" / "data" / "demo.json").read_text())


class Numbers(Workspace):
    def test_output_errors_match_a_float64_obs_loop(self):
        for layer, expected in EXPECTED["layers"].items():
            errors = expected["output_error"]
            results = self.json("try", "demo", layer, *SMALL, "--scheme", *errors)["results"]
            self.assertEqual([result["scheme"] for result in results], list(errors))
            for result in results:
                # GPTQ's roundings feed each other, so float32 takes a slightly different path.
                share = 0.01 if result["scheme"].startswith("gptq") else 1e-4
                self.assert_close(result["output_error"], errors[result["scheme"]], share, result)

    def test_activation_statistics_match_transformers(self):
        for layer, expected in EXPECTED["layers"].items():
            profile = self.json("stats", "demo", layer, *SMALL)["input"]
            for key, value in expected["input"].items():
                self.assert_close(profile[key], value, 1e-4, key)
            self.assertEqual(profile["outliers"][0]["channel"], expected["peak"]["channel"])
            self.assertEqual(profile["outliers"][0]["token"], expected["peak"]["token"])
            self.assertEqual(sum(bin["count"] for bin in profile["histogram"]), 1024 * profile["columns"])

    def test_eval_matches_transformers(self):
        result = self.json("eval", "demo", *SMALL, "--scheme", "rtn,w4,g64")
        for key, value in EXPECTED["eval"].items():
            self.assert_close(result[key], value, 1e-3, key)
        self.assertEqual((result["tokens"], result["bits_per_weight"]), (512, 4 + 20 / 64))

    def test_eval_without_a_scheme_is_the_original(self):
        result = self.json("eval", "demo", *SMALL)
        self.assert_close(result["perplexity"], EXPECTED["eval"]["base_perplexity"], 1e-4)
        self.assertEqual((result["kl"], result["top1_agreement"], result["bits_per_weight"]), (0, 1, 16))

    def test_eval_selects_layers(self):
        options = ("--scheme", "gptq,w3", "--layer", "*.1.mlp.*", "--except", "up_proj")
        result = self.json("eval", "demo", *SMALL, *options)
        self.assertEqual(
            list(result["layers"]), ["model.layers.1.mlp.gate_proj", "model.layers.1.mlp.down_proj"]
        )
        self.assertGreater(result["kl"], 0)

    def test_a_layer_file_gives_figures_worked_by_hand(self):
        # The grid is 0, 1, 2, 3, so only 1.25 moves, by 0.25; the outputs are 3 and 2.5.
        tensors = {"fc.weight": [[3.0, 1.25]], "fc.input": [[1.0, 0.0], [0.0, 2.0]], "fc.bias": [9.0]}
        path = write_safetensors(self.folder / "fc.safetensors", tensors)
        answer = self.json("try", path, "fc", "--scheme", "rtn,w2")
        (result,) = answer["results"]
        self.assert_close(result["weight_error"], 0.25**2 / (3**2 + 1.25**2), 1e-6)
        self.assert_close(result["output_error"], 0.5**2 / (3**2 + 2.5**2), 1e-6)
        self.assertEqual((result["bits_per_weight"], result["bytes"]), (11, 3))
        self.assertIn("fewer than twice as many tokens", answer["notes"][0])

    def test_results_are_the_same_cached_fresh_damaged_and_on_any_threads(self):
        def run(*options):
            command = ("try", "demo", "2.mlp.down", *SMALL, "--scheme", "gptq,w3,g32", *options)
            return figures(self.json(*command)["results"][0])

        first = run()
        self.assertEqual(run(), first)
        for entry in self.cache.glob("*.ptqlens-cache"):
            content = bytearray(entry.read_bytes())
            content[-5] ^= 0x40
            entry.write_bytes(content)
        self.assertEqual(run(), first)
        self.assertEqual(run("--threads", 3, "--cache", "other"), first)

    def test_shards_are_the_same_checkpoint(self):
        folder = self.copy_demo("modèle with spaces")
        (folder / "model.safetensors").unlink()
        tensors = read_raw_safetensors(DEMO / "model.safetensors")
        shard_of = {name: f"part-{i % 3}.safetensors" for i, name in enumerate(tensors)}
        for shard in set(shard_of.values()):
            write_raw_safetensors(folder / shard, {n: t for n, t in tensors.items() if shard_of[n] == shard})
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
        whole = self.json("eval", "demo", *SMALL)["perplexity"]
        self.assertEqual(self.json("eval", folder, *SMALL, "--cache", "other")["perplexity"], whole)
        self.assertEqual(self.sql("SELECT count(*), count(DISTINCT model_hash) FROM runs"), [(2, 1)])

    def test_layers_lists_shapes_as_outputs_by_inputs(self):
        layers = {layer["name"]: layer for layer in self.json("layers", "demo")["layers"]}
        self.assertEqual(len(layers), 43)
        self.assertEqual(layers["model.embed_tokens"]["kind"], "embedding")
        gpt2 = self.ok("layers", SOURCE / "tests" / "data" / "family" / "gpt2", "--csv").stdout
        fused = next(row for row in csv.DictReader(gpt2.splitlines()) if row["name"].endswith("c_attn"))
        self.assertEqual((fused["rows"], fused["columns"], fused["kind"]), ("63", "21", "linear"))

    def test_text_reads_the_same_with_a_bom_and_crlf(self):
        (self.folder / "clean").write_bytes("Zoë went\n\nhome.\n".encode())
        (self.folder / "windows").write_bytes("\ufeffZoë went\r\n\r\nhome.\r\n".encode())
        clean, windows = (
            self.json("tokenize", "demo", "--text", name)["ids"] for name in ("clean", "windows")
        )
        self.assertEqual(windows, clean)
        self.assertGreater(len(clean), 5)

    def test_short_text_is_used_and_said_to_be_short(self):
        (self.folder / "short.txt").write_text("It was a dark and quiet evening in the town.")
        answer = self.json("try", "demo", "0.self_attn.q", "--scheme", "gptq", "--calib", "short.txt")
        count = len(self.json("tokenize", "demo", "--text", "short.txt")["ids"])
        self.assertEqual(answer["calibration"]["tokens"], count)
        self.assertIn(f"only {count} of the 16384 tokens", answer["notes"][0])

    def test_reports_name_the_bundled_text(self):
        done = self.ok("try", "demo", "0.self_attn.q", *SMALL, "--scheme", "rtn")
        self.assertIn("1024 tokens of bundled text", done.stdout)
        self.assertIn("--calib FILE", done.stderr)
