"""A sweep or a quantize in shards, and merging histories."""

import hashlib
import json
import re
import shutil
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing

from harness import PTQLENS, SOURCE, Workspace, figures, random_matrix, write_safetensors
from screen.tmux import attempts, read_proc

TINY = ("--tokens", 64, "--eval-tokens", 32, "--seq-len", 16, "--threads", 1)
SCHEMES = ("--scheme", "w3", "rtn,w4")
COUNTS = ("runs", "results", "measurements", "notes", "stars")
PASSES = r"[.-](curvature\d|gradient|norms|g)-\d"  # cache entries that a backward pass writes


class Merging(Workspace):
    def merge(self, *arguments):
        """The totals of what was added, without the zeros."""
        sources = self.json("history", "merge", *arguments)["sources"]
        return {key: total for key in COUNTS if (total := sum(source[key] for source in sources))}


class Shards(Merging):
    def start(self, *arguments):
        command = [PTQLENS, *map(str, arguments), "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        program = self.enterContext(subprocess.Popen(command, env=self.environment, cwd=self.folder, **pipes))
        self.addCleanup(program.kill)
        return program

    def finish(self, program):
        output, errors = program.communicate(timeout=120)
        self.assertEqual(program.returncode, 0, errors)
        return json.loads(output)

    def check_against_one_run(self, *options):
        sweep = ("sweep", self.family_with_tokenizer("llama"), *TINY, *SCHEMES, *options)
        programs = [self.start(*sweep, "--shard", f"{i}/3", "--db", f"{i}.db") for i in (1, 2, 3)]
        shards = [self.finish(program)["results"] for program in programs]
        single = self.json(*sweep, "--db", "single.db", "--cache", "single")["results"]
        self.assertEqual(sum(map(len, shards)), len(single))
        self.assertEqual(self.merge("1.db", "2.db", "3.db")["runs"], 1)
        self.assertEqual(self.merge("3.db", "1.db", "2.db", "single.db"), {})
        before = self.sql("SELECT * FROM results")
        merged = self.json(*sweep, "--cache", "unused")["results"]
        self.assertEqual(list(map(figures, merged)), list(map(figures, single)))
        same = [option for option in options if option != "--measure"]
        self.ok("plan", *sweep[1 : len(sweep) - len(options)], *same, "--bpw", 16, "-o", "plan.json")
        self.assertEqual(self.sql("SELECT * FROM results"), before)
        labels = [entry["label"] for entry in self.json("cache", "list", "--cache", "unused")["entries"]]
        self.assertEqual([label for label in labels if not label.endswith("its hash")], [])
        return shards

    def test_merged_shards_equal_one_run_and_keep_shared_factors_together(self):
        shards = self.check_against_one_run("--measure", "--embeddings")
        self.assertTrue(all(shards))
        owner = {result["layer"]: i for i, shard in enumerate(shards) for result in shard}
        pairs = [("q_proj", "k_proj"), ("q_proj", "v_proj"), ("gate_proj", "up_proj")]
        for layer in owner:
            for one, other in pairs:
                self.assertEqual(owner[layer], owner[layer.replace(one, other)])

    def test_in_sequence_each_scheme_stays_together(self):
        shards = self.check_against_one_run("--sequential")
        self.assertEqual([len({result["scheme"] for result in shard}) for shard in shards], [1, 1, 0])

    def test_the_first_shard_runs_the_backward_passes_for_all(self):
        def passes():
            """An entry that is written again has another inode."""
            files = self.cache.glob("*.ptqlens-cache")
            return {file.name: file.stat().st_ino for file in files if re.search(PASSES, file.name)}

        schemes = ("--scheme", "w3,fisher", "w4,coupled")
        for family, options in (("qwen3_moe", ()), ("llama", ("--sequential",))):
            with self.subTest(family):
                sweep = ("sweep", self.family_with_tokenizer(family), *TINY, *schemes, *options)
                databases = [f"{family}-{i}.db" for i in (1, 2)]
                first = self.json(*sweep, "--shard", "1/2", "--db", databases[0])["results"]
                before = passes()
                self.assertTrue(any(".norms-" in name for name in before))
                second = self.json(*sweep, "--shard", "2/2", "--db", databases[1])["results"]
                self.assertEqual(passes(), before)
                self.assertTrue(first and second)
                self.assertEqual(self.merge(*databases), {"runs": 1, "results": len(first + second)})
                single = self.json(*sweep, "--db", "single.db", "--cache", "single")["results"]
                self.assertEqual(len(single), len(first + second))
                self.assertEqual(list(map(figures, self.json(*sweep)["results"])), list(map(figures, single)))

    def check_quantize(self, model, name, *options):
        """Gives the shards' results. The card names OUT, so both runs write the same one."""

        def written():
            files = sorted(file for file in (self.folder / "out").rglob("*") if file.is_file())
            contents = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
            shutil.rmtree(self.folder / "out")
            (self.folder / "out").mkdir()
            return contents

        (self.folder / "out").mkdir()
        quantize = ("quantize", model, *TINY, *options, "-o", f"out/{name}")
        programs = [self.start(*quantize, "--shard", f"{i}/3", "--db", f"{i}.db") for i in (1, 2, 3)]
        counts = [self.finish(program)["shard"]["result_count"] for program in programs]
        self.assertTrue(all(counts))
        self.assertEqual(written(), {})
        self.assertEqual(self.merge("1.db", "2.db", "3.db"), {"runs": 1, "results": sum(counts)})
        scored = self.sql("SELECT layer, scheme FROM results")
        self.ok(*quantize)
        self.assertEqual(self.sql("SELECT layer, scheme FROM results"), scored)
        merged = written()
        self.ok(*quantize, "--db", "single.db", "--cache", "single")
        self.assertEqual(merged, written())
        self.assertTrue(any(file.endswith((".gguf", ".safetensors")) for file in merged))
        self.assertEqual(self.merge("single.db").get("results"), None)
        return scored

    def test_a_gguf_from_shards_is_a_single_runs(self):
        scored = self.check_quantize(self.first_blocks_of_demo(1), "m.gguf", "--effort", "plain")
        self.assertIn("model.embed_tokens", {layer for layer, _ in scored})

    def test_a_folder_with_experts_from_shards_is_a_single_runs(self):
        model = self.family_with_tokenizer("glm4_moe")
        scored = self.check_quantize(model, "m", "--bpw", 12, "--effort", "tuned")
        experts = {layer for layer, scheme in scored if ".experts." in layer and "fisher" in scheme}
        by_stack = Counter(re.sub(r"experts\.\d+", "", layer) for layer in experts)
        self.assertEqual(set(by_stack.values()), {8})  # a sample of the 9

    def test_a_card_does_not_depend_on_the_order_in_which_results_arrived(self):
        model = self.family_with_tokenizer("mixtral")
        self.check_quantize(model, "m", "--bpw", 14, "--embeddings", "--target", "transformers")

    def test_work_is_balanced_by_size_and_one_history_holds_one_run(self):
        rows = {"a": 64, "b": 192, "c": 64, "d": 64}
        tensors = {f"{name}.weight": [[1.0, 2.0]] * count for name, count in rows.items()}
        sweep = ("sweep", write_safetensors(self.folder / "m.safetensors", tensors), "--scheme", "rtn")
        programs = [self.start(*sweep, "--shard", f"{i}/2") for i in (1, 2)]
        layers = [[result["layer"] for result in self.finish(program)["results"]] for program in programs]
        self.assertEqual(layers, [["b"], ["a", "c", "d"]])
        self.assertEqual(self.sql("SELECT result_count FROM run_list"), [(4,)])

    def test_shards_wait_for_the_one_that_calibrates_until_it_dies(self):
        def shard(number):
            sweep = ("sweep", "demo", *TINY, "--tokens", 1024, "--scheme", "rtn", "--layer", "o_proj")
            return (*sweep, "--shard", f"{number}/3", "--db", f"{number}.db")

        def entries():
            return {file.name: file.stat().st_ino for file in self.cache.glob("*-[0-9]*.ptqlens-cache")}

        holder = self.start_and_stop("hidden-1", *shard(1))
        cancelled, patient = self.start(*shard(2)), self.start(*shard(3))
        for program in (cancelled, patient):
            # Waiting for its turn is a shard's only sleep.
            self.assertTrue(any("nanosleep" in read_proc(f"{program.pid}/wchan") for _ in attempts()))
        cancelled.terminate()
        self.assertIn(b"cancelled", cancelled.communicate(timeout=120)[1])
        self.assertIsNone(patient.poll())
        holder.kill()
        self.assertEqual(len(self.finish(patient)["results"]), 2)
        before = entries()
        self.assertEqual(len(self.finish(self.start(*shard(1)))["results"]), 2)
        self.assertEqual(entries(), before)

    def test_wrong_usage(self):
        cases = {
            "0/4": "from 1 to 4",
            "5/4": "from 1 to 4",
            "1/0": "N of",
            "1/257": "256",
            "2": "I/N",
            "/4": "I of",
        }
        for shard, words in cases.items():
            self.refused(["sweep", "demo", "--shard", shard], words, status=2)
        self.refused(["sweep", "demo", "--shard", "1/2", "--measure", "--top", 3], "merge", status=2)
        self.refused(["plan", "demo", "--shard", "1/2"], "does not take --shard", status=2)
        for goal in (("--preset", "Q8_0"), ("--scheme", "q8_0"), ("--plan", "plan.json")):
            words = ["quantize", "demo", *goal, "--sequential", "--shard", "1/2", "-o", "m.gguf"]
            self.refused(words, "budget", status=2)
        self.refused(["quantize", "demo", "--size", "1kB", "--shard", "1/2", "-o", "m.gguf"], "no plan fits")


class Waiting(Workspace):
    def test_idle_threads_spin_briefly_unless_the_user_chooses(self):
        chosen = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT")
        plain = {name: value for name, value in self.environment.items() if name not in chosen}
        plain["OMP_DISPLAY_ENV"] = "verbose"
        cases = (({}, 1000), ({"OMP_WAIT_POLICY": "passive"}, 0), ({"GOMP_SPINCOUNT": "77"}, 77))
        for settings, spins in cases:
            shown = self.ok("--version", env=plain | settings).stderr
            if "GOMP_" not in shown:
                self.skipTest("the OpenMP runtime is not libgomp")
            self.assertEqual(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", shown), [str(spins)])


class Merge(Merging):
    def setUp(self):
        super().setUp()
        tensors = {
            f"{n}.{part}": random_matrix(8, 4, n + part) for n in "abc" for part in ("weight", "input")
        }
        self.model = write_safetensors(self.folder / "m.safetensors", tensors)

    def sweep(self, shard, database):
        return self.json("sweep", self.model, *SCHEMES, "--shard", shard, "--db", database)["results"]

    def test_a_source_that_has_grown_overlaps_or_was_merged_itself(self):
        source = "odd ?#% name.db"
        first = self.sweep("1/3", source)[0]
        self.assertEqual(self.merge(source), {"runs": 1, "results": 2})
        self.sweep("2/3", source)
        self.ok("history", "note", first["id"], "theirs", "--db", source)
        self.ok("history", "star", first["run"], "--db", source)
        self.ok("history", "note", first["id"], "ours")
        self.assertEqual(self.merge(source), {"results": 2, "notes": 1, "stars": 1})
        self.assertEqual(self.sql("SELECT note FROM results WHERE note NOT NULL"), [("ours; theirs",)])
        self.sweep("1/1", "whole.db")
        self.merge(source, "whole.db", "--db", "both.db")
        self.assertEqual(self.merge("both.db"), {"results": 2})
        self.assertEqual(self.merge(source, "whole.db", "both.db"), {})

    def test_notes_are_neither_lost_nor_repeated(self):
        cases = (
            ("good", "not good", "good; not good"),
            ("not good", "good", "not good; good"),
            ("a; b", "b; a", "a; b"),
            ("b", "a; b", "a; b"),
            ("a; b", "a; c", "a; b; c"),
            ("100%;", "_ é", "100%;; _ é"),
        )
        self.sweep("1/1", "source.db")
        self.merge("source.db")
        with closing(sqlite3.connect(self.folder / "source.db", isolation_level=None)) as source:
            layers = source.execute("SELECT layer, scheme FROM results ORDER BY id").fetchall()
            update = "UPDATE results SET note = ? WHERE layer = ? AND scheme = ?"
            for (ours, theirs, _), key in zip(cases, layers, strict=True):
                self.sql(update, ours, *key)
                source.execute(update, (theirs, *key))
            self.sql("UPDATE runs SET note = 'good'")
            source.execute("UPDATE runs SET note = 'not good'")
        self.assertEqual(self.merge("source.db"), {"notes": 6})
        self.assertEqual(self.merge("source.db"), {})
        notes = [note for (note,) in self.sql("SELECT note FROM results ORDER BY id")]
        self.assertEqual(notes, [joined for _, _, joined in cases])
        self.assertEqual(self.sql("SELECT note FROM runs"), [("good; not good",)])
        self.merge(self.database, "--db", "source.db")
        self.assertEqual(self.merge("source.db"), {})

    def test_many_runs_of_one_model_arrive_once_and_leave_the_schema_as_it_was(self):
        self.ok("try", self.model, "a", *SCHEMES, "--db", "many.db")
        same = "model, model_hash, seed, sequential, target, identity, version, kernel, threads"
        with closing(sqlite3.connect(self.folder / "many.db", isolation_level=None)) as source:
            source.execute(
                "WITH RECURSIVE n (i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n WHERE i < 399)"
                f" INSERT INTO runs (id, time, kind, request, {same})"
                " SELECT i, datetime(i / 100, 'unixepoch'), iif(i % 2, 'try', 'sweep'),"
                f" iif(i % 2, NULL, json_array('--top', '' || i)), {same} FROM n, runs"
            )
            schema = source.execute("SELECT name, sql FROM sqlite_schema").fetchall()
        self.assertEqual(self.merge("many.db"), {"runs": 301, "results": 2})
        self.assertEqual(self.merge("many.db"), {})
        self.assertEqual(self.sql("SELECT name, sql FROM sqlite_schema"), schema)

    def test_runs_of_the_same_second_stay_apart(self):
        for layer, database in (("a", "x.db"), ("a", "x.db"), ("b", "y.db")):
            self.ok("try", self.model, layer, *SCHEMES, "--db", database)
            with closing(sqlite3.connect(self.folder / database)) as connection, connection:
                connection.execute("UPDATE runs SET time = '2026-03-14T09:30:00Z'")
        self.assertEqual(self.merge("x.db", "y.db"), {"runs": 3, "results": 6})
        self.assertEqual(self.merge("y.db", "x.db"), {})

    def test_every_kind_of_run_arrives_whole_and_the_source_is_untouched(self):
        (self.folder / "old").mkdir()
        source = self.folder / "old" / "history.db"
        shutil.copy(SOURCE / "tests" / "data" / "format-1" / "history.db", source)
        content = source.read_bytes()
        self.merge(source)
        self.assertEqual(self.merge(source), {})
        self.assertEqual((list(source.parent.iterdir()), source.read_bytes()), ([source], content))
        with closing(sqlite3.connect(source)) as connection:
            for table in ("runs", "results", "measurements", "evaluations", "plans", "run_summaries"):
                theirs = connection.execute(f"SELECT * FROM {table}")
                kept = [c[0] not in ("id", "run", "result") for c in theirs.description]
                columns = ", ".join(c[0] for c in theirs.description)  # later formats have more
                expected, actual = (
                    sorted(
                        repr([value for value, keep in zip(row, kept, strict=True) if keep]) for row in rows
                    )
                    for rows in (theirs, self.sql(f"SELECT {columns} FROM {table}"))
                )
                self.assertTrue(expected, table)
                self.assertEqual(actual, expected, table)

    def test_a_source_in_use_gives_its_latest_and_other_kernels_are_named(self):
        self.sweep("1/3", "open.db")
        with closing(sqlite3.connect(self.folder / "open.db", isolation_level=None)) as connection:
            connection.execute("UPDATE runs SET kernel = 'another'")
            self.assertIn("will not reuse 2 results", self.ok("history", "merge", "open.db").stderr)

    def test_a_bad_source_is_refused_before_any_change(self):
        self.sweep("1/3", "good.db")
        self.ok("history", "list")
        shutil.copy(self.folder / "good.db", self.folder / "newer.db")
        for name, statement in (("newer.db", "PRAGMA user_version = 99"), ("other.db", "CREATE TABLE t (x)")):
            with closing(sqlite3.connect(self.folder / name)) as connection:
                connection.execute(statement)
        (self.folder / "empty.db").touch()
        (self.folder / "link.db").symlink_to(self.database)
        causes = {"newer.db": "newer ptqlens", "other.db": "not a ptqlens", "empty.db": "is empty"}
        causes |= {"link.db": "into itself", "missing.db": "No such file", "data": "not a regular file"}
        for name, cause in (causes | {self.model: "not a database"}).items():
            self.refused(["history", "merge", "good.db", name], name, cause)
        self.assertEqual(self.sql("SELECT * FROM runs"), [])

    def test_a_failure_midway_adds_nothing_of_that_source(self):
        self.sweep("1/1", "source.db")
        self.ok("history", "list")
        self.sql(
            "CREATE TRIGGER t BEFORE INSERT ON results WHEN new.layer = 'a'"
            " BEGIN SELECT raise(FAIL, 'no room'); END"
        )
        self.refused(["history", "merge", "source.db"], "no room")
        self.assertEqual(self.sql("SELECT * FROM runs"), [])
