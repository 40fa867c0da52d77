"""What the command-line and screen tests share: the program, a scratch folder, safetensors files."""

import functools
import json
import os
import random
import shutil
import sqlite3
import string
import struct
import subprocess
import tempfile
import unittest
from contextlib import closing
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
PTQLENS = os.environ.get("PTQLENS", str(SOURCE / "build" / "ptqlens"))
DEMO = SOURCE / "data" / "demo" / "model"
FAULTS = Path(PTQLENS).parent / "tests" / "libfaults.so"
LEAKS = SOURCE / "tests" / "faults" / "leaks.txt"
SMALL = ("--tokens", "1024", "--eval-tokens", "512", "--seq-len", "128")


def write_raw_safetensors(path, tensors):
    """tensors: {name: (dtype, shape, bytes)}"""
    header, offset = {}, 0
    for name, (dtype, shape, data) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [offset, offset + len(data)]}
        offset += len(data)
    text = json.dumps(header).encode()
    body = b"".join(data for _, _, data in tensors.values())
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + body)
    return path


def read_raw_safetensors(path):
    content = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    return {
        name: (t["dtype"], t["shape"], content[start + t["data_offsets"][0] : start + t["data_offsets"][1]])
        for name, t in header.items()
    }


def write_safetensors(path, tensors):
    """tensors: {name: a list of numbers, or a list of rows}, stored as F32."""
    raw = {}
    for name, value in tensors.items():
        is_matrix = isinstance(value[0], list)
        flat = [x for row in value for x in row] if is_matrix else value
        shape = [len(value), len(value[0])] if is_matrix else [len(value)]
        raw[name] = ("F32", shape, struct.pack(f"<{len(flat)}f", *flat))
    return write_raw_safetensors(path, raw)


def random_matrix(rows, columns, seed):
    source = random.Random(seed)
    return [[source.gauss(0, 1) for _ in range(columns)] for _ in range(rows)]


@functools.cache
def sanitized():
    return any(mark in Path(PTQLENS).read_bytes() for mark in (b"__asan_init", b"__tsan_init"))


def figures(result):
    return {key: value for key, value in result.items() if key not in ("id", "run", "seconds")}


class Workspace(unittest.TestCase):
    """Each test gets a folder with its own history and cache, and no network."""

    shares_cache = False  # among the tests of a class, where none of them looks at the cache

    @classmethod
    def setUpClass(cls):
        cls.shared = Path(tempfile.mkdtemp(prefix="ptqlens-test-"))
        cls.addClassCleanup(shutil.rmtree, cls.shared)

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ptqlens-test-"))
        self.addCleanup(shutil.rmtree, self.folder)
        self.database = self.folder / "data" / "ptqlens" / "history.db"
        self.cache = (self.shared if self.shares_cache else self.folder) / "cache" / "ptqlens"
        self.environment = {
            **os.environ,
            "XDG_DATA_HOME": str(self.folder / "data"),
            "XDG_CACHE_HOME": str(self.cache.parent),
            "XDG_STATE_HOME": str(self.folder / "state"),
            "HF_HOME": str(self.folder / "hub"),
            "HF_HUB_OFFLINE": "1",
            "PTQLENS_BF16_KERNEL": "none",  # so that quantize has the same default on every CPU
        }

    def call(self, *arguments, **options):
        command = [PTQLENS, *map(str, arguments)]
        options.setdefault("env", self.environment)
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **options)
        # A sanitizer's exit status is that of a refusal.
        self.assertNotRegex(done.stderr, r"ERROR: \w+Sanitizer|: runtime error: ")
        return done

    def ok(self, *arguments, **options):
        done = self.call(*arguments, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done

    def json(self, *arguments, **options):
        return json.loads(self.ok(*arguments, "--json", **options).stdout)

    def refused(self, arguments, *words, status=1):
        """The command fails with one line that holds all the words. Gives that line."""
        done = self.call(*arguments)
        self.assertEqual((done.returncode, done.stdout), (status, ""), done.stderr)
        self.assertEqual(done.stderr.count("\n"), 1, done.stderr)
        for word in words:
            self.assertIn(str(word), done.stderr)
        return done.stderr

    def with_fault(self, **settings):
        # The library goes before ASan's, to which it hands the allocations that succeed.
        sanitizer = self.environment.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        preloaded = {"LD_PRELOAD": str(FAULTS), "ASAN_OPTIONS": sanitizer}
        preloaded["LSAN_OPTIONS"] = f"suppressions='{LEAKS}':print_suppressions=0"
        return self.environment | preloaded | {k: str(v) for k, v in settings.items()}

    def start_and_stop(self, entry, *arguments):
        """Gives the program, stopped just before it puts that entry in the cache. SIGCONT resumes it."""
        command, environment = [PTQLENS, *map(str, arguments)], self.with_fault(FAULT_STOP=f".{entry}.")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        program = self.enterContext(subprocess.Popen(command, cwd=self.folder, env=environment, **quiet))
        self.addCleanup(program.kill)
        change = os.waitid(os.P_PID, program.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.assertEqual(change.si_code, os.CLD_STOPPED)
        return program

    def assert_close(self, actual, expected, share, what=None):
        self.assertAlmostEqual(actual, expected, delta=abs(expected) * share, msg=what)

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.database, timeout=120)) as connection, connection:
            return connection.execute(statement, values).fetchall()

    def copy_demo(self, name="model", **settings):
        folder = Path(shutil.copytree(DEMO, self.folder / name))
        config = folder / "config.json"
        config.write_text(json.dumps({**json.loads(config.read_text()), **settings}))
        return folder

    def first_blocks_of_demo(self, count):
        """A whole checkpoint that is quicker to sweep."""
        folder = self.copy_demo("demo-cut", num_hidden_layers=count)
        tensors = read_raw_safetensors(folder / "model.safetensors")
        blocks = tuple(f"model.layers.{block}." for block in range(count))
        kept = {name: t for name, t in tensors.items() if ".layers." not in name or name.startswith(blocks)}
        write_raw_safetensors(folder / "model.safetensors", kept)
        return folder

    def in_float32(self, source):
        """A copy whose BF16 tensors are F32, so that nothing folded into them is rounded."""
        folder = shutil.copytree(source, self.folder / f"{source.name}-f32")
        for file in folder.glob("*.safetensors"):
            tensors = read_raw_safetensors(file)
            for name, (dtype, shape, data) in tensors.items():
                if dtype == "BF16":
                    wide = bytearray(2 * len(data))
                    wide[2::4], wide[3::4] = data[::2], data[1::2]
                    tensors[name] = ("F32", shape, bytes(wide))
            write_raw_safetensors(file, tensors)
        return folder

    def assert_fold_is_neutral(self, family, folder, *options):
        """What remains is the rounding of the folded weights to their stored type. Some fixtures amplify
        that, as by a change of routing, so they run in F32, under a limit to match."""
        amplifies = any(part in family for part in ("moe", "mixtral", "gemma4", "qwen3_5", "ministral3"))
        answer = self.json("eval", self.in_float32(folder) if amplifies else folder, *options)
        self.assertLess(answer["kl"], 1e-6 if amplifies else 1e-4)
        return answer

    def family_with_tokenizer(self, family):
        """A small random checkpoint, with a tokenizer that knows the letters and drops the rest."""
        folder = Path(shutil.copytree(SOURCE / "tests" / "data" / "family" / family, self.folder / family))
        tokenizer = json.loads((DEMO / "tokenizer.json").read_text())
        tokenizer["added_tokens"] = []
        tokenizer["model"].update(vocab={c: i for i, c in enumerate(string.ascii_letters)}, merges=[])
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
        return folder
