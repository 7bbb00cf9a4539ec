"""Every way in and out for arrays of types that are narrower than a byte."""

import pickle

import jax
import numpy as np
import pytest
from test_low_bit_helpers import HOLDS_FP6, write_safetensors

import nybble

BITS = {"float6_e2m3fn": 6, "float6_e3m2fn": 6, "float4_e2m1fn": 4, "int4": 4, "uint2": 2}
ONE_BIT = {"int1": 1, "uint1": 1}


def random_values(name, shape):
    if name.startswith("float6") and not HOLDS_FP6:
        pytest.skip("this JAX cannot hold FP6 arrays")
    bits = (BITS | ONE_BIT)[name]
    return np.random.default_rng(0).integers(0, 2**bits, shape, np.uint8).view(name)


def packed(values):
    """Each element's bits in turn, the lowest first."""
    bits = np.unpackbits(values.view(np.uint8).reshape(-1, 1), axis=1, bitorder="little")
    return np.packbits(bits[:, : (BITS | ONE_BIT)[values.dtype.name]], bitorder="little").tobytes()


def assert_same(actual, expected):
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def by_rows():
    return jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:2], ("a",)), jax.P("a"))


@pytest.mark.parametrize("name", BITS | ONE_BIT)
def test_the_host_gets_an_element_in_each_byte(name):
    values = random_values(name, (6, 35))
    for way_out in [
        np.asarray,
        jax.device_get,
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: jax.device_put(x, jax.devices("cpu")[0]),
        lambda x: jax.device_put(x, jax.devices()[1]),
    ]:
        assert_same(way_out(jax.device_put(values)), values)
    assert_same(jax.device_put(values, by_rows()), values)
    assert str(jax.device_put(values)) == str(values)
    with pytest.raises(BufferError):
        memoryview(jax.device_put(values))


@pytest.mark.parametrize("name", BITS)
def test_results_and_callbacks(name):
    values = random_values(name, (6, 35))
    flip = jax.jit(lambda x: x[::-1], out_shardings=by_rows())
    assert_same(flip(jax.device_put(values, by_rows())), values[::-1])
    on_host = jax.jit(lambda x: jax.pure_callback(lambda x: np.asarray(x)[::-1].copy(), x, x))
    assert_same(on_host(values), values[::-1])


@pytest.mark.parametrize("name", BITS | ONE_BIT)
@pytest.mark.parametrize("shape", [(), (0, 3), (2,), (3,), (7, 14301)])
@pytest.mark.parametrize("backend", ["nybble", "cpu"])
def test_packed_bytes(name, shape, backend):
    values = random_values(name, shape)
    array = nybble.from_packed(packed(values), name, shape, device=jax.devices(backend)[0])
    assert_same(array, values)
    assert nybble.to_packed(array) == packed(values)
    assert backend == "cpu" or array.on_device_size_in_bytes() == len(packed(values))


def test_fp6_in_safetensors(tmp_path):
    a, b = random_values("float6_e2m3fn", (3, 4)), random_values("float6_e3m2fn", (8,))
    stored = {"a": ("F6_E2M3", a.shape, packed(a)), "b": ("F6_E3M2", b.shape, packed(b))}
    tensors = nybble.load_safetensors(write_safetensors(tmp_path / "fp6.safetensors", stored))
    assert_same(tensors["a"], a)
    assert_same(tensors["b"], b)
    assert tensors["a"].on_device_size_in_bytes() == 9
