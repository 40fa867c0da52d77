"""Converts a llama-family checkpoint with a byte-level BPE tokenizer to GGUF, in its own float type.

conda-forge's llama.cpp comes without convert_hf_to_gguf.py. Tensor names are those of the gguf package.
"""

import json
from pathlib import Path

import gguf
import torch
from safetensors.torch import load_file

FLOAT_TYPES = {
    torch.float32: gguf.GGMLQuantizationType.F32,
    torch.float16: gguf.GGMLQuantizationType.F16,
    torch.bfloat16: gguf.GGMLQuantizationType.BF16,
}


def tensor_name(name: str) -> str:
    """The GGUF name of a checkpoint's tensor."""
    found = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 100).get_name(name, try_suffixes=(".weight",))
    if found is None:
        raise SystemExit(f"{name}: not a tensor of the llama family")
    return found


def pair_rotary_rows(weight: torch.Tensor, head_width: int) -> torch.Tensor:
    """transformers rotates rows j and j + d/2 of a head together, llama.cpp rows 2j and 2j + 1."""
    order = torch.arange(len(weight)).view(-1, 2, head_width // 2).transpose(1, 2)
    return weight[order.flatten()]


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = {**tokenizer["model"]["vocab"], **special}
    tokens = sorted(ids, key=ids.__getitem__)
    splits_digits = "Digits" in json.dumps(tokenizer["pre_tokenizer"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if splits_digits else "gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def convert(folder: Path, output: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    head_width = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(output, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head_width)
    writer.add_rope_freq_base(config["rope_theta"])
    add_tokenizer(writer, folder, config)
    for name, tensor in load_file(folder / "model.safetensors").items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            tensor = pair_rotary_rows(tensor, head_width)
        if tensor.ndim == 1:
            tensor = tensor.float()
        writer.add_tensor(
            tensor_name(name), tensor.view(torch.uint8).numpy(), raw_dtype=FLOAT_TYPES[tensor.dtype]
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
