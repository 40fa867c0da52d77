"""Histories and plans of each released format, which later releases must open whole. Never remake them."""

import json
import shutil

from harness import SOURCE, Workspace

FIXTURES = SOURCE / "tests" / "data" / "format-1"


class FormatOne(Workspace):
    def setUp(self):
        super().setUp()
        self.database.parent.mkdir(parents=True)
        shutil.copy(FIXTURES / "history.db", self.database)

    def test_the_history_opens_and_takes_more(self):
        runs = self.json("history", "list")["runs"]
        self.assertEqual([run["kind"] for run in runs], ["export", "eval", "plan", "sweep", "try"])
        self.assertEqual([run["result_count"] for run in runs], [0, 0, 0, 84, 1])
        (trial,) = self.json("history", "show", runs[-1]["id"])["results"]
        self.assertEqual(
            (trial["scheme"], trial["note"], trial["starred"]), ("gptq,w4,row,asym,a8", "kept", True)
        )
        self.assertEqual(trial["measured_kl"], trial["measurement"]["kl"])
        self.assertEqual(self.ok("history", "report", *(run["id"] for run in runs)).stdout.count("## Run"), 5)
        added = self.json("eval", "demo", "--eval-tokens", 64)
        self.assertGreater(added["run"], runs[0]["id"])

    def test_the_plan_gives_what_it_gave(self):
        (run,) = self.json("history", "list", "--kind", "eval")["runs"]
        then = self.json("history", "show", run["id"])["evaluation"]
        now = self.json("eval", "demo", "--plan", FIXTURES / "plan.json", "--eval-tokens", 256)
        self.assertEqual((now["layers"], now["bits_per_weight"]), (then["layers"], then["bits_per_weight"]))
        self.assert_close(now["kl"], then["kl"], 1e-3)


class FormatTwo(Workspace):
    def test_the_history_opens_and_its_plan_runs(self):
        self.database.parent.mkdir(parents=True)
        shutil.copy(FIXTURES.with_name("format-2") / "history.db", self.database)
        runs = self.json("history", "list")["runs"]
        self.assertEqual(
            [(run["kind"], run["result_count"]) for run in runs],
            [("plan", 0), ("sweep", 125), ("eval", 0), ("try", 1)],
        )
        for table in ("runs", "trials", "model_scores"):
            self.assertEqual(set(self.sql(f"SELECT precision FROM {table}")), {("f32",)})
        then = self.json("history", "show", runs[2]["id"])["evaluation"]
        self.assertEqual((len(then["worst_tokens"]), then["kl_median"] < then["kl_p99"]), (20, True))
        self.ok("history", "show", runs[0]["id"], "-o", "plan.json")
        then = json.loads((self.folder / "plan.json").read_text())
        now = self.json("eval", "demo", "--plan", "plan.json", "--eval-tokens", 128)
        self.assertEqual((now["layers"], now["bits_per_weight"]), (then["layers"], then["bits_per_weight"]))


class FormatThree(Workspace):
    def setUp(self):
        super().setUp()
        self.fixture = self.folder / "old.db"
        shutil.copy(FIXTURES.with_name("format-3") / "history.db", self.fixture)

    def assert_whole(self):
        runs = self.json("history", "list")["runs"]
        self.assertEqual(
            [(run["kind"], run["result_count"]) for run in runs],
            [("quantize", 0), ("sweep", 42), ("eval", 0), ("try", 1)],
        )
        counts = "count(output_error), count(predicted_kl)"
        self.assertEqual(
            self.sql(f"SELECT precision, sampled_rows, {counts} FROM trials GROUP BY 1, 2 ORDER BY 1"),
            [("bf16", 0, 1, 1), ("f32", 128, 0, 42)],
        )
        self.assertEqual(self.sql("SELECT precision FROM model_scores"), [("f32",)] * 2)
        self.assertEqual(self.ok("history", "report", *(run["id"] for run in runs)).stdout.count("## Run"), 4)
        return runs

    def test_the_history_opens_and_its_plan_runs(self):
        self.database.parent.mkdir(parents=True)
        shutil.copy(self.fixture, self.database)
        evaluated = self.assert_whole()[2]["id"]
        then = self.json("history", "show", evaluated)["evaluation"]
        self.ok("history", "show", evaluated, "-o", "plan.json")
        now = self.json("eval", "demo", "--plan", "plan.json", "--eval-tokens", 128)
        self.assertEqual((now["layers"], now["bits_per_weight"]), (then["layers"], then["bits_per_weight"]))

    def test_the_history_merges(self):
        self.ok("history", "merge", self.fixture)
        self.assert_whole()
