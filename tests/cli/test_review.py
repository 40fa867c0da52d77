"""Finding, marking, comparing and reporting what the history holds."""

import csv
import io
import json
import os
import subprocess
from pathlib import Path

from harness import PTQLENS, SMALL, Workspace, figures, random_matrix, write_safetensors

NOTE = "=1+1 | <b>it's</b> 100%\x1b[2J"


class Review(Workspace):
    def trial(self, name, layer, *schemes):
        tensors = {}
        for seed, each in enumerate(("fc_1", "fcx1.out")):
            tensors |= {
                f"{each}.weight": random_matrix(4, 16, seed),
                f"{each}.input": random_matrix(64, 16, len(name)),
            }
        path = write_safetensors(self.folder / f"{name}.safetensors", tensors)
        return self.json("try", path, layer, "--scheme", *schemes)["results"]

    def listed(self, *options):
        return [run["id"] for run in self.json("history", "list", *options)["runs"]]

    def test_filters_and_sorting(self):
        first, second = self.trial("alpha", "fc_1", "w3", "w4")[1], self.trial("beta", "fcx1.out", "w3")[0]
        a, b = first["run"], second["run"]
        self.sql("UPDATE runs SET time = '2020-02-29T23:59:59Z' WHERE id = ?", a)
        self.ok("history", "note", first["id"], NOTE)
        self.ok("history", "star", second["id"])
        for options, expected in (
            ((), [b, a]),
            (("--model", "ALPHA"), [a]),
            (("--layer", "fc_1"), [a]),
            (("--layer", "fc*out"), [b]),
            (("--kind", "eval"), []),
            (("--until", "2020-02-29"), [a]),
            (("--since", "2020-03"), [b]),
            (("--note", "100%"), [a]),
            (("--note", "1%1"), []),
            (("--starred",), [b]),
            (("--sort", "-result_count"), [a, b]),
            (("--sort", "model", "--limit", 1), [a]),
        ):
            self.assertEqual(self.listed(*options), expected, options)
        self.refused(["history", "list", "--since", "03/04/2020"], "03/04/2020", status=2)
        self.refused(["history", "list", "--sort", "id; DROP TABLE runs"], "cannot sort", status=2)
        worst_first = self.json("history", "show", a, "--sort", "bits_per_weight")["results"]
        self.assertEqual([r["scheme"][5:7] for r in worst_first], ["w3", "w4"])

    def test_a_note_stays_text_everywhere(self):
        run = self.trial("alpha", "fc_1", "w3")[0]["run"]
        self.ok("history", "note", run, NOTE)
        self.assertEqual(self.json("history", "list")["runs"][0]["note"], NOTE)
        (row,) = csv.DictReader(io.StringIO(self.ok("history", "list", "--csv").stdout))
        self.assertEqual(row["note"], "'" + NOTE.replace("\x1b", "\\x1b"))
        self.assertIn(r"=1+1 \| \<b\>it's", self.ok("history", "report", run).stdout)
        for command in (("list",), ("show", run), ("report", run)):
            self.assertNotIn("\x1b", self.ok("history", *command).stdout)
        self.ok("history", "note", run, "")
        self.assertIsNone(self.json("history", "show", run)["note"])

    def test_deleting_a_result_and_a_run(self):
        first, second = self.trial("alpha", "fc_1", "w3", "w4")
        self.ok("history", "delete", first["id"])
        self.assertEqual(self.json("history", "list")["runs"][0]["result_count"], 1)
        self.ok("history", "delete", second["run"])
        self.assertEqual(self.sql("SELECT * FROM results") + self.listed(), [])
        self.refused(["history", "delete", second["id"]], second["id"])
        self.assertGreater(self.trial("alpha", "fc_1", "w3")[0]["run"], second["id"])

    def test_a_report_needs_no_model_and_follows_the_star(self):
        results = self.trial("alpha", "fc_1", "rtn,w3", "gptq,w3", "gptq,w2")
        (self.folder / "alpha.safetensors").unlink()
        self.ok("history", "star", results[1]["id"])
        self.ok("history", "report", results[0]["run"], "-o", "report.md")
        report = (self.folder / "report.md").read_text()
        for role, result in zip(("before", "after", "also tried"), results, strict=True):
            self.assertIn(f"| {role} | {result['id']} | {result['scheme']} |", report)
        self.assertIn(results[0]["diagnosis"], report)
        self.assertIn("ptqlens try", report)
        self.ok("history", "unstar", results[1]["id"])
        self.sql("UPDATE runs SET kind = 'tui'")
        self.assertNotIn("| after |", self.ok("history", "report", results[0]["run"]).stdout)

    def test_runs_compare_by_scheme_with_a_warning_for_another_checkpoint(self):
        a, b = self.trial("alpha", "fc_1", "w3", "w4"), self.trial("beta", "fc_1", "w4", "w5")
        answer = self.json("history", "diff", a[0]["run"], b[0]["run"])
        self.assertEqual(
            [(row["a"]["id"], row["b"]["id"]) for row in answer["layers"]], [(a[1]["id"], b[0]["id"])]
        )
        self.assertEqual(answer["warnings"], ["the checkpoints differ"])
        self.assertEqual(self.json("history", "diff", a[0]["id"], a[1]["id"])["warnings"], [])

    def test_plans_compare_layer_by_layer(self):
        command = ("plan", "demo", "--seq-len", 128, "--scheme", "rtn,w4", "-o", "plan.json")
        a = self.json(*command, "--tokens", 256)["run"]
        b = self.json(*command, "--tokens", 128, "--pin", "5.mlp.up=rtn,w8")["run"]
        answer = self.json("history", "diff", a, b)
        (changed,) = (row for row in answer["layers"] if row["changed"])
        self.assertEqual((changed["layer"], len(answer["layers"])), ("model.layers.5.mlp.up_proj", 42))
        self.assertLess(changed["b"]["predicted_kl"], changed["a"]["predicted_kl"] / 50)
        self.assertIn("calibration tokens differ", self.ok("history", "diff", a, b).stderr)
        self.assertEqual(self.sql("SELECT count(*) FROM plan_layers WHERE run = ?", a), [(42,)])
        self.assertEqual(
            self.sql("SELECT DISTINCT kind, tokens FROM trials"), [("sweep", 256), ("sweep", 128)]
        )

    def reproduce(self, entry):
        """Runs the entry's commands in a shell, elsewhere, and gives the last one's JSON."""
        environment = {**self.environment, "PATH": f"{Path(PTQLENS).parent}:{os.environ['PATH']}"}
        script = " > /dev/null && ".join(self.json("history", "show", entry)["commands"]) + " --json"
        (self.folder / "elsewhere").mkdir(exist_ok=True)
        done = subprocess.run(
            ["sh", "-c", script], env=environment, cwd=self.folder / "elsewhere", capture_output=True
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def test_the_printed_commands_reproduce_each_kind_of_run(self):
        (self.folder / "it's $HOME.txt").write_text("The quick brown fox jumps over the lazy dog. " * 40)
        options = (*SMALL, "--seed", 3, "--calib", "it's $HOME.txt")
        (result,) = self.json("try", "demo", "5.mlp.up", *options, "--scheme", "w3", "--measure")["results"]
        self.assertEqual(figures(self.reproduce(result["id"])["results"][0]), figures(result))
        swept = self.json("sweep", "demo", *options, "--scheme", "rtn", "--layer", "*5.mlp*")["results"]
        self.assertEqual(self.reproduce(swept[0]["run"])["results"], swept)
        plan = self.json("plan", "demo", *options, "--bpw", 4, "--scheme", "rtn,w3", "rtn,w5", "-o", "p.json")
        self.assertEqual(self.reproduce(plan["run"])["layers"], plan["layers"])
        evaluation = self.json("eval", "demo", "--plan", "p.json", "--eval-tokens", 256)
        exported = self.json("export", "demo", "--plan", "p.json", "--format", "csv", "-o", "p.csv")
        for name in ("p.json", "p.csv"):
            (self.folder / name).unlink()
        self.assertEqual(self.reproduce(evaluation["run"])["kl"], evaluation["kl"])
        self.assertEqual(self.reproduce(exported["run"])["bytes"], exported["bytes"])
