"""Activation words, smoothing, tables and pruning, against tests/reference/make_lab.py."""

import json
import math

from harness import SMALL, SOURCE, Workspace, random_matrix, write_safetensors

EXPECTED = json.loads((SOURCE / "tests" / "data" / "lab.json").read_text())


class Laboratory(Workspace):
    def trials(self, model, layer, *schemes, options=SMALL):
        return self.json("try", model, layer, *options, "--scheme", *schemes)["results"]

    def test_activation_errors_match_a_float64_simulation(self):
        for layer, errors in EXPECTED["layers"].items():
            results = self.trials("demo", layer, *errors)
            for result in results:
                self.assert_close(result["output_error"], errors[result["scheme"]], 2e-3, result)
                self.assert_close(
                    result["from_weights"] + result["from_activations"], result["output_error"], 1e-9
                )
            self.assertEqual(
                [r["arithmetic"] for r in results], ["integer", "integer", "simulated", "integer"]
            )
            self.assertEqual([r["headroom_bits"] is None for r in results], [False, False, True, False])

    def test_the_weights_part_is_the_error_without_activation_words(self):
        plain, both, alone = self.trials("demo", "2.mlp.down", "gptq,w4", "gptq,w4,a6", "w16,a6")
        self.assertEqual(both["from_weights"], plain["output_error"])
        self.assertEqual((alone["from_weights"], plain["from_weights"]), (0, None))

    def test_smoothing_names_where_it_folds(self):
        gpt2 = self.family_with_tokenizer("gpt2")
        for model, layer, module in (
            ("demo", "1.self_attn.k_proj", "model.layers.1.input_layernorm"),
            ("demo", "1.self_attn.o_proj", "model.layers.1.self_attn.v_proj"),
            ("demo", "1.mlp.down_proj", "model.layers.1.mlp.up_proj"),
            (gpt2, "1.attn.c_proj", "transformer.h.1.attn.c_attn"),
            (gpt2, "1.mlp.c_proj", "none"),
        ):
            options = SMALL if model == "demo" else ("--tokens", 320)
            self.assertEqual(
                self.trials(model, layer, "w8,a8,smooth=0.5", options=options)[0]["fold"], module
            )

    def test_folded_smoothing_alone_leaves_the_model_as_it_was(self):
        # What remains is the rounding of the folded weights to 16 bits.
        for model, options in (("demo", SMALL), (self.family_with_tokenizer("gpt2"), ("--tokens", 320))):
            result = self.json("eval", model, *options, "--scheme", "w16,smooth=0.7")
            self.assertTrue(0 < result["kl"] < 5e-5, result["kl"])
        self.assertIn("cannot be folded", result["notes"][-1])
        self.assertLess(
            self.json("eval", "demo", *SMALL, "--scheme", "w16,smooth=1", "--layer", "k_proj")["kl"], 5e-5
        )

    def test_a_tied_table_has_both_effects(self):
        scheme = "rtn,w4,row,asym,a6"
        result, compensated = self.trials("demo", "embed_tokens", scheme, "gptq,w4,a6")
        for key in ("weight_error", "output_error"):
            self.assert_close(result[key], EXPECTED["table"][key], 1e-3, key)
        self.assertLess(
            compensated["output_error"] - compensated["weight_error"],
            result["output_error"] - result["weight_error"],
        )
        shares = [token["share"] for token in result["worst_tokens"]]
        self.assertEqual(shares, sorted(shares, reverse=True))
        self.assertIn(" the", [token["text"] for token in result["worst_tokens"]])
        evaluation = self.json("eval", "demo", *SMALL, "--scheme", scheme, "--layer", "embed_tokens")
        self.assert_close(evaluation["kl"], EXPECTED["table"]["kl"], 2e-3)

    def test_an_untied_head_is_a_linear_layer_and_an_untied_table_has_no_h(self):
        llama, options = self.family_with_tokenizer("llama"), ("--tokens", 320)
        gptq, rtn = self.trials(llama, "lm_head", "gptq,w3", "rtn,w3", options=options)
        self.assertLess(gptq["output_error"], rtn["output_error"])
        self.refused(["try", llama, "embed_tokens", "--scheme", "gptq"], "embed_tokens", "use rtn")
        result = self.json("eval", llama, *options, "--embeddings", "--scheme", "gptq,w8,a8,smooth=0.5")
        self.assertEqual(result["layers"]["model.embed_tokens"], "rtn,w8,row,asym,a8")
        self.assertEqual(result["layers"]["lm_head"], "gptq,w8,row,asym,a8,smooth=0.5")
        self.assertTrue(0 < result["kl"] < 0.01, result["kl"])

    def test_obs_pruning_beats_magnitude_pruning(self):
        obs, magnitude, both = self.trials(
            "demo", "3.mlp.down", "w16,prune=2:4", "rtn,w16,prune=2:4", "w4,prune=2:4"
        )
        self.assertLess(obs["output_error"], 0.6 * magnitude["output_error"])
        self.assertEqual((obs["bits_per_weight"], both["bits_per_weight"]), (9, 3 + 20 / 512))

    def test_an_outlier_channel_is_diagnosed_and_its_remedy_measured(self):
        x = random_matrix(200, 32, 2)
        for row in x:
            row[5] *= 100
        path = write_safetensors(
            self.folder / "a.safetensors", {"a.weight": random_matrix(16, 32, 1), "a.input": x}
        )
        plain, smoothed = self.trials(path, "a", "rtn,w8,a6", "rtn,w8,a6,smooth=0.5")
        gain = 10 * math.log10(plain["output_error"] / smoothed["output_error"])
        self.assertRegex(
            plain["diagnosis"], rf"^1 input channel holds 9\d% of the range; smooth=0.5 gains {gain:.1f} dB$"
        )
        self.assertEqual(
            self.sql("SELECT diagnosis FROM results WHERE id = ?", plain["id"]), [(plain["diagnosis"],)]
        )

    def test_a_bias_too_large_for_int32_is_flagged(self):
        tensors = {"a.weight": [[1e-3, -2e-3]], "a.input": [[1e-3, 2e-3]] * 4, "a.bias": [10.0]}
        path = write_safetensors(self.folder / "a.safetensors", tensors)
        overflowing, safe = self.trials(path, "a", "rtn,w8,a8,bias=int32", "rtn,w8,a8")
        self.assertLess(overflowing["headroom_bits"], 0)
        self.assertGreater(safe["headroom_bits"], 10)
        self.assertIn("OVERFLOW", self.ok("history", "show", overflowing["id"]).stdout)

    def test_combinations_that_make_no_sense_are_refused(self):
        self.refused(["try", "demo", "0.mlp.up", "--scheme", "w8,ascale=token"], "ascale")
        self.refused(["try", "demo", "0.mlp.up", "--scheme", "w8,g64,a8,bias=int32"], "bias=int32")
        self.refused(["try", "demo", "embed_tokens", "--scheme", "w8,smooth=0.5"], "smoothing")
