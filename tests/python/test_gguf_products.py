"""Products with each block type read it in place, however the matrix is reached."""

import gguf
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import nybble

KINDS = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS TQ2_0 MXFP4 NVFP4"
LAYERS, N, K = 3, 200, 768


@pytest.fixture(scope="module", params=KINDS.split())
def stack(request, tmp_path_factory):
    """Layers of random blocks of like size, as loaded and in float64."""
    kind = gguf.GGMLQuantizationType[request.param]
    length, size = gguf.GGML_QUANT_SIZES[kind]
    rng = np.random.default_rng(0)
    blocks = rng.integers(0, 256, (4000, size), np.uint8)
    with np.errstate(all="ignore"):
        sizes = np.abs(gguf.dequantize(blocks, kind)).max(1)
    usual = blocks[(sizes > 0.5) & (sizes < 8)]
    data = rng.choice(usual, LAYERS * N * K // length).reshape(LAYERS, N, -1)
    writer = gguf.GGUFWriter(tmp_path_factory.mktemp("model") / "stack.gguf", "llama")
    writer.add_tensor("stack", data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return nybble.load_gguf(writer.path)["stack"], gguf.dequantize(data, kind).astype(np.float64)


def check(capfd, function, x, weights, expected, rounds=False, room=N * K / 16):
    options = {"nybble_explain": True, "nybble_eight_bit_activations": rounds}
    compiled = jax.jit(function, compiler_options=options).lower(x, weights).compile()
    explanation = capfd.readouterr().err
    assert "packed" in explanation and "NOT PACKED" not in explanation, explanation
    assert compiled.memory_analysis().temp_size_in_bytes < room + x.nbytes, explanation
    error = np.linalg.norm(compiled(x, weights) - expected) / np.linalg.norm(expected)
    assert error < (1e-2 if rounds else 2e-6)


def activations(*shape):
    return np.random.default_rng(1).standard_normal((*shape, K), np.float32)


@pytest.mark.parametrize("rounds", [False, True])
@pytest.mark.parametrize("rows", [1, 7, 70])
def test_a_layer_of_a_stack(capfd, stack, rows, rounds):
    x = activations(rows)
    check(capfd, lambda x, w: x @ w[1].T, x, stack[0], x @ stack[1][1].T, rounds)


def test_layers_in_a_scan(capfd, stack):
    def layers(x, weights):
        return jax.lax.scan(lambda total, w: (total + x @ w.T, None), jnp.zeros(N), weights)[0]

    x = activations()
    check(capfd, layers, x, stack[0], (stack[1] @ x).sum(0))


def test_chosen_experts(capfd, stack):
    def experts(x, weights):
        return x @ weights[jnp.argsort(x[0, 0, :LAYERS])[:2]].T

    x = activations(2, 1)
    check(capfd, experts, x, stack[0], x @ stack[1][np.argsort(x[0, 0, :LAYERS])[:2]].mT)


def test_the_gradient_of_the_activations(capfd, stack):
    x = activations(2)
    gradient = jax.grad(lambda x, w: jnp.sum((x @ w[2].T) ** 2) / 2)
    check(capfd, gradient, x, stack[0], x @ stack[1][2].T @ stack[1][2])


def test_weights_that_are_dequantised_before_a_loop(capfd, stack):
    def repeated(x, weights):
        matrix = weights[0].dequantize()
        return jax.lax.scan(lambda total, row: (total + matrix @ row, None), jnp.zeros(N), x)[0]

    x = activations(20)
    check(capfd, repeated, x, stack[0], stack[1][0] @ x.sum(0, np.float64), room=N * K * 0.8)
