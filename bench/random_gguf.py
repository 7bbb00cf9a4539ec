"""GGUF files of random weights, for timing."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind


@functools.cache
def _some_blocks(kind: Kind) -> np.ndarray:
    """Of random bytes, those blocks whose weights are of the size of a model's."""
    rng = np.random.default_rng(0)
    blocks = rng.integers(0, 256, (1 << 15, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    with np.errstate(all="ignore"):
        sizes = np.abs(gguf.dequantize(blocks, kind)).max(1)
    least = np.sort(sizes[sizes > 0.02])[:200]
    usual: np.ndarray = blocks[(sizes >= least[0]) & (sizes <= least[-1])]
    return usual


def blocks(kind: Kind, shape: tuple[int, int]) -> np.ndarray:
    """The bytes of each row of a matrix."""
    some = _some_blocks(kind)
    count = shape[0] * shape[1] // gguf.GGML_QUANT_SIZES[kind][0]
    return some[np.random.default_rng(1).integers(0, len(some), count)].reshape(shape[0], -1)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_matrix(
    path: Path, kind: Kind, data: np.ndarray, names: Sequence[str] = ("matrix",)
) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    for name in names:
        writer.add_tensor(name, data, raw_dtype=kind)
    finish(writer)


@dataclasses.dataclass(frozen=True)
class Sizes:
    width: int
    hidden: int
    layers: int
    heads: int
    key_heads: int
    words: int


MODELS = {
    "170M": Sizes(1024, 2816, 12, 16, 4, 32000),
    "1.2B": Sizes(2048, 8192, 16, 32, 8, 128256),  # Those of Llama 3.2 1B.
}


def _kind_of(mix: str, name: str, layer: int, layers: int) -> Kind:
    """As llama-quantize mixes types. The embedding is also the output's matrix."""
    if mix != "Q8_0" and name == "token_embd":
        return Kind.Q6_K
    if mix != "Q4_K_M":
        return gguf.GGMLQuantizationType[mix]
    is_finer = not layers // 8 <= layer < 7 * layers // 8 or (layer - layers // 8) % 3 == 2
    return Kind.Q6_K if is_finer and name in ("attn_v", "ffn_down") else Kind.Q4_K


def write_llama(path: Path, sizes: Sizes, mix: str) -> None:
    """`mix` is Q4_K_M or a block type."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(sizes.words)
    writer.add_context_length(8192)
    writer.add_embedding_length(sizes.width)
    writer.add_block_count(sizes.layers)
    writer.add_feed_forward_length(sizes.hidden)
    writer.add_head_count(sizes.heads)
    writer.add_head_count_kv(sizes.key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    width, keys = sizes.width, sizes.width // sizes.heads * sizes.key_heads
    shapes = {
        "attn_q": (width, width), "attn_k": (keys, width), "attn_v": (keys, width),
        "attn_output": (width, width), "ffn_gate": (sizes.hidden, width),
        "ffn_up": (sizes.hidden, width), "ffn_down": (width, sizes.hidden),
    }  # fmt: skip

    def add_matrix(prefix: str, name: str, shape: tuple[int, int], layer: int = 0) -> None:
        kind = _kind_of(mix, name, layer, sizes.layers)
        writer.add_tensor(f"{prefix}{name}.weight", blocks(kind, shape), raw_dtype=kind)

    add_matrix("", "token_embd", (sizes.words, width))
    writer.add_tensor("output_norm.weight", np.ones(width, np.float32))
    for layer in range(sizes.layers):
        for name in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"blk.{layer}.{name}.weight", np.ones(width, np.float32))
        for name, shape in shapes.items():
            add_matrix(f"blk.{layer}.", name, shape, layer)
    finish(writer)
