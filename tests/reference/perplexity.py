"""Token ids from tokenizers and perplexity from transformers in float32, beside ptqlens's.

Usage: perplexity.py PTQLENS MODEL TEXT [TOKENS [SEQ_LEN]]
"""

import json
import subprocess
import sys
from pathlib import Path

import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM


def cut_windows(ids, tokens, length, lead=()):
    body = length - len(lead)
    available = len(ids) // body
    count = min(available, tokens // length)
    starts = (i * available // count * body for i in range(count))
    return torch.tensor([[*lead, *ids[start : start + body]] for start in starts])


def main(program, name, text, tokens="8192", length="512"):
    def ptqlens(*arguments):
        command = [program, *arguments, name, "--text", text, "--json"]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    # Not AutoTokenizer: transformers 5 rebuilds some tokenizers by class, without the file's steps.
    tokenizer = Tokenizer.from_pretrained(name)
    tokenizer.no_truncation()
    ids = tokenizer.encode(Path(text).read_text(encoding="utf-8"), add_special_tokens=False).ids
    same_ids = ids == ptqlens("tokenize")["ids"]
    windows = cut_windows(ids, int(tokens), int(length), tokenizer.encode("").ids)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    with torch.no_grad():
        theirs = torch.stack([model(w[None], labels=w[None]).loss for w in windows]).mean().exp().item()
    ours = ptqlens("eval", "--eval-tokens", tokens, "--seq-len", length)["perplexity"]
    print(f"{name}: {len(ids)} ids, equal: {same_ids}; perplexity {ours:.4f}, transformers {theirs:.4f}")
    return 0 if same_ids and abs(ours / theirs - 1) < 1e-3 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
