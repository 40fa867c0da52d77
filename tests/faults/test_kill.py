"""kill -9 at seeded moments: half of them just before a change to a file, half by the clock."""

import hashlib
import json
import shutil
import signal
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from faults.support import LEAN, QUANTIZE, SWEEP, TEXT, FaultTest, contents, moments, scores
from harness import PTQLENS

KINDS = 4


class Hub(BaseHTTPRequestHandler):
    """Serves server.files slowly, as any model."""

    def do_HEAD(self):
        body = self.server.files.get(self.path.rpartition("/")[2])
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.send_response(404 if body is None else 206 if start else 200)
        body = body or b""
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body) - start))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.end_headers()
        return body[start:]

    def do_GET(self):
        with suppress(ConnectionError):
            body = self.do_HEAD()
            for at in range(0, len(body), 1000):
                self.wfile.write(body[at : at + 1000])
                time.sleep(0.002)

    def log_message(self, *words):
        pass


class Killed(FaultTest):
    def kills(self, command, reset, meanwhile=lambda: None):
        """Yields after each kill. A run that ends before its moment does not count."""
        reset()
        changes = self.count_chances(command)[0]
        reset()
        seconds, done = self.seconds(command), 0
        while done < moments(16) // KINDS:
            reset()
            at = self.random.randint(1, changes) if done % 2 else 0
            with subprocess.Popen(
                [PTQLENS, *map(str, command)],
                env=self.with_fault(FAULT_KILL=at) if at else self.environment,
                cwd=self.folder,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            ) as program:
                if not at:
                    time.sleep(self.random.uniform(0, seconds))
                    meanwhile()
                    program.kill()
            self.assertIn(program.returncode, (0, -signal.SIGKILL))
            if program.returncode:
                done += 1
                self.assert_sound_history()
                yield
            elif not at:
                seconds *= 0.9

    def forget(self, *names):
        for name in names:
            shutil.rmtree(self.folder / name, ignore_errors=True)

    def stored(self):
        runs = self.json("history", "list")["runs"]
        return [result for run in runs for result in self.json("history", "show", run["id"])["results"]]

    def test_sweeps(self):
        expected, shown = scores(self.json(*SWEEP)), []

        def reset():
            self.forget("data", "cache")
            shown[:] = self.json("try", "llama", "0.mlp.up", *TEXT, "--scheme", "rtn")["results"]
            self.forget("cache")

        def look():
            shown.extend(
                {"id": i, "output_error": e} for i, e in self.sql("SELECT id, output_error FROM results")
            )

        for _ in self.kills(SWEEP, reset, look):
            kept = {result["id"]: result["output_error"] for result in self.stored()}
            for result in shown:
                self.assert_close(kept[result["id"]], result["output_error"], 1e-10)
            self.assertEqual(scores(self.json(*SWEEP)), expected)
            self.assertEqual(len(self.stored()), len(expected) + 1)

    def test_exports(self):
        self.ok(*self.export_command(2, "earlier"))
        self.ok(*self.export_command(3, "whole"))
        earlier, whole = contents(self.folder / "earlier"), contents(self.folder / "whole")
        command, out = self.export_command(3), self.folder / "out"

        def reset():
            self.forget("data", "cache", "out")
            shutil.copytree(self.folder / "earlier", out)

        for _ in self.kills(command, reset):
            self.assertTrue(contents(out) in (earlier, whole))
            self.ok(*command)
            self.assertTrue(contents(out) == whole)
            self.assertEqual(list(self.folder.glob("out*")), [out])

    def check_quantize(self, *options):
        command, out = (*QUANTIZE, *options, "--threads", 1, "--force"), self.folder / "out"
        self.ok(*command)
        whole = contents(out)
        for _ in self.kills(command, lambda: self.forget("data", "cache", "out")):
            self.assertTrue(not out.exists() or contents(out) == whole)
            self.ok(*command)
            self.assertTrue(contents(out) == whole)
            self.assertEqual(list(self.folder.glob("out*")), [out])

    def test_quantize(self):
        self.check_quantize()

    def test_lean_quantize(self):
        self.assert_lean((*QUANTIZE, *LEAN))
        self.forget("data", "cache", "out")
        self.check_quantize(*LEAN)

    def test_downloads(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
        server.files = {n: body for n, body in contents(self.model).items() if not n.startswith("expected")}
        server.handle_error = lambda *_: None  # its clients get killed
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.environment.pop("HF_HUB_CACHE", None)
        self.environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
        self.environment |= {"HF_HUB_OFFLINE": "0", "HF_TOKEN": ""}
        command, layers = ("layers", "some/model", "--json"), self.json("layers", "llama")["layers"]

        def snapshot():
            return {path.name: path.read_bytes() for path in self.folder.glob("hub/hub/*/snapshots/*/*")}

        for _ in self.kills(command, lambda: self.forget("hub")):
            self.assertTrue(snapshot().items() <= server.files.items())
            offline = self.call(*command, env={**self.environment, "HF_HUB_OFFLINE": "1"})
            self.assertTrue(
                snapshot() == server.files if offline.returncode == 0 else "cache" in offline.stderr
            )
            self.assertEqual(json.loads(self.ok(*command).stdout)["layers"], layers)
            self.assertTrue(snapshot() == server.files)

    def test_merges(self):
        sources = [f"{number}.db" for number in (1, 2, 3)]
        counts = [
            len(self.json(*SWEEP, "--shard", f"{name[0]}/3", "--db", name)["results"]) for name in sources
        ]
        before = [(self.folder / name).read_bytes() for name in sources]
        command = ("history", "merge", *sources)
        self.ok(*command)
        expected = self.stored()
        for _ in self.kills(command, lambda: self.forget("data")):
            self.assertIn(len(self.stored()), [sum(counts[:whole]) for whole in range(4)])
            self.ok(*command)
            self.assertEqual(self.stored(), expected)
            self.assertTrue([(self.folder / name).read_bytes() for name in sources] == before)
