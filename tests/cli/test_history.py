"""The history database and the cache folder."""

import subprocess

from harness import PTQLENS, SMALL, Workspace, random_matrix, write_safetensors


class History(Workspace):
    def layer_file(self, seed=1):
        tensors = {"fc.weight": random_matrix(8, 16, seed), "fc.input": random_matrix(64, 16, seed + 1)}
        return write_safetensors(self.folder / "it's.safetensors", tensors)

    def test_a_trial_is_recorded_with_what_reproduces_it(self):
        options = ("--scheme", "W3,G32", "--scheme", "rtn", "--seed", 7)
        results = self.json("try", "demo", "0.mlp.up", *SMALL, *options)["results"]
        (run,) = self.json("history", "list")["runs"]
        self.assertEqual((run["kind"], run["model"], run["note"]), ("try", "demo", None))
        shown = self.json("history", "show", run["id"])
        results = [{**result, "starred": False, "note": None} for result in results]
        self.assertEqual(shown["results"], results)
        self.assertEqual(results[0]["scheme"], "gptq,w3,g32,asym")
        self.assertEqual((shown["seed"], shown["tokens"], shown["seq_len"]), (7, 1024, 128))
        self.assertRegex(shown["model_hash"] + shown["calibration_hash"], "^[0-9a-f]{64}$")
        self.assertIn(shown["version"], self.ok("--version").stdout)
        self.assertEqual(self.json("history", "show", results[1]["id"])["results"], results[1:])
        self.assertEqual(self.sql("PRAGMA journal_mode"), [("wal",)])
        self.assertEqual(
            self.sql("SELECT * FROM pragma_application_id, pragma_user_version"), [(0x5054514C, 3)]
        )
        self.refused(["history", "show", 99], "99")

    def test_an_evaluation_is_recorded(self):
        result = self.json("eval", "demo", *SMALL, "--scheme", "rtn", "--layer", "5.mlp.up")
        stored = self.json("history", "show", result["run"])["evaluation"]
        self.assertEqual((stored["kl"], stored["layers"]), (result["kl"], result["layers"]))

    def test_a_changed_file_is_noticed(self):
        def error(seed, *options):
            command = ("try", self.layer_file(seed), "fc", "--scheme", "gptq", *options)
            return self.json(*command)["results"][0]["output_error"]

        self.assertNotEqual(error(1), error(5))
        self.assertEqual(error(5), error(5, "--cache", "other"))

    def test_programs_share_a_new_database(self):
        command = [PTQLENS, "try", self.layer_file(), "fc", "--scheme", "w2", "w3", "w4"]
        programs = [
            subprocess.Popen(command, env=self.environment, stdout=subprocess.DEVNULL) for _ in range(6)
        ]
        self.assertEqual([program.wait() for program in programs], [0] * 6)
        self.assertEqual(self.sql("SELECT count(*), count(DISTINCT run) FROM results"), [(18, 6)])

    def test_other_databases_are_left_untouched(self):
        self.ok("history", "list")
        for change, cause in (
            ("user_version = 99", "newer"),
            ("application_id = 5", "not a ptqlens history"),
        ):
            self.sql(f"PRAGMA {change}")
            before = self.database.read_bytes()
            self.refused(["try", self.layer_file(), "fc", "--scheme", "rtn"], self.database, cause)
            self.assertEqual(self.database.read_bytes(), before)

    def test_clearing_the_cache_spares_other_files(self):
        self.ok("try", self.layer_file(), "fc", "--scheme", "gptq")
        self.assertEqual(
            self.json("cache", "list")["bytes"], sum(f.stat().st_size for f in self.cache.iterdir())
        )
        (self.cache / "notes.txt").write_text("mine")
        self.assertGreater(self.json("cache", "clear")["bytes"], 0)
        self.assertEqual({file.name for file in self.cache.iterdir()}, {"notes.txt", "ptqlens.lock"})
