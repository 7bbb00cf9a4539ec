"""The language model example, on small seeded models and with no network."""

import json
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

sys.path.insert(0, str(Path(__file__).parents[2] / "examples" / "llm"))

import checkpoint
import demo
from generation import empty_cache, logits_of

WORDS, WIDTH, HIDDEN = 96, 64, 128
CONFIGS = {
    "llama": dict(
        hidden_size=WIDTH, num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2,
        max_position_embeddings=64, rms_norm_eps=1e-5,
    ),
    "gpt2": dict(n_embd=WIDTH, n_layer=2, n_head=4, n_positions=64, layer_norm_epsilon=1e-5),
}  # fmt: skip


def llama_shapes():
    layer = {
        "input_layernorm": [WIDTH], "post_attention_layernorm": [WIDTH],
        "self_attn.q_proj": [WIDTH, WIDTH], "self_attn.o_proj": [WIDTH, WIDTH],
        "self_attn.k_proj": [WIDTH // 2, WIDTH], "self_attn.v_proj": [WIDTH // 2, WIDTH],
        "mlp.gate_proj": [HIDDEN, WIDTH], "mlp.up_proj": [HIDDEN, WIDTH],
        "mlp.down_proj": [WIDTH, HIDDEN],
    }  # fmt: skip
    shapes = {f"model.layers.{i}.{name}.weight": layer[name] for i in range(2) for name in layer}
    return {**shapes, "model.embed_tokens.weight": [WORDS, WIDTH], "model.norm.weight": [WIDTH]}


def gpt2_shapes():
    layer = {
        "ln_1": [WIDTH], "ln_2": [WIDTH], "attn.c_attn": [WIDTH, 3 * WIDTH],
        "attn.c_proj": [WIDTH, WIDTH], "mlp.c_fc": [WIDTH, HIDDEN], "mlp.c_proj": [HIDDEN, WIDTH],
    }  # fmt: skip
    parts = {f"h.{i}.{name}": layer[name] for i in range(2) for name in layer} | {"ln_f": [WIDTH]}
    shapes = {"wte.weight": [WORDS, WIDTH], "wpe.weight": [64, WIDTH]}
    for name, shape in parts.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return shapes


def write_model(folder, kind):
    rng = np.random.default_rng(0)
    shapes = llama_shapes() if kind == "llama" else gpt2_shapes()
    tensors = {
        name: rng.standard_normal(shape, np.float32) * (1 if len(shape) == 1 else 0.2)
        for name, shape in shapes.items()
    }
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    config = json.dumps({"model_type": kind, **CONFIGS[kind]})
    (folder / "config.json").write_text(config, encoding="utf-8-sig")
    letters = {"type": "BPE", "vocab": {chr(32 + i): i for i in range(WORDS)}, "merges": []}
    tokenizer = {"version": "1.0", "added_tokens": [], "model": letters}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def logits(model, weights, pieces, backend):
    """Of every token, when the tokens are read in the given pieces."""
    device = jax.devices(backend)[0]
    weights, cache = jax.device_put(weights, device), empty_cache(model, 16, device)

    @jax.jit
    def read(weights, cache, tokens, start):
        hidden, cache = model.forward(weights, cache, tokens, start)
        return logits_of(weights, hidden), cache

    rows = []
    for piece in pieces:
        result, cache = read(weights, cache, np.array(piece), len(rows))
        rows.extend(np.asarray(result))
    return np.array(rows)


@pytest.mark.parametrize("kind", CONFIGS)
def test_cached_decoding_agrees_with_xla_reading_all_at_once(tmp_path, kind):
    source = checkpoint.read(write_model(tmp_path, kind))
    weights = demo.quantize_matrices(source)
    ours = logits(
        source.model, demo.stack_layers(weights), [[5, 90, 17, 3, 44], [8], [61], [2]], "nybble"
    )
    theirs = logits(source.model, weights, [[5, 90, 17, 3, 44, 8, 61, 2]], "cpu")
    errors = np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)
    assert errors.max() < 1e-4


def test_the_demo_ends_with_its_table(tmp_path, capsys):
    demo.run(write_model(tmp_path, "llama"), "x", 4)
    table = capsys.readouterr().out.split("tokens/s")[1]
    assert all(row in table for row in ("Nybble, int4", "XLA:CPU, int4", "XLA:CPU, f32"))


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"lacks config\.json, tokenizer\.json"):
        demo.run(tmp_path, "x", 4)
