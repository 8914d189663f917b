"""Download SmolLM2-135M-Instruct and write it as an 8-bit GGUF file: to_gguf.py OUT.gguf"""

import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
Q8 = gguf.GGMLQuantizationType.Q8_0


def read_bf16_tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """NumPy has no bfloat16, so each value is widened into the top half of a float32."""
    raw = np.memmap(path, mode="r")
    start = 8 + struct.unpack("<Q", raw[:8].tobytes())[0]
    header = json.loads(raw[8:start].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        halves = np.array(raw[start + begin : start + end]).view("<u2")
        yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_rope_freq_base(float(config["rope_theta"]))
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any]) -> None:
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(
        [kinds.CONTROL if i in special else kinds.NORMAL for i in range(len(ids))]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_add_bos_token(False)


def main(out: str) -> None:
    folder = Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(out, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, json.loads((folder / "tokenizer.json").read_text()))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_heads = {
        "q_proj": config["num_attention_heads"],
        "k_proj": config["num_key_value_heads"],
    }
    for name, tensor in read_bf16_tensors(folder / "model.safetensors"):
        if heads := rotary_heads.get(name.split(".")[-2]):  # llama.cpp interleaves rotary halves
            tensor = (
                tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            )
        target = names.get_name(name, try_suffixes=(".weight",))
        if tensor.ndim == 2:
            writer.add_tensor(target, gguf.quantize(tensor, Q8), raw_dtype=Q8)
        else:
            writer.add_tensor(target, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
