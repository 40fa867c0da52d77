"""Calibration and held-out files in the forms that people have, and the files beside a tokenizer."""

import json
import shlex
import shutil

from harness import SMALL, SOURCE, Workspace

PARTS = ["Why is the ferry late?", "Fog, café crowds and 渡船.", "When will it sail?", "At 10:45."]
JOINED = "\n\n".join(PARTS)
PAIRS = [PARTS[:2], PARTS[2:]]
TRY = ("0.mlp.up", "--scheme", "rtn")
LOST = "no chat token"


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def chat(pair, role="role", content="content"):
    return [{role: who, content: text} for who, text in zip(("user", "assistant"), pair, strict=True)]


class Texts(Workspace):
    def write(self, name, content):
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def ids(self, *arguments, **options):
        return self.json("tokenize", "demo", "--text", *arguments, **options)["ids"]

    def model_with(self, **config):
        folder = self.copy_demo()
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
        return folder

    def calibration(self, model, *arguments):
        self.ok("try", model, *TRY, *arguments)
        return self.sql("SELECT calibration_hash, tokens FROM runs ORDER BY id")[-1]


class Forms(Texts):
    def test_each_form_gives_the_plain_text(self):
        wanted = self.ids(self.write("plain.txt", JOINED))
        texts = [{"id": 2**64 - 1, "text": part} for part in PARTS]
        picture = {"type": "image_url", "image_url": {"url": "ferry.png"}}
        forms = {
            "text.jsonl": lines(texts),
            "WINDOWS.JSONL": "\ufeff" + lines(texts).replace("\n", "\r\n\r\n"),
            "array.json": json.dumps(texts, indent=2),
            "array.txt": json.dumps(PARTS),
            "unnamed": lines(texts),
            "sparse.ndjson": lines(
                [{"text": ""}, {"text": None}, *({**row, "input_ids": None} for row in texts)]
            ),
            "chat.jsonl": lines({"messages": chat(pair)} for pair in PAIRS),
            "bare-chat.jsonl": lines(chat(pair) for pair in PAIRS),
            "parts.jsonl": lines(
                {"messages": [{"role": "user", "content": [picture, {"type": "text", "text": part}]}]}
                for part in PARTS
            ),
            "sharegpt.json": json.dumps([{"conversations": chat(pair, "from", "value")} for pair in PAIRS]),
            "alpaca.json": json.dumps([{"output": b, "input": "", "instruction": a} for a, b in PAIRS]),
            "ids.jsonl": lines([{"input_ids": wanted[:5], "text": "unread"}, wanted[5:]]),
            "padded.jsonl": lines(
                [{"input_ids": [[7, *wanted]], "attention_mask": [[0] + [1] * len(wanted)]}]
            ),
        }
        for name, content in forms.items():
            with self.subTest(name):
                self.assertEqual(self.ids(self.write(name, content)), wanted)
                self.assertEqual(self.ids("-", input=content), wanted)
        bodies = self.write("body.jsonl", lines({"text": "unread", "body": part} for part in PARTS[1:]))
        self.assertEqual(self.ids(self.write("first.txt", PARTS[0]), bodies, "--field", "body"), wanted)

    def test_text_that_only_starts_like_json_is_plain(self):
        for text in ("[1] A footnote.", '{"a": 1} is an object', '["a", "b"] is a list', "{ x++; }"):
            ids = self.ids(self.write("plain.txt", text))
            self.assertEqual(ids, self.ids(self.write("quoted.jsonl", lines([{"text": text}]))))

    def test_a_bad_row_is_refused_with_its_place(self):
        good = '{"text": "a"}\n\n'
        for content, *words in (
            (good + '{"text": "b"\n' + good, "line 3", "not valid JSON"),
            (good + '{"body": "b", "n": 1}', "line 3", "--field", "body, n"),
            (good + '{"text": 5}', "line 3", '"text"'),
            (good + '{"messages": [{"role": "user"}]}', "line 3", '"content"'),
            (good + '{"input_ids": [1, 2048]}', "line 3", "id 2048"),
            (good + '{"input_ids": [1, -100]}', "line 3", "item 2"),
            (good + '{"input_ids": "1 2"}', "line 3", "token ids"),
            (good.encode() + b'{"text": "caf\xe9"}', "line 3", "UTF-8"),
            ('[{"text": "a"},\n{"text":\n b}]', "line 3, row 2"),
            ('[{"text": "a"}\n', "line 2", "] after row 1"),
            ("[]", "empty"),
        ):
            self.refused(
                ["tokenize", "demo", "--text", self.write("bad.jsonl", content)], "bad.jsonl", *words
            )
        self.write("good.jsonl", good)
        self.refused(["tokenize", "demo", "--text", "good.jsonl", "--field", "body"], "line 1", '"body"')


class Runs(Texts):
    def test_the_field_follows_plans_and_the_history(self):
        self.write("rows.jsonl", lines({"text": "unread", "the body": part} for part in PARTS))
        self.ok(
            "plan", "demo", "--base", "rtn", "--calib", "rows.jsonl", "--field", "the body", "-o", "p.json"
        )
        run = self.sql("SELECT id FROM runs WHERE kind = 'plan'")[0][0]
        self.assertIn(shlex.join(["--field", "the body"]), self.ok("history", "show", run).stdout)
        self.ok("eval", "demo", "--plan", "p.json", "--eval-tokens", 64)
        plain, _ = self.calibration("demo", "--calib", self.write("plain.txt", JOINED))
        self.assertEqual(
            self.sql("SELECT calibration_hash, field FROM runs WHERE kind = 'eval'"), [(plain, "the body")]
        )

    def test_standard_input_is_read_once(self):
        self.refused(["eval", "demo", "--calib", "-", "--text", "-"], "only once", status=2)
        self.ok("plan", "demo", "--base", "rtn", "--calib", "-", "-o", "p.json", input=JOINED)
        again = ["eval", "demo", "--plan", "p.json", "--eval-tokens", 64]
        self.refused(again, "p.json", "standard input", "--calib")
        notes = self.ok(*again, "--calib", "-", input=JOINED).stderr
        self.assertNotRegex(notes, "overrides|not those of")

    def test_bos_is_not_added_twice(self):
        model = self.model_with(add_bos_token=True, bos_token="<|endoftext|>")
        rows = [[0, *range(start, start + 7)] for start in (10, 20, 30)]
        self.write("led.jsonl", lines({"input_ids": row} for row in rows))
        self.write("bare.jsonl", lines({"input_ids": row[1:]} for row in rows))
        wanted = self.calibration(model, "--calib", "led.jsonl", "--seq-len", 8, "--bos", "none")
        self.assertEqual(wanted[1], 24)
        for name, bos in (("led", "each"), ("led", "once"), ("bare", "each")):
            self.assertEqual(
                self.calibration(model, "--calib", f"{name}.jsonl", "--seq-len", 8, "--bos", bos), wanted
            )

    def test_a_chat_model_without_its_tokens_is_warned_of(self):
        self.assertNotIn(LOST, self.ok("try", "demo", *TRY, *SMALL).stderr)
        model = self.model_with(chat_template="{{ messages[0].content }}<|endoftext|>")
        self.assertRegex(self.ok("try", model, *TRY, *SMALL).stderr, LOST + ".*endoftext.*input_ids")
        self.write("ids.jsonl", lines([{"input_ids": [5, 6, 7, 0]}]))
        self.assertNotIn(LOST, self.ok("try", model, *TRY, "--calib", "ids.jsonl").stderr)
        (model / "tokenizer_config.json").write_text('{"eos_token": "<|endoftext|>"}')
        (model / "chat_template.jinja").write_text("{{ messages[0].content + eos_token }}")
        self.assertIn(LOST, self.ok("try", model, *TRY, *SMALL).stderr)


class TokenizerFiles(Texts):
    def test_what_cannot_be_read_says_what_to_do(self):
        model = self.model_with(tokenizer_class="CLIPTokenizer")
        command = ["tokenize", model, "--text", self.write("plain.txt", JOINED)]
        (model / "tokenizer.json").unlink()
        self.refused(command, "tokenizer.json", "copy")
        (model / "tokenizer.model").write_bytes(b"\n\x0e")
        self.refused(command, "tokenizer.model", "save_pretrained")
        two_files = SOURCE / "tests" / "data" / "token" / "gpt2_two_files"
        shutil.copy(two_files / "vocab.json", model)
        self.refused(command, "merges.txt")
        shutil.copy(two_files / "merges.txt", model)
        self.refused(command, "CLIPTokenizer")
