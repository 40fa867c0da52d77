"""seeds.py FOLDER: writes a few valid inputs for each target, and a dictionary of the parsers' words."""

import gzip
import json
import math
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from gguf_files import gguf_bytes
from harness import SOURCE, write_raw_safetensors

DATA = SOURCE / "tests" / "data"
SCHEMES = ["gptq,w4,g64,asym,clip=p99.9,damp=0.1", "rtn,w8,sym,a8,aclip=kl,smooth=0.5", "prune=2:4", "q4_k"]
CHAT = [{"role": "user", "content": "Why?"}]
ROWS = [
    {"text": "Fog \ud83d", "score": math.nan},
    {"messages": json.dumps(CHAT)},
    [{"conversations": CHAT}, {"input_ids": [1, 2], "attention_mask": [1, 0]}],
    {"system": "Be brief.", "history": [["a", "b"]], "instruction": "c", "answer": "d"},
    {"id": {"0": 1}, "text": {"0": "a"}},
    {"0": {"text": "a"}},
    {"columns": ["id", "text"], "data": [[1, "a"]]},
]
TABLES = [
    'id,text\r\n1,"a, ""b""\nc"\r\n',
    "sep=;\nTitle;\n\nText;id\na;1\n",
    'input_ids\tmessages\n[1, 2]\t\n\t[{"content": "a"}]\n',
]


def small_tokenizer(path):
    """Only the merges whose parts and result are left."""
    root = json.loads(path.read_text())
    model = root["model"]
    model["merges"] = model["merges"][:8]
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
    wanted = {model.get("unk_token"), *"ehnst", *(part for pair in pairs for part in (*pair, "".join(pair)))}
    model["vocab"] = {token: number for token, number in model["vocab"].items() if token in wanted}
    return root


def main(folder):
    plan = json.loads((DATA / "format-1" / "plan.json").read_text())
    plan["layers"] = dict(zip(list(plan["layers"])[::7], SCHEMES, strict=False))
    chats = json.loads((DATA / "token" / "chats.json").read_text())
    texts = {
        "config": [json.dumps(json.loads(path.read_text())) for path in DATA.glob("family/*/config.json")],
        "tokenizer": [json.dumps(small_tokenizer(path)) for path in DATA.glob("token/*/tokenizer.json")],
        "scheme": SCHEMES,
        "plan": [json.dumps(plan)],
        "safetensors": [],
        "gguf": [],
        "rows": [json.dumps(row) for row in ROWS],
        "table": TABLES,
        "checkpoint": (SOURCE / "tests" / "fuzz" / "checkpoints.jsonl").read_text().splitlines(),
        "selection": ["first,last !mlp", "0-1 down_proj, *.self_attn.[qk]*", "tables,experts", "blocks"],
        "size": ["90MB", "4.5 GiB", "1e3", "Q4_K_M", ">=6", "≥ 4"],
        "template": [case["template"] for case in chats["formats"].values()],
    }
    for target, seeds in texts.items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for number, text in enumerate(seeds):
            (folder / target / f"seed-{number}").write_text(text)
    (folder / "table" / "seed-gzip").write_bytes(gzip.compress(TABLES[0].encode()))
    (folder / "table" / "seed-utf16").write_bytes(TABLES[0].encode("utf-16"))
    for dtype, width in (("F32", 4), ("F16", 2), ("BF16", 2)):
        shapes = {"a.weight": [2, 3], "a.input": [1, 3], "a.grad": [1, 2], "a.bias": [2]}
        tensors = {name: (dtype, shape, bytes(width * math.prod(shape))) for name, shape in shapes.items()}
        write_raw_safetensors(folder / "safetensors" / f"seed-{dtype}", tensors)
    for kind, size in ((1, 512), (8, 272), (10, 84), (12, 144), (14, 210), (23, 136), (39, 136), (40, 144)):
        matrices = {"a": (kind, [1, 256], bytes(size)), "b": (0, [3], bytes(12))}
        split = (0, 2, 2) if kind == 1 else None
        (folder / "gguf" / f"seed-{kind}").write_bytes(gguf_bytes(matrices, split=split))

    parsers = [
        path
        for part in ("format", "corpus", "model", "token", "chat", "plan", "audit")
        for path in SOURCE.glob(f"src/{part}/*.c")
    ]
    parsers += SOURCE.glob("subprojects/libptq/src/scheme/*.c")
    words = {word for path in parsers for word in re.findall(r'"[\w.=:]{2,32}"', path.read_text())}
    words |= {f'"{word}"' for word in ("null", "true", "[]", "{}", "-1", "1e308", "4294967296", r"\\u0000")}
    (folder / "words").write_text("\n".join(sorted(words)) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
