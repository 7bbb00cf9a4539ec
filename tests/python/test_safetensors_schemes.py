"""Each quantizer's layout gives the numbers that were packed, in an array that stays small."""

import tracemalloc

import checkpoints
import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from checkpoints import (
    assert_close,
    awq,
    bitsandbytes,
    compressed_fp4,
    compressed_integers,
    fp8,
    gptq,
    write,
)

import nybble

pytestmark = pytest.mark.filterwarnings("error")

EACH_KIND = {
    "gptq": lambda: gptq(sym=True),
    "gptq 3-bit act-order": lambda: gptq(bits=3, desc_act=True),
    "gptq short last group": lambda: gptq((32, 1000), size=64, desc_act=True),
    "gptq padded": lambda: gptq((32, 1000), size=64),
    "gptq 3-bit padded": lambda: gptq((32, 1000), bits=3, size=64, sym=True),
    "awq": awq,
    "int8": lambda: compressed_integers(bits=8, size=-1, sym=False, packed=False),
    "fp8": fp8,
    "nvfp4": lambda: compressed_fp4("nvfp4"),
    "mxfp4": lambda: compressed_fp4("mxfp4"),
    "nf4": bitsandbytes,
    "nf4 across rows": lambda: bitsandbytes((24, 300)),
    "llm.int8": checkpoints.bitsandbytes_int8,
}


def load(folder, made, growth=1.15, **options):
    tensors = nybble.load_safetensors(write(folder, made), **options)
    assert list(tensors) == ["fc.weight"]
    weight = tensors["fc.weight"]
    assert isinstance(weight, nybble.QuantizedArray) and weight.axis == -1
    assert_close(weight.dequantize(), made.numbers)
    assert weight.nbytes <= growth * sum(tensor.nbytes for tensor in made.tensors.values())
    return weight


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
@pytest.mark.parametrize("sym", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"version": "gptq_v2"}, {"size": -1}, {"desc_act": True}], ids=str
)
def test_gptq(tmp_path, bits, sym, options):
    weight = load(tmp_path, gptq(bits=bits, sym=sym, **options))
    is_plain = sym and bits != 3 and "desc_act" not in options
    assert (type(weight) is nybble.QuantizedArray) == is_plain


@pytest.mark.parametrize("bits", [3, 4])
@pytest.mark.parametrize(
    "shape, size", [((32, 160), 128), ((32, 96), 128), ((37, 203), 16), ((600, 4224), 128)]
)
def test_gptq_of_awkward_sizes(tmp_path, bits, shape, size):
    load(tmp_path, gptq(shape, bits, size, desc_act=True))


def test_a_symmetric_gptq_keeps_zero_points_that_are_not_in_the_middle(tmp_path):
    made = gptq()
    made.config["sym"] = True
    load(tmp_path, made)


def test_gptq_without_act_order_needs_no_g_idx(tmp_path):
    made = gptq()
    del made.tensors["g_idx"]
    assert load(tmp_path, made).order is None


@pytest.mark.parametrize("bits, ones", [(2, 0x55555555), (4, 0x11111111), (8, 0x01010101)])
def test_gptqmodel_subtracts_from_whole_words_of_zero_points(tmp_path, bits, ones):
    made = gptq((256, 128), bits, version="gptq_v2")
    made.tensors["qzeros"] -= np.int32(ones)
    made.config.update(checkpoint_format="gptq", meta={"quantizer": ["gptqmodel:2.2.0"]})
    load(tmp_path, made)


@pytest.mark.parametrize("kind", ["gptq 3-bit act-order", "gptq short last group", "awq"])
def test_loading_is_the_same_under_jaxs_strict_settings(tmp_path, kind):
    made = EACH_KIND[kind]()
    with jax.enable_x64(), jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        weight = nybble.load_safetensors(write(tmp_path, made))["fc.weight"]
    assert_close(weight.dequantize(), made.numbers)


def test_gptq_overrides(tmp_path):
    layers = {"a.up": gptq(), "a.down": gptq(bits=8, size=64), "b.down": gptq(bits=2, size=-1)}
    dynamic = {r"+:a\.down": {"bits": 8, "group_size": 64}, ".*down": {"bits": 2, "group_size": -1}}
    config = layers["a.up"].config | {"dynamic": dynamic | {"-:head": {}}}
    write(tmp_path, layers, config, **{"head.weight": np.ones((2, 2), np.float16)})
    tensors = nybble.load_safetensors(tmp_path)
    assert tensors["head.weight"].dtype == np.float16
    for name, made in layers.items():
        assert_close(tensors[f"{name}.weight"].dequantize(), made.numbers)


@pytest.mark.parametrize("version", ["gemm", "gemv"])
@pytest.mark.parametrize(
    "shape, size", [((24, 128), 32), ((8, 192), 64), ((16, 72), -1), ((520, 4224), 128)]
)
def test_awq(tmp_path, version, shape, size):
    load(tmp_path, awq(shape, size, version))


@pytest.mark.parametrize("bits", [2, 3, 4, 5, 6, 8])
@pytest.mark.parametrize("sym", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"size": -1, "shape": (7, 101)}, {"shuffled": True}], ids=str
)
def test_compressed_packed_integers(tmp_path, bits, sym, options):
    load(tmp_path, compressed_integers(bits=bits, sym=sym, **options))


@pytest.mark.parametrize("sym", [False, True])
@pytest.mark.parametrize("options", [{}, {"size": -1}, {"shuffled": True}], ids=str)
def test_compressed_bytes(tmp_path, sym, options):
    load(tmp_path, compressed_integers(bits=8, sym=sym, packed=False, **options))


@pytest.mark.parametrize("sym", [False, True])
def test_early_compressed_tensors_left_zero_points_unpacked(tmp_path, sym):
    made = compressed_integers(sym=sym)
    unpacked = compressed_integers(sym=sym, packed=False).tensors
    made.tensors["weight_zero_point"] = unpacked.get("weight_zero_point", np.zeros((20, 4), "i1"))
    made.tensors["weight_g_idx"] = np.full(128, -1, np.int32)
    assert (type(load(tmp_path, made)) is nybble.QuantizedArray) == sym


@pytest.mark.parametrize(
    "block, strategy",
    [
        ((40, 592), "tensor"),
        ((1, 592), "channel"),
        ((16, 128), "block"),
        ((16, 128), None),
        ((40, 592), None),
    ],
)
def test_fp8(tmp_path, block, strategy):
    assert load(tmp_path, fp8((40, 592), block, strategy)).values.dtype == jnp.float8_e4m3fn


def test_gptqmodel_divides_fp8_by_its_scales(tmp_path):
    made = fp8(strategy=None)
    made.tensors["weight_scale_inv"] **= -1
    made.config["weight_scale_semantics"] = "inverse"
    load(tmp_path, made)


def test_compressed_groups_targets_and_ignore(tmp_path):
    layers = {
        "mlp.up": compressed_integers(),
        "mlp.down": compressed_fp4("nvfp4"),
        "attention.q": fp8(),
        "attention.k": compressed_integers(bits=8, size=-1),
        "embed_tokens": compressed_integers(size=64),
    }
    targets = ["Linear", "re:.*down", r"re:attention\.", "attention.k", "Embedding"]
    groups = {
        f"group_{target}": made.config["config_groups"]["group_0"]
        | {"targets": [target], "format": made.config["format"]}
        for target, made in zip(targets, layers.values(), strict=True)
    }
    config = {"quant_method": "compressed-tensors", "format": "mixed-precision"}
    config |= {"config_groups": groups, "ignore": ["lm_head"]}
    others = {"lm_head.weight": np.ones((2, 2), "f2"), "attention.q.input_scale": np.ones(1, "f4")}
    tensors = nybble.load_safetensors(write(tmp_path, layers, config, **others))
    assert set(tensors) == {*others, *(f"{name}.weight" for name in layers)}
    for name, made in layers.items():
        assert_close(tensors[f"{name}.weight"].dequantize(), made.numbers)


@pytest.mark.parametrize("kind, nested", [("nf4", False), ("nf4", True), ("fp4", True)])
@pytest.mark.parametrize("shape", [(160, 128), (40, 480), (40, 1000), (33, 1001), (1, 64)])
def test_bitsandbytes(tmp_path, kind, nested, shape):
    load(tmp_path, bitsandbytes(shape, kind, nested))


def test_bitsandbytes_with_blocks_longer_than_rows_and_float_storage(tmp_path):
    made = bitsandbytes((30, 200), block=512)
    made.tensors["weight"] = made.tensors["weight"].reshape(-1, 2).view(ml_dtypes.bfloat16)
    load(tmp_path, made)


@pytest.mark.parametrize("kind", EACH_KIND)
@pytest.mark.parametrize("backend", [None, "cpu"])
def test_what_a_weight_can_do(tmp_path, kind, backend):
    made = EACH_KIND[kind]()
    device = jax.devices(backend)[1]
    weight, numbers = load(tmp_path, made, device=device), made.numbers
    assert {leaf.device for leaf in jax.tree.leaves(weight)} == {device}
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=(3, size)).astype(np.float32) for size in numbers.shape[::-1])
    ids = np.array([[5, 0], [11, 5]])

    def uses(w):
        products = x @ w.T, w @ x.T, x[0] @ w.T, w @ x[0], y @ w, w.T @ y.T, w @ w.T, w[2] @ x.T
        return *products, x @ w[3:9].T, w[ids], w[-1]

    for actual, expected in zip(jax.jit(uses)(weight), uses(numbers), strict=True):
        is_quantized = isinstance(actual, nybble.QuantizedArray)
        assert_close(actual.dequantize() if is_quantized else actual, expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: gptq(desc_act=True, seed=seed),
        lambda seed: gptq(bits=3, sym=True, desc_act=True, seed=seed),
        lambda seed: gptq((32, 1000), size=64, desc_act=True, seed=seed),
        lambda seed: bitsandbytes((24, 300), nested=seed == 1),
    ],
)
def test_stacked_layers(tmp_path, make):
    layers = {str(seed): make(seed) for seed in range(3)}
    tensors = nybble.load_safetensors(write(tmp_path, layers))
    stack = jax.tree.map(
        lambda *leaves: jnp.stack(leaves), *(tensors[f"{n}.weight"] for n in layers)
    )
    numbers = np.stack([made.numbers for made in layers.values()])
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=(2, size)).astype(np.float32) for size in numbers.shape[:0:-1])

    def uses(w):
        return x @ w.T, w @ x.T, x[0] @ w.T, w @ x[0], y @ w, w.T @ y.T

    expected = [np.stack(results) for results in zip(*map(uses, numbers), strict=True)]
    scanned = jax.lax.scan(lambda carry, w: (carry, uses(w)), 0, stack)[1]
    for results in (scanned, jax.vmap(uses)(stack), uses(stack)):
        for actual, wanted in zip(results, expected, strict=True):
            assert_close(actual, wanted)
    assert_close(stack.dequantize(), numbers)
    assert_close(x @ stack[1].T, expected[0][1])
    assert_close(jax.jit(lambda w, ids: x @ w[ids].T)(stack, np.array([2, 0])), expected[0][[2, 0]])
    assert_close(jax.vmap(lambda row: row @ stack[0].T)(x), expected[0][0])
    rows = stack[0][np.array([[1, 2], [3, 4]])]
    assert_close(rows[1].dequantize(), numbers[0, 3:5])
    assert_close(rows @ x.T, numbers[0, 1:5].reshape(2, 2, -1) @ x.T)
    gradient = jax.grad(lambda x: (x @ stack[0].T * y).sum())(x)
    assert_close(gradient, y @ numbers[0])


@pytest.mark.parametrize("shape", [(3,), (2, 3), (2, 2, 3)])
def test_rows_that_are_picked_under_vmap(tmp_path, shape):
    made = gptq(desc_act=True)
    weight = load(tmp_path, made)
    ids = np.arange(np.prod(shape)).reshape(shape)
    rows, numbers = jax.vmap(lambda picks: weight[picks])(ids), made.numbers[ids]
    x = np.float32(made.numbers[:2])
    assert_close(rows.dequantize(), numbers)
    assert_close(rows[1].dequantize(), numbers[1])
    assert_close(rows @ x.T, numbers @ x.T)
    assert_close(x @ rows.T, x @ numbers.swapaxes(-1, -2))


@pytest.mark.parametrize(
    "make", [lambda shape: gptq(shape, 3, 128, desc_act=True), awq, bitsandbytes]
)
def test_loading_takes_little_more_than_the_files(tmp_path, make):
    """NumPy reports its memory to tracemalloc. Arrays that JAX has adopted count too."""
    made = make((1024, 1024))
    write(tmp_path, {str(number): made for number in range(64)})
    nybble.load_safetensors(tmp_path)  # Compiles.
    tracemalloc.start()
    try:
        tensors = nybble.load_safetensors(tmp_path)
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak - held < 0.2 * sum(weight.nbytes for weight in tensors.values())
