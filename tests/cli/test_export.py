"""Exports and their targets. tests/interop hands the same files to the runtimes themselves."""

import csv
import itertools
import json
import re
import resource
import signal
import struct

from harness import (
    DEMO,
    SMALL,
    Workspace,
    random_matrix,
    read_raw_safetensors,
    write_raw_safetensors,
    write_safetensors,
)

Q, K, V, O = (f"model.layers.0.self_attn.{part}_proj" for part in "qkvo")  # noqa: E741
GATE, UP, DOWN = (f"model.layers.0.mlp.{part}_proj" for part in ("gate", "up", "down"))
TABLE = "model.embed_tokens"
CODES = {"F32": "f", "F16": "e", "I8": "b", "I32": "I", "I64": "q"}


def numbers(tensor):
    dtype, _, data = tensor
    if dtype == "BF16":
        dtype, data = "F32", b"".join(b"\0\0" + data[i : i + 2] for i in range(0, len(data), 2))
    return [x for (x,) in struct.iter_unpack("<" + CODES[dtype], data)]


def unpack(words, bits, count, old):
    used = 32 // bits * bits if old else 32
    assert len(words) == -(-count * bits // used)
    stream = sum(word << (used * i) for i, word in enumerate(words))
    return [(stream >> (bits * i) & (2**bits - 1)) - 2 ** (bits - 1) for i in range(count)]


def decompress(tensors, name, group, old):
    """A layer's weights, row by row, as compressed-tensors defines them."""
    grid = group["weights"]
    bits, packed = grid["num_bits"], group["format"] == "pack-quantized"
    if packed:
        rows, columns = numbers(tensors[f"{name}.weight_shape"])
        words = numbers(tensors[f"{name}.weight_packed"])
        width = len(words) // rows
        codes = [q for r in range(rows) for q in unpack(words[r * width :][:width], bits, columns, old)]
    else:
        rows, columns = tensors[f"{name}.weight"][1]
        codes = numbers(tensors[f"{name}.weight"])
    span = {"group": grid["group_size"], "channel": columns, "tensor": rows * columns}[grid["strategy"]]
    scales = numbers(tensors[f"{name}.weight_scale"])
    zeros = [0] * len(scales) if grid["symmetric"] else numbers(tensors[f"{name}.weight_zero_point"])
    if packed and not grid["symmetric"] and grid["strategy"] != "tensor":
        groups = columns // span
        by_group = [unpack(zeros[g::groups], bits, rows, old) for g in range(groups)]
        zeros = [z for row in zip(*by_group, strict=True) for z in row]
    return [scales[i // span] * (q - zeros[i // span]) for i, q in enumerate(codes)]


def read_folder(folder):
    return {k: v for path in folder.glob("*.safetensors") for k, v in read_raw_safetensors(path).items()}


class Exporting(Workspace):
    def command(self, layers, kind, *options, model="demo", out="out", **keys):
        plan = {"layers": layers, "calibration": {"tokens": 512, "seq_len": 64}, **keys}
        (self.folder / "plan.json").write_text(json.dumps(plan))
        return ("export", model, "--plan", "plan.json", "--format", kind, "-o", out, *options)

    def export(self, layers, kind, *options, model="demo", out="out"):
        self.ok(*self.command(layers, kind, *options, model=model, out=out))
        return self.folder / out

    def traces(self):
        return sorted(path.name for path in self.folder.glob("out*"))


class Checkpoints(Exporting):
    def assert_unpacks(self, layers, *options, model="demo"):
        """Returns the packed tensors and their config."""
        folder = self.export(layers, "compressed-tensors", "--force", *options, model=model)
        weight_only = {
            name: re.sub(r",(a8|ascale=\w+|azero=\w+)", "", scheme) for name, scheme in layers.items()
        }
        plain = read_folder(self.export(weight_only, "dequantized", "--force", model=model, out="plain"))
        tensors = read_folder(folder)
        config = json.loads((folder / "config.json").read_text())["quantization_config"]
        targets = {name: group for group in config["config_groups"].values() for name in group["targets"]}
        groups = {name: group for name, group in targets.items() if not name.startswith("re:")}
        patterns = {name[3:]: group for name, group in targets.items() if name not in groups}
        for name in layers.keys() - {"lm_head"}:
            for form in (name, name.removeprefix("model.")):
                self.assertEqual([g for p, g in patterns.items() if re.match(p, form)], [groups[name]])
        widths = {name: int(re.search(r"w(\d)", scheme)[1]) for name, scheme in layers.items()}
        self.assertEqual({name: group["weights"]["num_bits"] for name, group in groups.items()}, widths)
        for name, tensor in plain.items():
            layer = name.removesuffix(".weight")
            self.assertEqual(tensor[0], "F32")
            if layer in groups:
                values = decompress(tensors, layer, groups[layer], "--old-packing" in options)
            else:
                values = numbers(tensors[name])
            self.assertTrue(values == numbers(tensor), name)
        return tensors, config

    def test_every_width_unpacks_to_the_dequantized_weights(self):
        model = self.family_with_tokenizer("llama")
        layers = {
            Q: "w2,g8",
            K: "w3,g12,sym",
            V: "w4,tensor",
            O: "w5,g20",
            GATE: "w6,row",
            UP: "rtn,w7,g4",
            DOWN: "w3,row",
            "lm_head": "w8,row",
        }
        _, config = self.assert_unpacks(layers, model=model)
        self.assertEqual((config["format"], len(config["ignore"])), ("pack-quantized", 8))
        self.assert_unpacks(layers, "--old-packing", model=model)

    def test_zero_points_at_both_ends_of_their_range(self):
        model = self.family_with_tokenizer("llama")
        for shard in model.glob("model-*"):
            tensors = read_raw_safetensors(shard)
            if f"{Q}.weight" in tensors:
                _, (rows, columns), _ = tensors[f"{Q}.weight"]
                # Rows of positive and of negative weights, in turn.
                values = [(-1) ** r * (c + 1) / 64 for r in range(rows) for c in range(columns)]
                data = struct.pack(f"<{len(values)}f", *values)
                write_raw_safetensors(shard, tensors | {f"{Q}.weight": ("F32", [rows, columns], data)})
        for bits, packing in itertools.product((2, 3, 4, 8), ((), ("--old-packing",))):
            packed, config = self.assert_unpacks({Q: f"rtn,w{bits}"}, *packing, model=model)
            zeros = unpack(numbers(packed[f"{Q}.weight_zero_point"]), bits, rows, bool(packing))
            self.assertEqual(
                zeros, [2 ** (bits - 1) - 1 if r % 2 else -(2 ** (bits - 1)) for r in range(rows)]
            )
            (group,) = config["config_groups"].values()
            half_step = 0.51 * columns / 64 / (2**bits - 1)
            for unpacked, value in zip(decompress(packed, Q, group, bool(packing)), values, strict=True):
                self.assertAlmostEqual(unpacked, value, delta=half_step)

    def test_a_square_conv1d_matrix_has_a_scale_for_each_output(self):
        model = self.family_with_tokenizer("gpt2")
        tensors = read_raw_safetensors(model / "model.safetensors")
        name = next(name for name in tensors if name.endswith("h.0.attn.c_proj.weight"))
        side = tensors[name][1][0]
        # Stored as [inputs, outputs]. Two bits hold each output's weights exactly, and no input's.
        values = [i % 4 * 2.0 ** -(o % 5) for i in range(side) for o in range(side)]
        tensors[name] = ("F32", [side, side], struct.pack(f"<{len(values)}f", *values))
        write_raw_safetensors(model / "model.safetensors", tensors)
        layer = "transformer.h.0.attn.c_proj"
        row, column = self.json("try", model, layer, "--tokens", 64, "--scheme", "w2,row", "w2,column")[
            "results"
        ]
        self.assertEqual((row["weight_error"], row["output_error"]), (0, 0))
        self.assertGreater(column["weight_error"], 1e-3)
        exported = read_folder(self.export({layer: "gptq,w2,row"}, "dequantized", model=model))
        self.assertEqual(numbers(exported[name]), values)

    def test_smoothing_is_folded_into_norms_biases_and_kept_layers(self):
        model = self.family_with_tokenizer("llama")
        layers = {
            Q: "w8,sym,a8,smooth=0.5",
            O: "w8,a8,ascale=token,smooth=0.5",
            GATE: "w4,g8",
            DOWN: "w8,sym,a8,azero=off,smooth=0.5",
        }
        tensors, config = self.assert_unpacks(layers, model=model)
        self.assertEqual(config["format"], "mixed-precision")
        self.assertEqual(
            sorted(name for name in tensors if re.search(r"\.input_(scale|zero)", name)),
            [f"{DOWN}.input_scale", f"{Q}.input_scale", f"{Q}.input_zero_point"],
        )
        stored = read_folder(model)
        for name in ("model.layers.0.input_layernorm.weight", f"{K}.weight", f"{V}.bias", f"{UP}.weight"):
            self.assertNotEqual(tensors[name], stored[name], name)
        self.assertEqual(tensors["lm_head.weight"], stored["lm_head.weight"])

    def test_the_dequantized_model_is_the_one_that_eval_ran(self):
        gpt2 = {
            "transformer.h.0.attn.c_attn": "w3,g5,smooth=0.5",
            "transformer.h.1.mlp.c_proj": "w3,prune=2:4",
            "transformer.wte": "w4",
            "transformer.wpe": "rtn,w3",
        }
        demo = {Q: "w2", O: "w3,smooth=0.5", "model.layers.3.mlp.up_proj": "w2", TABLE: "rtn,w4"}
        for model, layers in ((self.family_with_tokenizer("gpt2"), gpt2), ("demo", demo)):
            folder = self.export(layers, "dequantized", "--force", "--sequential", model=model)
            text = ("--eval-tokens", 256, "--seq-len", 64)
            planned = self.json("eval", model, *text, "--plan", "plan.json", "--sequential")["perplexity"]
            self.assert_close(self.json("eval", folder, *text)["perplexity"], planned, 1e-5)
            self.assertGreater(abs(self.json("eval", model, *text)["perplexity"] / planned - 1), 1e-4)
            self.assertEqual(json.loads((folder / "config.json").read_text())["dtype"], "float32")

    def test_shards_hold_the_planned_bytes_and_each_tensor_once(self):
        model = self.copy_demo()
        (model / "chat_template.jinja").write_text("{{ messages }}")
        plan = self.json("plan", model, *SMALL, "--pin", "*_proj=rtn,w3,g64", "--bpw", 4, "-o", "made.json")
        whole = self.export(plan["layers"], "compressed-tensors", model=model, out="whole")
        folder = self.export(plan["layers"], "compressed-tensors", "--shard-size", "500kB", model=model)
        self.assert_close((whole / "model.safetensors").stat().st_size, plan["bytes"], 0.01)
        index = json.loads((folder / "model.safetensors.index.json").read_text())
        shards = {path: read_raw_safetensors(path) for path in folder.glob("*.safetensors")}
        self.assertEqual(index["weight_map"], {k: path.name for path, held in shards.items() for k in held})
        self.assertEqual(sum(map(len, shards.values())), len(index["weight_map"]))
        for path, held in shards.items():
            self.assertRegex(path.name, rf"^model-\d{{5}}-of-{len(shards):05}\.safetensors$")
            self.assertTrue(path.stat().st_size <= 500_000 or list(held) == [f"{TABLE}.weight"])
        self.assertTrue(read_folder(folder) == read_folder(whole))
        self.assertNotIn("lm_head.weight", index["weight_map"])
        self.assertEqual(
            sorted(path.name for path in whole.iterdir()),
            [
                "chat_template.jinja",
                "config.json",
                "model.safetensors",
                "ptqlens-plan.json",
                "tokenizer.json",
            ],
        )
        self.assertEqual((whole / "tokenizer.json").read_bytes(), (DEMO / "tokenizer.json").read_bytes())

    def test_a_layer_file_stays_a_layer_file(self):
        tensors = {
            "a.weight": random_matrix(4, 32, 1),
            "a.bias": [1] * 4,
            "a.input": random_matrix(64, 32, 2),
        }
        path = write_safetensors(self.folder / "layer.safetensors", tensors)
        stored = read_raw_safetensors(path)
        written = read_folder(self.export({"a": "w2,tensor"}, "dequantized", model=path))
        self.assertIn(len(set(numbers(written.pop("a.weight")))), range(2, 2**2 + 1))
        self.assertEqual(written, {name: stored[name] for name in ("a.bias", "a.input")})
        for kind in ("compressed-tensors", "llm-compressor", "gptqmodel"):
            self.refused(self.command({"a": "w4"}, kind, model=path, out="no"), "layer file", "dequantized")


class Recipes(Exporting):
    def test_a_recipe_has_a_modifier_for_each_method_and_smoothing_first(self):
        layers = {Q: "w3,g64", K: "w3,g64", V: "rtn,w8,sym", O: "w4,smooth=0.5", DOWN: "w8,a8,smooth=0.8"}
        done = self.ok(*self.command(layers, "llm-compressor"))
        self.assertRegex(done.stderr, f"unsmoothed.*{O}")
        text = (self.folder / "out").read_text()
        self.assertEqual(re.findall(r"(\w+)Modifier:", text), ["SmoothQuant", "GPTQ", "Quantization"])
        self.assertIn(f'- [["{DOWN}"], "{UP}"]', text)
        widths = {
            name: int(re.search(r"num_bits: (\d)", group)[1])
            for group in re.split(r"group_\d+:", text)[1:]
            for name in re.findall(r'- "(.*)"', group)
        }
        self.assertEqual(widths, {Q: 3, K: 3, V: 8, O: 4, DOWN: 8})

    def test_each_rule_of_gptqmodel_matches_one_layer(self):
        layers = {Q: "w3,g32,sym", GATE: "w8,row", UP: "w8,row"}
        rules = json.loads(self.export(layers, "gptqmodel").read_text())["dynamic"]

        def resolve(name):
            found = [rule for key, rule in rules.items() if re.match(key[2:], name)]
            return [(rule["bits"], rule["group_size"], rule["sym"]) if rule else "skip" for rule in found]

        self.assertEqual(resolve(Q), [(3, 32, True)])
        self.assertEqual(resolve(K), ["skip"])
        self.assertEqual(resolve("model.layers.0.mlp.gate_up_proj"), [(8, -1, False)])
        self.assertEqual(resolve(Q.replace(".", "x")) + resolve(Q + "x"), [])
        self.assertEqual({key[0] for key, rule in rules.items() if not rule}, {"-"})


class Refusals(Exporting):
    def test_a_format_names_the_layers_that_it_cannot_express(self):
        for kind, layer, scheme, *words in (
            ("compressed-tensors", Q, "w4,g48", "divide", "--target transformers"),
            ("compressed-tensors", Q, "w4,column", "column"),
            ("compressed-tensors", Q, "w4,prune=2:4", "pruned"),
            ("compressed-tensors", Q, "w8,a8,ascale=channel", "ascale"),
            ("compressed-tensors", Q, "q4_0", "ggml"),
            ("compressed-tensors", TABLE, "w8", "tied"),
            ("dequantized", Q, "w8,a8", "activations"),
            ("llm-compressor", Q, "w4,clip=0.9", "clip=mse"),
            ("gptqmodel", Q, "w8,a8", "--target gptqmodel", "suits transformers"),
            ("gptqmodel", Q, "rtn,w4", "gptq"),
            ("gptqmodel", Q, "w4,g8", "power of two"),
        ):
            with self.subTest(kind=kind, scheme=scheme):
                self.refused(self.command({layer: scheme}, kind), layer, *words)
        self.refused(self.command({Q: "keep"}, "gptqmodel"), "rounds no layer")
        gpt2, layer = self.family_with_tokenizer("gpt2"), "transformer.h.0.mlp.c_proj"
        self.refused(self.command({layer: "w4"}, "compressed-tensors", model=gpt2), layer, "Conv1D")
        self.refused(self.command({layer: "w4,smooth=0.5"}, "dequantized", model=gpt2), layer, "smoothing")
        self.assertEqual(self.traces(), [])

    def test_an_untied_head_of_gpt2_is_packed(self):
        gpt2 = self.family_with_tokenizer("gpt2")
        config = json.loads((gpt2 / "config.json").read_text())
        (gpt2 / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": False}))
        tensors = read_raw_safetensors(gpt2 / "model.safetensors")
        table = next(tensor for name, tensor in tensors.items() if name.endswith("wte.weight"))
        write_raw_safetensors(gpt2 / "model.safetensors", tensors | {"lm_head.weight": table})
        out = self.export({"lm_head": "rtn,w4,row"}, "compressed-tensors", model=gpt2)
        self.assertIn("lm_head.weight_packed", read_raw_safetensors(out / "model.safetensors"))

    def test_the_target_of_the_plan_holds_too(self):
        for layers, word in (
            ({GATE: "w4,g64", UP: "w8,g64"}, "fuses"),
            ({DOWN: "w8,a8"}, "sym"),
            ({DOWN: "w4,g16"}, "g32"),
        ):
            self.refused(self.command(layers, "compressed-tensors", target="vllm"), "vllm", word)

    def test_ladders_fit_the_group_to_the_layer(self):
        model = self.family_with_tokenizer("llama")
        for target, expected in (("transformers", "w8,row,asym"), ("vllm", "w8,row,sym")):
            plan = self.json("plan", model, "--tokens", 256, "--target", target, "--bpw", 16, "-o", "p.json")
            self.assertIn(expected, plan["layers"][DOWN])
        results = self.json("sweep", "demo", *SMALL, "--target", "gptqmodel", "--layer", K)["results"]
        self.assertEqual([r["scheme"] for r in results], [f"gptq,w{b},g64,asym" for b in (2, 3, 4, 8)])


class Destinations(Exporting):
    def test_nothing_is_replaced_without_force(self):
        for kind in ("dequantized", "csv"):
            path = self.export({Q: "rtn,w2"}, kind, out=kind)
            file = path / "model.safetensors" if path.is_dir() else path
            before = file.read_bytes()
            self.refused(self.command({Q: "rtn,w3"}, kind, out=kind), "--force")
            self.assertEqual(file.read_bytes(), before)
            self.export({Q: "rtn,w3"}, kind, "--force", out=kind)
            self.assertNotEqual(file.read_bytes(), before)
        self.assertEqual(list(self.folder.glob("*partial*")), [])

    def test_force_spares_what_is_no_export(self):
        model = self.copy_demo()
        (self.folder / "tree" / "inner").mkdir(parents=True)
        for kind, out, word in (
            ("dequantized", model, "holds the model"),
            ("dequantized", model / "config.json", "in the way"),
            ("csv", "plan.json", "the plan itself"),
            ("csv", "tree", "in the way"),
            ("csv", "absent/out", "absent"),
        ):
            self.refused(self.command({Q: "rtn,w2"}, kind, "--force", model=model, out=out), word)
        (self.folder / "link").symlink_to("nowhere")
        self.refused(self.command({Q: "rtn,w2"}, "csv", out="link"), "--force")

    def test_a_cancelled_export_leaves_nothing(self):
        layers = {f"model.layers.{block}.mlp.down_proj": "w3,clip=mse" for block in range(6)}
        command = self.command(layers, "compressed-tensors", calibration={"tokens": 256})
        run = self.start_and_stop("hidden-2", *command)
        self.assertTrue(self.traces())
        run.send_signal(signal.SIGINT)
        run.send_signal(signal.SIGCONT)
        self.assertIn(run.wait(), (130, -signal.SIGINT))
        self.assertEqual(self.traces(), [])

    def test_a_failed_write_keeps_the_earlier_export(self):
        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))

        before = read_folder(self.export({Q: "rtn,w2"}, "dequantized"))
        done = self.call(*self.command({Q: "rtn,w3"}, "dequantized", "--force"), preexec_fn=limit_files)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn("File too large", done.stderr)
        self.assertEqual(self.traces(), ["out"])
        self.assertTrue(read_folder(self.folder / "out") == before)

    def test_tables_list_the_plan_with_its_sensitivities(self):
        layers = {Q: "rtn,w2,row,asym", DOWN: "gptq,w8,g64,asym"}
        rows = list(csv.DictReader(self.export(layers, "csv").read_text().splitlines()))
        rounded = {row["layer"]: row for row in rows if row["scheme"] != "keep"}
        self.assertEqual({name: row["scheme"] for name, row in rounded.items()}, layers)
        self.assertGreater(float(rounded[Q]["predicted_kl"]), float(rounded[DOWN]["predicted_kl"]))
        lines = self.export(layers, "markdown", "--force").read_text().replace("\\", "").splitlines()
        for name, scheme in layers.items():
            self.assertEqual(
                sum(line.startswith("|") and name in line and scheme in line for line in lines), 1
            )
