"""Writes tests/data/token: two small tokenizers, and the ids that the tokenizers library gives."""

import json
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, processors, trainers

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests/data/token"

TEXTS = [
    "",
    "The ferry's late again; they've said it'll sail at 10:45, but I'd not bet on it. WE'RE 'told'.",
    "for (size_t i = 0; i < 1024; i++) {\n\tsum += w[i] * 0.125f;  // aaaaaaa\r\n}\n",
    "Rain 🌧️ then sun ☀️, a family 👨‍👩‍👧 and a flag 🇵🇹!!",
    "渡船又晚点了。雨が降っています。배가 늦어요. Паром, naïve, cafe\u0301, ½ Ⅷ ٣٤ ２０ x²",
    "   one  two   \n\n\n three\t\t\u00a0four\u3000\u3000five \u0085\u2028six\x0b\x0c\x1c    ",
    "a \u180eb  \u180e \u180e\u180e c  \u200b d  \ufeff e\u00ad\x7f",
    "<|endoftext|><s>go<s><s>>  <s>>> <|user|>hi<|use<|endoftext|> ab<s>cd the end<s>",
    "th\x04e nu\x00ll byte, quiz",
]


def train(steps: list[pre_tokenizers.PreTokenizer], alphabet: list[str], texts: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=400, initial_alphabet=alphabet, special_tokens=["<|endoftext|>"], show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def single_digits() -> dict:
    """SmolLM2's form, with bytes that lack a token and merges spelled as strings."""
    steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer = train(steps, list("<|>"), TEXTS[:7] + TEXTS[5:7] * 3)
    tokenizer.add_special_tokens(["<s>", "<s>>", "<|user|>"])
    tokenizer.add_tokens([AddedToken(text, normalized=True) for text in ("b<s>c", "the end")])
    spec = json.loads(tokenizer.to_str())
    spec["model"]["merges"] = [" ".join(pair) for pair in spec["model"]["merges"]]
    return spec


def prefix_and_bos() -> dict:
    """Runs of digits, a space before each piece, no built-in split, and a nested template."""
    steps = [pre_tokenizers.Digits(), pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False)]
    tokenizer = train(steps, pre_tokenizers.ByteLevel.alphabet(), TEXTS)
    tokenizer.add_special_tokens(["<s>"])
    template = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))]
    )
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return json.loads(tokenizer.to_str())


def write(path: Path, value: dict) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, separators=(",", ":")) + "\n")


def main() -> None:
    folders = [ROOT / "data/demo/model"]
    for make in (single_digits, prefix_and_bos):
        folders.append(DATA / make.__name__)
        write(folders[-1] / "tokenizer.json", make())
    cases = {}
    for folder in folders:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        cases[str(folder.relative_to(ROOT))] = {
            "bos": next(iter(tokenizer.encode("").ids), -1),
            "ids": [tokenizer.encode(text, add_special_tokens=False).ids for text in TEXTS],
        }
    write(DATA / "expected.json", {"texts": TEXTS, "tokenizers": cases})


if __name__ == "__main__":
    main()
