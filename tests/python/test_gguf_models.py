"""The language model example on small seeded GGUF files, against NumPy."""

import dataclasses
import functools
import sys
from pathlib import Path

import gguf
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_llm_example import logits

sys.path.insert(0, str(Path(__file__).parents[2] / "examples" / "llm"))

import demo
import gguf_model
from generation import empty_cache, logits_of

import nybble

Kind = gguf.GGMLQuantizationType
WORDS, WIDTH, HIDDEN, LAYERS, HEADS, KEY_HEADS = 264, 256, 512, 3, 4, 2
TOKENS = [5, 90, 17, 3, 44, 8, 261, 2]
VOCABULARY = {
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": ["<unk>", "<s>", "</s>", *(f"<0x{i:02X}>" for i in range(256))],
    "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256,
    "tokenizer.chat_template": "{{ bos_token }}[{{ messages[0].content }}]",
}


@dataclasses.dataclass
class Recipe:
    architecture: str = "llama"
    head_size: int = 64
    # The matrices take these in turn.
    kinds: tuple = ("Q4_0",)
    biased: tuple = ()
    extras: dict = dataclasses.field(default_factory=dict)
    settings: dict = dataclasses.field(default_factory=dict)
    fused: bool = False


RECIPES = {
    "llama": Recipe(),
    "llama 3": Recipe(
        kinds=("Q4_K", "Q4_K", "Q6_K", "Q4_K", "Q5_K"),
        extras={"output": (WORDS, WIDTH), "rope_freqs": (32,)},
        settings={"rope.freq_base": 500000.0},
    ),
    "mistral": Recipe(
        head_size=128,
        kinds=("Q2_K", "Q3_K", "IQ4_XS", "F16"),
        biased=("attn_output", "ffn_gate", "ffn_up", "ffn_down"),
        settings={"rope.scaling.type": "linear", "rope.scaling.factor": 4.0},
    ),
    "qwen2": Recipe("qwen2", kinds=("Q8_0", "Q5_0"), biased=("attn_q", "attn_k", "attn_v")),
    "qwen3": Recipe("qwen3", head_size=128, kinds=("BF16", "Q4_1"), fused=True),
}


def shapes_of(recipe):
    queries, keys = HEADS * recipe.head_size, KEY_HEADS * recipe.head_size
    layer = {"attn_q": (queries, WIDTH), "attn_k": (keys, WIDTH), "attn_v": (keys, WIDTH)}
    if recipe.fused:
        layer = {"attn_qkv": (queries + 2 * keys, WIDTH)}
    layer |= {
        "attn_output": (WIDTH, queries), "attn_norm": (WIDTH,), "ffn_norm": (WIDTH,),
        "ffn_gate": (HIDDEN, WIDTH), "ffn_up": (HIDDEN, WIDTH), "ffn_down": (WIDTH, HIDDEN),
    }  # fmt: skip
    if recipe.architecture == "qwen3":
        layer |= dict.fromkeys(["attn_q_norm", "attn_k_norm"], (recipe.head_size,))
    outer = {"token_embd": (WORDS, WIDTH), "output_norm": (WIDTH,), **recipe.extras}
    shapes = {f"{name}.weight": shape for name, shape in outer.items()}
    for i in range(LAYERS):
        shapes |= {f"blk.{i}.{name}.weight": shape for name, shape in layer.items()}
        shapes |= {f"blk.{i}.{name}.bias": layer[name][:1] for name in recipe.biased}
    return shapes


def random_matrix(rng, shape, kind):
    # The gguf package cannot quantise to these. They get random bytes, and set halves by offset.
    halves = {
        "Q2_K": {80: 5e-3, 82: 7e-3}, "Q3_K": {108: 1e-3}, "Q4_K": {0: 2e-4, 2: 15e-4},
        "Q5_K": {0: 1e-4, 2: 15e-4}, "Q6_K": {208: 4e-5}, "IQ4_XS": {0: 4e-5},
    }  # fmt: skip
    if kind.name not in halves:
        return gguf.quantize(rng.standard_normal(shape, np.float32) / 16, kind)
    size = gguf.GGML_QUANT_SIZES[kind][1]
    blocks = rng.integers(0, 256, (shape[0], shape[1] // 256, size), np.uint8)
    for offset, value in halves[kind.name].items():
        blocks.view(np.float16)[..., offset // 2] = value
    return blocks.reshape(shape[0], -1)


def write_model(path, recipe, metadata=VOCABULARY, without=(), **options):
    """Gives the decoded weights."""
    rng = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, recipe.architecture, **options)
    settings = {
        "block_count": LAYERS, "context_length": 64, "embedding_length": WIDTH,
        "feed_forward_length": HIDDEN, "vocab_size": WORDS, "attention.head_count": HEADS,
        "attention.head_count_kv": KEY_HEADS, "attention.layer_norm_rms_epsilon": 1e-5,
    }  # fmt: skip
    if recipe.head_size != WIDTH // HEADS:
        settings |= {f"attention.{side}_length": recipe.head_size for side in ("key", "value")}
    keys = {f"{recipe.architecture}.{k}": v for k, v in (settings | recipe.settings).items()}
    for key, value in (keys | metadata).items():
        if key not in without:
            kind = gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, kind.UINT32 if kind == kind.INT32 else kind)
    decoded, matrices = {}, 0
    for name, shape in shapes_of(recipe).items():
        if len(shape) == 1:
            kind, data = Kind.F32, rng.uniform(0.5, 1.5, shape).astype(np.float32)
        else:
            kind = Kind[recipe.kinds[matrices % len(recipe.kinds)]]
            data, matrices = random_matrix(rng, shape, kind), matrices + 1
        if name not in without:
            writer.add_tensor(name, data, raw_dtype=kind)
        decoded[name] = gguf.dequantize(data, kind).astype(np.float64)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return decoded


def reference_logits(recipe, tensors, tokens):
    size, count = recipe.head_size, len(tokens)

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * tensors[f"{name}.weight"]

    def dense(x, name):
        return x @ tensors[f"{name}.weight"].T + tensors.get(f"{name}.bias", 0)

    def rotate(x):
        half = np.arange(size // 2)
        rates = recipe.settings.get("rope.freq_base", 10000.0) ** (-2 * half / size)
        rates /= tensors.get("rope_freqs.weight", 1) * recipe.settings.get("rope.scaling.factor", 1)
        is_llama = recipe.architecture == "llama"
        real, imaginary = (2 * half, 2 * half + 1) if is_llama else (half, half + size // 2)
        turns = np.exp(1j * np.arange(count)[:, None, None] * rates)
        return (x[..., real] + 1j * x[..., imaginary]) * turns

    x = tensors["token_embd.weight"][tokens]
    for layer in (f"blk.{i}" for i in range(LAYERS)):
        normed = norm(x, f"{layer}.attn_norm")
        names = ["qkv"] if recipe.fused else "qkv"
        heads = np.hstack([dense(normed, f"{layer}.attn_{name}") for name in names])
        q, k, v = np.split(heads.reshape(count, -1, size), [HEADS, HEADS + KEY_HEADS], axis=1)
        if recipe.architecture == "qwen3":
            q, k = norm(q, f"{layer}.attn_q_norm"), norm(k, f"{layer}.attn_k_norm")
        k, v = (np.repeat(each, HEADS // KEY_HEADS, axis=1) for each in (k, v))
        scores = np.einsum("thd,shd->hts", rotate(q), rotate(k).conj()).real / np.sqrt(size)
        shares = np.tril(np.exp(scores))
        mixed = np.einsum("hts,shd->thd", shares / shares.sum(-1, keepdims=True), v)
        x = x + dense(mixed.reshape(count, -1), f"{layer}.attn_output")
        gate, up = (dense(norm(x, f"{layer}.ffn_norm"), f"{layer}.ffn_{n}") for n in ("gate", "up"))
        x = x + dense(gate / (1 + np.exp(-gate)) * up, f"{layer}.ffn_down")
    return dense(norm(x, "output_norm"), "output" if "output" in recipe.extras else "token_embd")


def worst_error(ours, theirs):
    return (np.linalg.norm(ours - theirs, axis=-1) / np.linalg.norm(theirs, axis=-1)).max()


@pytest.mark.parametrize("name", RECIPES)
def test_cached_decoding_agrees_with_numpy(tmp_path, name):
    path = tmp_path / "model.gguf"
    tensors = write_model(path, RECIPES[name], {"tokenizer.ggml.model": "none"})
    model, weights = gguf_model.load(path)
    assert demo.weight_bytes(weights) < 1.05 * path.stat().st_size
    model = dataclasses.replace(model, cache_dtype="float32")
    ours = logits(model, weights, [TOKENS[:6], TOKENS[6:7], TOKENS[7:]], "nybble")
    assert worst_error(ours, reference_logits(RECIPES[name], tensors, TOKENS)) < 1e-4


def test_sequences_are_batched_by_vmap_with_a_cache_of_halves(tmp_path):
    recipe = RECIPES["llama 3"]
    tensors = write_model(tmp_path / "model.gguf", recipe, split_max_tensors=9)
    model, weights = gguf_model.load(tmp_path)

    @jax.jit
    @functools.partial(jax.vmap, in_axes=(None, 0, 0, 0))
    def read(weights, cache, tokens, start):
        hidden, cache = model.forward(weights, cache, tokens, start)
        return logits_of(weights, hidden[-1:])[0], cache

    cache = jax.tree.map(lambda array: jnp.stack([array] * 2), empty_cache(model, 8, None))
    sequences = np.array([TOKENS, TOKENS[::-1]])
    _, cache = read(weights, cache, sequences[:, :5], np.array([0, 0]))
    ours, cache = read(weights, cache, sequences[[0, 1], [5, 2], None], np.array([5, 2]))
    assert {array.dtype for array in jax.tree.leaves(cache)} == {np.dtype(np.float16)}
    prefixes = [sequences[0, :6], sequences[1, :3]]
    theirs = np.array([reference_logits(recipe, tensors, prefix)[-1] for prefix in prefixes])
    assert worst_error(np.asarray(ours), theirs) < 5e-3


@pytest.mark.parametrize(("most", "depths"), [(1 << 28, {3}), (2 * HIDDEN * WIDTH, {1, 2, 3})])
def test_matrices_are_joined_and_stacked_up_to_a_size(tmp_path, monkeypatch, most, depths):
    monkeypatch.setattr(gguf_model, "MOST_WEIGHTS_IN_A_STACK", most)
    tensors = write_model(tmp_path / "model.gguf", Recipe())
    stacks = gguf_model.load(tmp_path)[1]["layers"]
    assert {array.shape[0] for array in stacks.arrays.values()} == depths
    for index in range(LAYERS):
        (qkv,) = stacks.layer(index)["qkv"]
        assert isinstance(qkv, nybble.QuantizedArray)
        expected = np.vstack([tensors[f"blk.{index}.attn_{name}.weight"] for name in "qkv"])
        np.testing.assert_array_equal(qkv.dequantize(), expected)


@pytest.mark.parametrize("is_large", [False, True])
def test_the_demo_needs_only_the_file(tmp_path, capsys, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(demo, "MOST_WEIGHTS_FOR_XLA", 1000)
    write_model(tmp_path / "model.gguf", Recipe())
    demo.run(tmp_path / "model.gguf", "hi", 3, eight_bit_activations=is_large)
    table = capsys.readouterr().out.split("tokens/s")[1]
    assert "a prompt of 8 tokens" in table  # The start, three bytes for the space, and "[hi]".
    assert ("Nybble, 8-bit" in table, "XLA:CPU" not in table) == (is_large, is_large)


REFUSED = {
    "architecture 'gemma3', and this example runs llama": (Recipe("gemma3"), ()),
    "mixture of experts": (Recipe(settings={"expert_count": 8}), ()),
    "'yarn' RoPE scaling": (Recipe(settings={"rope.scaling.type": "yarn"}), ()),
    "rope.dimension_count other than": (Recipe(settings={"rope.dimension_count": 16}), ()),
    "positive int as llama.block_count": (Recipe(settings={"block_count": [1, 2]}), ()),
    "4 heads of 64 with 3 key heads": (Recipe(settings={"attention.head_count_kv": 3}), ()),
    r"attn_k.* \[128, 256\], not \[256, 256\]": (Recipe(), ["llama.attention.head_count_kv"]),
    "cannot use: 'position_embd.weight'": (Recipe(extras={"position_embd": (4,)}), ()),
    "lacks the key llama.embedding_length": (Recipe(), ["llama.embedding_length"]),
    "lacks the tensor 'blk.1.ffn_down.weight'": (Recipe(), ["blk.1.ffn_down.weight"]),
    "has the tokenizer None": (Recipe(), ["tokenizer.ggml.model"]),
    "within 4 in all": (Recipe(settings={"context_length": 4}), ()),
}


@pytest.mark.parametrize("complaint", REFUSED)
def test_what_the_demo_cannot_run_is_named(tmp_path, complaint):
    recipe, without = REFUSED[complaint]
    write_model(tmp_path / "model.gguf", recipe, without=without)
    with pytest.raises(ValueError, match=complaint):
        demo.run(tmp_path, "hi", 3)
