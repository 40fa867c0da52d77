#!/usr/bin/env python3
"""Write a ptqlens layer file: the weights, inputs and gradients of chosen linear modules.

    capture.py google-bert/bert-base-uncased --text notes.txt --layer '*.5.*' --grad -o bert.safetensors
    capture.py google/vit-base-patch16-224 --images *.jpg --layer '*.5.*' -o vit.safetensors

For any other PyTorch model, import `capture` and call it. Needs torch and safetensors; the command
line also needs transformers, and Pillow for images.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file


def capture(
    model: Any,
    patterns: list[str],
    batches: Iterable[Mapping[str, Any]],
    path: str,
    loss: Callable[[Any], Any] | None = None,
) -> None:
    """Runs model(**batch) on each batch; padding would count as tokens, so leave it out. `loss` takes
    the model's output to a loss summed over tokens; `sampled_loss` makes predicted_kl a KL."""
    modules = {
        name: module
        for name, module in model.eval().named_modules()
        if (isinstance(module, torch.nn.Linear) or type(module).__name__ == "Conv1D")
        and any(fnmatch(name, pattern) for pattern in patterns)
    }
    if not modules:
        raise ValueError(f"no linear module matches {' or '.join(patterns)}")
    rows: dict[str, list[Any]] = defaultdict(list)
    outputs: list[tuple[str, Any]] = []

    def keep(key: str, values: Any) -> None:
        rows[key].append(values.detach().reshape(-1, values.shape[-1]).to("cpu", torch.float32, copy=True))

    def watch(name: str, _: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        keep(f"{name}.input", inputs[0])
        outputs.append((name, output.requires_grad_() if loss else output))
        return output.clone()  # what follows may work in place

    hooks = [module.register_forward_hook(partial(watch, name)) for name, module in modules.items()]
    for batch in batches:
        outputs.clear()
        with torch.set_grad_enabled(loss is not None):
            result = model(**batch)
            if loss:
                gradients = torch.autograd.grad(loss(result), [y for _, y in outputs], materialize_grads=True)
                for (name, _), gradient in zip(outputs, gradients, strict=True):
                    keep(f"{name}.grad", gradient)
    for hook in hooks:
        hook.remove()

    tensors = {key: torch.cat(parts) for key, parts in rows.items()}
    for name, module in modules.items():
        tensors[f"{name}.weight"] = module.weight if isinstance(module, torch.nn.Linear) else module.weight.T
        if module.bias is not None:
            tensors[f"{name}.bias"] = module.bias
    save_file({key: value.detach().cpu().contiguous().clone() for key, value in tensors.items()}, path)


def sampled_loss(output: Any) -> Any:
    """The log-loss under labels drawn from the model's own logits."""
    logits = output.logits.reshape(-1, output.logits.shape[-1]).float()
    return torch.nn.functional.cross_entropy(
        logits, torch.multinomial(logits.softmax(-1), 1)[:, 0], reduction="sum"
    )


def read_batches(options: argparse.Namespace) -> Iterator[Mapping[str, Any]]:
    import transformers

    if options.text:
        tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
        for paragraph in Path(options.text).read_text(encoding="utf-8-sig").split("\n\n"):
            if paragraph.strip():
                yield tokenizer(paragraph, truncation=True, max_length=512, return_tensors="pt")
    else:
        from PIL import Image

        processor = transformers.AutoImageProcessor.from_pretrained(options.model)
        for image in options.images:
            yield processor(Image.open(image).convert("RGB"), return_tensors="pt")


def main() -> None:
    import transformers

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="a folder or a Hub id")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--text", help="a UTF-8 file; each paragraph is one input")
    source.add_argument("--images", nargs="+")
    parser.add_argument("--layer", nargs="+", required=True, help="shell patterns of modules' names")
    parser.add_argument("--grad", action="store_true", help="add gradients, for predicted KL")
    parser.add_argument("-o", "--output", required=True)
    options = parser.parse_args()

    torch.manual_seed(0)
    named = transformers.AutoConfig.from_pretrained(options.model).architectures or ["AutoModel"]
    model = getattr(transformers, named[0]).from_pretrained(options.model).requires_grad_(False)
    try:
        capture(
            model,
            options.layer,
            read_batches(options),
            options.output,
            sampled_loss if options.grad else None,
        )
    except (OSError, ValueError) as error:
        parser.exit(1, f"capture.py: {error}\n")


if __name__ == "__main__":
    main()
