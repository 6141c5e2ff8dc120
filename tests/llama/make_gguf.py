"""Usage: make_gguf.py REPOSITORY FILE

Downloads a SmolLM2 model from Hugging Face, and saves it in GGUF, the only format that llama.cpp reads.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    setters = {
        "num_hidden_layers": writer.add_block_count,
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "max_position_embeddings": writer.add_context_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
    }
    for setting, setter in setters.items():
        setter(config[setting])


def describe_tokenizer(writer: gguf.GGUFWriter, directory: Path) -> None:
    tokenizer = json.loads((directory / "tokenizer.json").read_bytes())
    text_of = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(text_of)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    # These are llama.cpp's names for byte-level BPE, and for the way in which this family splits words.
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([text_of[number] for number in range(len(text_of))])
    writer.add_token_types(kinds)
    # This adds the merges, the special tokens and the chat template.
    gguf.SpecialVocab(directory, load_merges=True).add_to_gguf(writer)


def pair_rotary_rows(weights: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Reorders each head's rows. Hugging Face rotates a row with the one half a head on, and llama.cpp with the next."""
    half = head_size // 2
    within_head = [row for first in range(half) for row in (first, first + half)]
    return weights[[start + row for start in range(0, len(weights), head_size) for row in within_head]]


def add_weights(writer: gguf.GGUFWriter, file: Path, config: dict[str, Any]) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with SafetensorsLocal(file) as tensors:
        for name, tensor in tensors.items():
            layer = names.get_name(name.removesuffix(".weight"))
            if layer is None or tensor.dtype != "BF16":
                sys.exit(f"{name} is not a bfloat16 tensor of a Llama model")
            weights = gguf.dequantize(tensor.mmap_bytes(), gguf.GGMLQuantizationType.BF16).reshape(tensor.shape)
            if layer.endswith(("attn_q", "attn_k")):
                weights = pair_rotary_rows(weights, config["hidden_size"] // config["num_attention_heads"])
            # llama.cpp takes matrices at half precision, and needs the norms in full.
            writer.add_tensor(f"{layer}.weight", weights.astype(np.float32 if "norm" in layer else np.float16))


def main(repository: str, output: str) -> None:
    paths = {name: Path(hf_hub_download(repository, name)) for name in FILES}
    config = json.loads(paths["config.json"].read_bytes())
    writer = gguf.GGUFWriter(output, arch="llama")
    describe_network(writer, config)
    describe_tokenizer(writer, paths["tokenizer.json"].parent)
    add_weights(writer, paths["model.safetensors"], config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
