"""Write tests/data/demo.json: the demo's figures on the bundled texts, from transformers and a plain
float64 OBS loop. Needs torch, transformers and tokenizers."""

import json
from pathlib import Path

import torch
from perplexity import cut_windows
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "data" / "demo" / "model"
LAYERS = [
    "model.layers.0.self_attn.k_proj",
    "model.layers.3.self_attn.o_proj",
    "model.layers.5.mlp.down_proj",
]
SCHEMES = {"rtn,w4,g64,asym": (4, False), "gptq,w4,g64,asym": (4, True), "gptq,w2,g64,asym": (2, True)}


def windows(name, tokens):
    text = (ROOT / "data" / "text" / name).read_text(encoding="utf-8")
    return cut_windows(Tokenizer.from_file(str(DEMO / "tokenizer.json")).encode(text).ids, tokens, 128)


def quantize(weight, bits, hessian=None):
    """Asymmetric groups of 64 with BF16 scales; with a Hessian, one OBS step a column."""
    top = 2**bits - 1
    groups = weight.unflatten(1, (-1, 64))
    low, high = groups.amin(2).clamp(max=0), groups.amax(2).clamp(min=0)
    scale = ((high - low) / top).bfloat16().double()
    zero = (-low / scale).round().clamp(0, top)
    scale, zero = scale.repeat_interleave(64, 1), zero.repeat_interleave(64, 1)

    def nearest(values, at):
        return (((values / scale[:, at]).round() + zero[:, at]).clamp(0, top) - zero[:, at]) * scale[:, at]

    if hessian is None:
        return nearest(weight, slice(None))
    weight = weight.clone()
    inverse = torch.linalg.inv(hessian + 0.01 * hessian.diag().mean() * torch.eye(len(hessian)))
    for j in hessian.diag().argsort(descending=True, stable=True):
        weight -= torch.outer((weight[:, j] - nearest(weight[:, j], j)) / inverse[j, j], inverse[j])
        inverse = inverse - torch.outer(inverse[:, j], inverse[j]) / inverse[j, j]
    return weight


def layer_figures(model, name):
    layer, seen = model.get_submodule(name), []
    with layer.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0].flatten(0, 1))):
        model(windows("calibration.txt", 1024))
    x, weight = seen[0], layer.weight
    errors = {}
    for scheme, (bits, is_gptq) in SCHEMES.items():
        change = quantize(weight, bits, x.T @ x / len(x) if is_gptq else None) - weight
        errors[scheme] = ((x @ change.T).square().sum() / (x @ weight.T).square().sum()).item()
    token, channel = divmod(x.abs().argmax().item(), x.shape[1])
    standard = (x - x.mean()) / x.std(correction=0)
    return {
        "output_error": errors,
        "input": {"min": x.min().item(), "max": x.max().item(), "kurtosis": standard.pow(4).mean().item()},
        "peak": {"token": token, "channel": channel},
    }


def evaluation(model):
    """Every linear layer in the blocks at rtn,w4,g64,asym."""
    ids = windows("held-out.txt", 512)
    base = model(ids).logits.log_softmax(-1)
    for module in model.model.layers.modules():
        if isinstance(module, torch.nn.Linear):
            module.weight.copy_(quantize(module.weight, 4))
    changed = model(ids).logits.log_softmax(-1)
    kl = (base.exp() * (base - changed)).sum(-1).mean(1)

    def perplexity(log_p):
        return (-log_p[:, :-1].gather(2, ids[:, 1:, None]).mean()).exp().item()

    return {
        "base_perplexity": perplexity(base),
        "perplexity": perplexity(changed),
        "kl": kl.mean().item(),
        "kl_stderr": (kl.std() / len(kl) ** 0.5).item(),
        "top1_agreement": (base.argmax(-1) == changed.argmax(-1)).double().mean().item(),
    }


@torch.no_grad()
def main():
    model = AutoModelForCausalLM.from_pretrained(DEMO, dtype=torch.float64)
    figures = {"layers": {name: layer_figures(model, name) for name in LAYERS}}
    figures["eval"] = evaluation(model)
    (ROOT / "tests" / "data" / "demo.json").write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
