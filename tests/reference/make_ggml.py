"""Write tests/data/ggml.json: relative weight errors of some of the demo's layers under the gguf
package's quantizers. Needs gguf, torch and safetensors."""

import json
from pathlib import Path

import gguf
import numpy as np
from safetensors.torch import load_file

ROOT = Path(__file__).resolve().parents[2]
LAYERS = ["model.layers.0.self_attn.k_proj", "model.layers.4.mlp.down_proj"]


def weight_error(weight, name):
    kind = gguf.GGMLQuantizationType[name.upper()]
    rounded = gguf.dequantize(gguf.quantize(weight, kind), kind).astype(np.float64)
    return np.square(rounded - weight).sum() / np.square(weight.astype(np.float64)).sum()


def main():
    tensors = load_file(ROOT / "data/demo/model/model.safetensors")
    errors = {
        layer: {
            name: weight_error(tensors[f"{layer}.weight"].float().numpy(), name)
            for name in ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0"]
        }
        for layer in LAYERS
    }
    (ROOT / "tests/data/ggml.json").write_text(json.dumps(errors, indent=1) + "\n")


if __name__ == "__main__":
    main()
