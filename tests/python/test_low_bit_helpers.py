"""from_packed, to_packed, quantize and the file loaders."""

import json
import tracemalloc

import gguf
import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import nybble

rng = np.random.default_rng(0)
HOLDS_FP6 = jax.__version_info__ >= (0, 11)


def floats(array):
    return np.asarray(array).astype(np.float32)


@pytest.mark.parametrize(
    ("dtype", "data", "values"),
    [
        ("int4", b"\x21\xf7\x08", [1, 2, 7, -1, -8]),
        ("uint4", b"\x21\xf7", [[1, 2], [7, 15]]),
        ("int2", b"\xe4\x01", [0, 1, -2, -1, 1]),
        ("uint2", b"\x03", 3),
        ("float4_e2m1fn", b"\x71\x0a", [0.5, 6, -1]),
        ("float8_e8m0fnu", b"\x7f\x80", [1, 2]),
        ("int4", b"", [[], []]),
    ],
)
def test_packed_bytes_go_in_and_come_out(dtype, data, values):
    array = nybble.from_packed(data, dtype, np.shape(values))
    assert array.dtype == dtype
    np.testing.assert_array_equal(floats(array), np.float32(values), strict=True)
    assert nybble.to_packed(array) == data


def test_from_packed_keeps_no_link_to_its_source():
    data = bytearray(b"\x11" * 4096)
    array = nybble.from_packed(data, jnp.int4, 8192)
    data[0] = 0
    assert floats(array).min() == 1


def test_a_wrong_length_gives_both():
    with pytest.raises(ValueError, match=r"int4\[3, 3\] packs into 5 bytes, but the data has 9"):
        nybble.from_packed(bytes(9), jnp.int4, (3, 3))


ERRORS = {"int8": 0.01, "int4": 0.1, "int2": 0.45, "mxfp8": 0.04, "mxfp4": 0.13, "nvfp4": 0.11}
if HOLDS_FP6:
    ERRORS["mxfp6"] = 0.04


@pytest.mark.parametrize("format", ERRORS)
@pytest.mark.parametrize(("shape", "axis"), [((64, 128), -1), ((70, 45), 0)])
def test_quantized_arrays_multiply_on_either_backend(format, shape, axis):
    w = rng.standard_normal(shape, np.float32)
    q = nybble.quantize(w, format, axis=axis)
    decoded = np.asarray(q.dequantize(), np.float64)
    assert q.shape == shape
    assert np.linalg.norm(decoded - w) < ERRORS[format] * np.linalg.norm(w)

    x, y = (rng.standard_normal((3, size), np.float32) for size in shape)
    on_xla = nybble.quantize(w, format, axis=axis, device=jax.devices("cpu")[0])
    for result, expected in [
        (x @ q, x @ decoded),
        (jnp.asarray(y) @ q.T, y @ decoded.T),
        (q @ y[0], decoded @ y[0]),
        (x @ on_xla, x @ decoded),
    ]:
        assert np.linalg.norm(result - expected) < 1e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize("format", ["int4", "nvfp4"])
def test_quantized_arrays_are_indexed_and_scanned(format):
    q = nybble.quantize(rng.standard_normal((3, 40, 40)), format)
    decoded = np.asarray(q.dequantize())
    ids = np.array([5, 0, 5])
    np.testing.assert_array_equal(q[1][ids].dequantize(), decoded[1][ids])
    x = np.ones(40, np.float32)
    _, products = jax.lax.scan(lambda _, layer: (None, layer @ x), None, q)
    np.testing.assert_allclose(products, decoded @ x, atol=1e-4)


def test_mx_scales_follow_the_ocp_rules():
    w = np.zeros((6, 32), np.float32)
    w[:, 0] = [7.9, 8, 0, np.nan, np.inf, 3 * 2.0**-128]
    w[0, 1:4] = [2.5, 3.5, -0.25]
    q = nybble.quantize(w, "mxfp4")
    assert list(nybble.to_packed(q.scales)) == [127, 128, 0, 255, 255, 0]
    decoded = np.asarray(q.dequantize())
    np.testing.assert_array_equal(decoded[0, :4], [6, 2, 4, 0])
    np.testing.assert_array_equal(decoded[1:, 0], [8, 0, np.nan, np.nan, w[5, 0]])
    assert np.isnan(decoded[3]).all()
    assert q.nbytes == 6 * 17


@pytest.mark.skipif(HOLDS_FP6, reason="this JAX holds FP6 arrays")
def test_a_jax_without_fp6_is_named():
    with pytest.raises(TypeError, match="cannot hold arrays of float6_e2m3fn"):
        nybble.quantize(np.ones((1, 32)), "mxfp6")


def test_an_unknown_format_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'int3'.*int4"):
        nybble.quantize(np.zeros(32), "int3")


def write_safetensors(path, tensors):
    header, data = {}, b""
    for name, (dtype, shape, raw) in tensors.items():
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += raw
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def test_safetensors(tmp_path):
    path = write_safetensors(
        tmp_path / "model.safetensors",
        {
            "z": ("F4", [2, 2], b"\x71\x0a"),
            "scale": ("F8_E8M0", [2], b"\x00\x81"),
            "empty": ("F32", [0], b""),
            "half": ("BF16", [], np.array(1.5, ml_dtypes.bfloat16).tobytes()),
            "mlp_blocks": ("U8", [2, 1, 16], b"\x71" * 32),
            "mlp_scales": ("U8", [2, 1], b"\x7f\x81"),
        },
    )
    tensors = nybble.load_safetensors(path)
    assert set(tensors) == {"z", "scale", "empty", "half", "mlp"}
    np.testing.assert_array_equal(floats(tensors["z"]), [[0.5, 6], [-1, 0]])
    np.testing.assert_array_equal(floats(tensors["scale"]), [2.0**-127, 4])
    assert floats(tensors["half"]) == 1.5
    np.testing.assert_array_equal(tensors["mlp"].dequantize(), [[0.5, 6] * 16, [2, 24] * 16])

    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="not a valid safetensors file"):
        nybble.load_safetensors(path)


def write_gguf(path, tensors, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_gguf_is_bit_exact(tmp_path):
    w = rng.standard_normal((2, 5, 96), np.float32)
    kinds = [gguf.GGMLQuantizationType[n] for n in ("Q4_0", "Q8_0", "MXFP4", "F16", "BF16")]
    stored = {kind.name: (gguf.quantize(w, kind), kind) for kind in kinds}
    every_code = rng.integers(0, 256, (256, 17), np.uint8)
    every_code[:, 0] = np.arange(256)
    stored["every scale"] = every_code, kinds[2]
    stored["every number"] = every_code[:255], kinds[2]
    tensors = nybble.load_gguf(write_gguf(tmp_path / "model.gguf", stored))
    for name, (data, kind) in stored.items():
        tensor = tensors[name]
        decoded = tensor.dequantize() if isinstance(tensor, nybble.QuantizedArray) else tensor
        with np.errstate(over="ignore"):
            expected = gguf.dequantize(data, kind)
        np.testing.assert_array_equal(floats(decoded).view(np.uint32), expected.view(np.uint32))


@pytest.mark.parametrize("kind", ["gguf", "safetensors"])
def test_loading_takes_little_more_than_the_packed_size(tmp_path, kind):
    """NumPy reports its memory to tracemalloc, and Nybble its own to memory_stats."""
    blocks = rng.integers(0, 127, (32, 512, 128, 17), np.uint8)
    path = tmp_path / f"model.{kind}"
    if kind == "gguf":
        mxfp4 = gguf.GGMLQuantizationType.MXFP4
        write_gguf(path, {f"w{i}": (b.reshape(512, -1), mxfp4) for i, b in enumerate(blocks)})
    else:
        parts = {"blocks": blocks[..., 1:].copy(), "scales": blocks[..., 0].copy()}
        save_file({f"w{i}_{n}": p[i] for n, p in parts.items() for i in range(32)}, path)
    load = nybble.load_gguf if kind == "gguf" else nybble.load_safetensors
    jax.block_until_ready(load(path))  # Compiles.

    def device_bytes():
        return jax.devices()[0].memory_stats()["bytes_in_use"]

    before = device_bytes()
    tracemalloc.start()
    try:
        tensors = jax.block_until_ready(load(path))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sum(tensor.nbytes for tensor in tensors.values()) == blocks.nbytes
    assert peak + device_bytes() - before < 1.25 * blocks.nbytes
