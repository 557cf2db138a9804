"""Converts a SmolLM2 model, as published, to an 8-bit GGUF file for llama.cpp, without needing PyTorch.

Usage: convert.py FOLDER OUTPUT
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

ARCHITECTURE = gguf.MODEL_ARCH.LLAMA
EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0


def describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])


def describe_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    tokens |= {added["id"]: (added["content"], gguf.TokenType.CONTROL) for added in tokenizer["added_tokens"]}
    texts, kinds = zip(*(tokens[number] for number in range(len(tokens))))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def widen(tensor: LocalTensor) -> NDArray[np.float32]:
    if tensor.dtype != "BF16":
        sys.exit(f"only BF16 weights can be converted, and these are {tensor.dtype}")
    return gguf.dequantize(tensor.mmap_bytes(), gguf.GGMLQuantizationType.BF16).reshape(tensor.shape)


def pair_rotary_rows(weights: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Row i of a head is rotated together with row i + head_size / 2. llama.cpp wants the two side by side."""
    within_head = np.column_stack(np.split(np.arange(head_size), 2)).ravel()
    order: NDArray[np.intp] = np.add.outer(np.arange(0, len(weights), head_size), within_head).ravel()
    return weights[order]


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.TensorNameMap(ARCHITECTURE, config["num_hidden_layers"])
    for published_name, tensor in SafetensorsLocal(folder / "model.safetensors").tensors.items():
        name = names[published_name.removesuffix(".weight")]
        weights = widen(tensor)
        if name.endswith((".attn_q", ".attn_k")):
            weights = pair_rotary_rows(weights, config["hidden_size"] // config["num_attention_heads"])
        kind = EIGHT_BIT if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(f"{name}.weight", gguf.quantize(weights, kind), raw_dtype=kind)


def convert(folder: Path, output: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    if config["model_type"] != "llama" or config["vocab_size"] != 49152:
        sys.exit("only SmolLM2 models can be converted: name a .gguf file to use another")
    writer = gguf.GGUFWriter(output, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    describe_network(writer, config)
    describe_tokenizer(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
