"""The Model view's provisional ranking."""

import re

from harness import SOURCE
from screen.test_layer_view import ScreenTest


class ProvisionalTest(ScreenTest):
    def test_a_labelled_ranking_comes_first_and_leaves_nothing_behind(self):
        # So much text makes the sweep long, and the limit on files keeps it from ever getting a result.
        text = self.folder / "long.txt"
        text.write_text((SOURCE / "data/text/calibration.txt").read_text() * 16)
        self.wrapper = ["prlimit", "--fsize=8000000"]
        self.terminal.resize(80, 50)
        self.start("demo", "--calib", text, "--tokens", "all", "--threads", "1")
        self.terminal.wait_for("2 Model")
        self.terminal.press("2")
        self.terminal.wait_for(r"(?s)0 of 42 layers.*\n ~ provisional for 42 layers, from 2048 tokens")
        screen = self.terminal.wait_until_idle()
        rows = re.findall(r"^ [ ▸] (\d \S+_proj) +~(\S+)", screen, re.MULTILINE)
        values = [float(value) for _, value in rows]
        self.assertGreater(len(set(values)), 10, screen)
        self.assertEqual(values, sorted(values, reverse=True))
        self.assertIn(f"▸ {rows[0][0]}", screen)
        self.assertEqual(self.sql("SELECT count(*) FROM results WHERE predicted_kl IS NOT NULL"), [(0,)])
        entries = {path.name.split(".")[1] for path in self.cache.rglob("*.ptqlens-cache")}
        self.assertLessEqual(entries, {"ids", "contents", "content-hash"})

        self.terminal.press("-")
        self.terminal.wait_for(r"(?s)gptq,w3.*~ provisional for 42 layers")
        worse = self.terminal.wait_for_match(rf"{rows[0][0]} +~(\S+)")
        self.assertGreater(float(worse[1]), 2 * values[0])
