"""Write tests/data/family/: small random checkpoints with awkward settings, and what transformers
computes for them in float64. Needs torch, transformers and safetensors."""

import shutil
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM

OUT = Path(__file__).resolve().parent.parent / "data" / "family"
VOCABULARY = 53
WINDOWS, LENGTH = 2, 70  # longer than one band of attention queries

LLAMA = dict(
    hidden_size=24,
    intermediate_size=37,
    num_hidden_layers=2,
    num_attention_heads=6,
    num_key_value_heads=2,
    head_dim=10,
    max_position_embeddings=80,
)

# name: (model type, stored type, settings)
CASES = {
    "llama": (
        "llama",
        torch.bfloat16,
        dict(LLAMA, attention_bias=True, mlp_bias=True, rope_theta=500.0, tie_word_embeddings=False),
    ),
    "gpt2": (
        "gpt2",
        torch.float16,
        dict(
            n_embd=21, n_head=3, n_layer=2, n_inner=21, n_positions=80, scale_attn_by_inverse_layer_idx=True
        ),
    ),
}


def make_checkpoint(folder, model_type, dtype, settings):
    config = AutoConfig.for_model(
        model_type, vocab_size=VOCABULARY, bos_token_id=0, eos_token_id=0, pad_token_id=None, **settings
    )
    model = AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            is_norm_gain = parameter.dim() == 1 and name.endswith("weight")
            parameter.normal_(1 if is_norm_gain else 0, 0.25)
    shutil.rmtree(folder, ignore_errors=True)
    model.to(dtype).save_pretrained(folder, max_shard_size="20kB")
    (folder / "generation_config.json").unlink(missing_ok=True)


def expected_values(folder):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float64).eval()
    ids = torch.randint(VOCABULARY, (WINDOWS, LENGTH))
    outputs = {}

    def keep(name):
        def hook(_, __, output):
            output.retain_grad()
            outputs[name] = output

        return hook

    for name, module in model.named_modules():
        if type(module).__name__ in ("Linear", "Conv1D") and ".0." in name:
            module.register_forward_hook(keep(name))
    model.get_input_embeddings().register_forward_hook(keep("embedded"))
    logits = model(ids).logits
    # Each position's label is its own token, which needs no further data.
    torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids.flatten(), reduction="sum").backward()
    squares = {f"{name}.squares": out.grad.flatten(0, -2).square().mean(0) for name, out in outputs.items()}
    return {"ids": ids, "logits": logits, "gradient": outputs["embedded"].grad, **squares}


def main():
    for name, case in CASES.items():
        torch.manual_seed(0)
        folder = OUT / name
        make_checkpoint(folder, *case)
        values = {key: value.detach().float().contiguous() for key, value in expected_values(folder).items()}
        save_file(values, folder / "expected.safetensors")


if __name__ == "__main__":
    main()
