"""load_gguf and gguf_metadata, against the gguf package."""

import io
import struct
import sys

import gguf
import jax
import numpy as np
import pytest
from test_low_bit_helpers import write_gguf

import nybble
from nybble import gguf_reading
from nybble.gguf_parts import read_parts

pytestmark = pytest.mark.filterwarnings("error")

Kind = gguf.GGMLQuantizationType
PACKED = [
    "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL",
    "IQ4_XS", "TQ2_0", "MXFP4", "NVFP4",
]  # fmt: skip


def random_blocks(kind, shape, seed=0):
    block, size = gguf.GGML_QUANT_SIZES[Kind[kind]]
    byte_shape = (*shape[:-1], shape[-1] // block * size)
    return np.random.default_rng(seed).integers(0, 256, byte_shape, np.uint8), Kind[kind]


def assert_decodes_as(array, stored, signed_zeros=True):
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(*stored)
    actual = np.asarray(array.dequantize() if isinstance(array, nybble.QuantizedArray) else array)
    np.testing.assert_array_equal(actual, expected, strict=True)
    if signed_zeros:
        assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("kind", PACKED)
def test_random_blocks_stay_packed_and_exact(tmp_path, kind):
    shapes = [(256,), (3, 512), (2, 5, 768), (2, 1, 3, 256), (1100, 2048)]
    stored = {str(shape): random_blocks(kind, shape) for shape in shapes}
    tensors = nybble.load_gguf(write_gguf(tmp_path / "model.gguf", stored))
    assert list(tensors) == list(stored)
    for name, (data, _) in stored.items():
        assert tensors[name].nbytes <= 1.15 * data.nbytes
        assert_decodes_as(tensors[name], stored[name])
    experts, kind = stored["(2, 5, 768)"]
    assert_decodes_as(tensors["(2, 5, 768)"][1], (experts[1], kind))


@pytest.mark.parametrize("kind", PACKED)
def test_another_backend_may_hold_them(tmp_path, kind):
    stored = random_blocks(kind, (4, 512))
    if kind == "MXFP4":  # XLA:CPU flushes the smallest scales to zero.
        stored[0][:, ::17] |= 4
    device = jax.devices("cpu")[1]
    array = nybble.load_gguf(write_gguf(tmp_path / "model.gguf", {"w": stored}), device=device)["w"]
    assert {leaf.device for leaf in jax.tree.leaves(array)} == {device}
    assert_decodes_as(array, stored, signed_zeros=False)


def test_nvfp4_keeps_byte_scales_unless_one_is_480(tmp_path):
    data, kind = random_blocks("NVFP4", (256, 64))
    data[:, :4] = np.arange(256)[:, None]
    stored = {"all": (data, kind), "usual": (data[:255], kind)}
    tensors = nybble.load_gguf(write_gguf(tmp_path / "model.gguf", stored))
    assert tensors["usual"].scales.dtype.name == "float8_e4m3fn"
    for name in stored:
        assert type(tensors[name]) is nybble.QuantizedArray
        assert_decodes_as(tensors[name], stored[name])


def test_empty_tensors_load(tmp_path):
    stored = {kind: random_blocks(kind, (0, 256)) for kind in [*PACKED, "F32"]}
    tensors = nybble.load_gguf(write_gguf(tmp_path / "model.gguf", stored))
    assert {tensor.shape for tensor in tensors.values()} == {(0, 256)}


@pytest.mark.parametrize("backend", ["nybble", "cpu"])
@pytest.mark.parametrize("kind", ["Q2_K", "Q6_K", "NVFP4", "F32"])
def test_tensors_are_joined_from_slices_that_overlap(tmp_path, monkeypatch, kind, backend):
    monkeypatch.setattr(gguf_reading, "_LEAST_BYTES_IN_A_SLICE", 1)
    monkeypatch.setattr(gguf_reading, "_MOST_BYTES_ALWAYS_WHOLE", 1)
    stored = {f"w{rows}": random_blocks(kind, (rows, 512), seed=rows) for rows in (1500, 3, 497)}
    (part,) = read_parts(write_gguf(tmp_path / "model.gguf", stored))
    wanted = {"w": gguf_reading.Joined(tuple(part.tensors), (2, 1000, 512))}
    device = jax.devices(backend)[1]
    array = gguf_reading.read_arrays(wanted, "model", device)["w"]
    assert {leaf.device for leaf in jax.tree.leaves(array)} == {device}
    data = np.concatenate([data for data, _ in stored.values()])
    assert_decodes_as(array, (data.reshape(2, 1000, -1), Kind[kind]), signed_zeros=False)


def test_other_types_become_floats_with_one_warning(tmp_path):
    kinds = ["IQ1_M", "IQ1_S", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ3_S", "IQ3_XXS", "TQ1_0"]
    stored = {kind: random_blocks(kind, (2, 256, 1024)) for kind in kinds}
    cost = r"IQ1_M, .*TQ1_0 cannot stay packed, so 8 .* 16\.0 MiB instead of 1\.2 MiB"
    with pytest.warns(UserWarning, match=cost) as caught:
        tensors = nybble.load_gguf(write_gguf(tmp_path / "model.gguf", stored))
    assert [warning.filename for warning in caught] == [__file__]
    for kind in kinds:
        assert_decodes_as(tensors[kind], stored[kind])


def test_a_type_that_nobody_decodes_is_named(tmp_path):
    path = write_gguf(tmp_path / "model.gguf", {"w": random_blocks("Q8_K", (1, 256))})
    with pytest.raises(ValueError, match=r"'w' of .*model\.gguf has the type Q8_K"):
        nybble.load_gguf(path)


def test_a_truncated_file_names_the_first_tensor_that_is_cut(tmp_path):
    stored = {f"w{rows}": random_blocks("Q4_K", (rows, 512)) for rows in (1, 2, 3)}
    path = write_gguf(tmp_path / "model.gguf", stored)
    whole = path.read_bytes()
    path.write_bytes(whole[: -3 * 288 - 1])
    with pytest.raises(ValueError, match=r"model\.gguf is truncated.* tensor 'w2' ends"):
        nybble.load_gguf(path)
    assert nybble.gguf_metadata(path) == {"general.architecture": "llama"}
    for size in range(len(whole) - 6 * 288):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"model\.gguf is (truncated|not a valid GGUF file)"):
            nybble.load_gguf(path)


def text(data):
    return struct.pack("<Q", len(data)) + data


def header(keys=(), tensors=(), version=3):
    counts = struct.pack("<IQQ", version, len(tensors), len(keys))
    return b"GGUF" + counts + b"".join([*keys, *tensors]) + bytes(256)


def key(layout, *numbers, name=b"k"):
    return text(name) + struct.pack(f"<{layout}", *numbers)


def tensor(*sizes, kind=0, offset=0):
    return text(b"w") + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, offset)


DAMAGED = {
    "does not start with GGUF": b"<!DOCTYPE html>",
    "has version 1": header(version=1),
    "big-endian": header(version=3 << 24),
    f"claims {2**60} tensors": b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0),
    "has 1000 keys, so the file is truncated": b"GGUF" + struct.pack("<IQQ", 3, 0, 1000),
    f"key 'k' has a string of {2**62} bytes": header([key("IQ", 8, 2**62)]),
    f"key 'k' claims {2**40} elements": header([key("IIQ", 9, 0, 2**40)]),
    "key 'k' has the unknown type 13": header([key("I", 13)]),
    "key 'k' nests arrays": header([key("I", 9) + struct.pack("<IQ", 9, 1) * 5000]),
    "key 'k' appears twice": header([key("IB", 0, 1)] * 2),
    "alignment is 0": header([key("II", 4, 0, name=b"general.alignment")]),
    "split.count is not an integer": header([key("If", 6, 2, name=b"split.count")]),
    "tensor 'w' appears twice": header(tensors=[tensor(1)] * 2),
    "tensor 'w' claims 99 axes": header(tensors=[tensor(*[1] * 99)]),
    "tensor 'w' claims the shape": header(tensors=[tensor(0, 2**63)]),
    "tensor 'w' has rows of 33, but Q4_0": header(tensors=[tensor(33, 32, kind=2)]),
    "tensor 'w' of .* has the type 999": header(tensors=[tensor(32, kind=999)]),
    "truncated.* tensor 'w' ends": header(tensors=[tensor(1, offset=2**63)]),
}


@pytest.mark.parametrize("complaint", DAMAGED)
def test_a_damaged_header_is_explained(tmp_path, complaint):
    path = tmp_path / "model.gguf"
    path.write_bytes(DAMAGED[complaint])
    with pytest.raises(ValueError, match=complaint) as caught:
        nybble.load_gguf(path)
    assert str(path) in str(caught.value)


def test_metadata_is_plain_and_comes_from_any_part(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama", split_max_tensors=1)
    expected = {"bool": True, "string": "naïve", "float32": 0.5, "float64": 0.1}
    for bits in (8, 16, 32, 64):
        expected |= {f"int{bits}": -(2 ** (bits - 1)), f"uint{bits}": 2**bits - 1}
    for name, value in expected.items():
        getattr(writer, f"add_{name}")(name, value)
    lists = {"words": ["a", "", "▁b"], "numbers": [1, -2], "nested": [[1], [2, 3]]}
    for name, value in lists.items():
        writer.add_array(name, value)
    for name in "ab":
        writer.add_tensor(name, np.zeros(4, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    for path in [tmp_path, *tmp_path.iterdir()]:
        metadata = nybble.gguf_metadata(path)
        for name, value in (expected | lists).items():
            assert repr(metadata[name]) == repr(value)


def test_alignment_and_strings_that_are_not_utf_8(tmp_path):
    keys = [key("II", 4, 256, name=b"general.alignment"), key("I", 8) + text(b"\xff")]
    path = tmp_path / "model.gguf"
    path.write_bytes(header(keys, [tensor(1)])[:256] + struct.pack("<f", 7))
    assert nybble.load_gguf(path)["w"].tolist() == [7]
    assert nybble.gguf_metadata(path)["k"].encode(errors="surrogateescape") == b"\xff"


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_on_a_terminal(tmp_path, monkeypatch, is_terminal):
    path = write_gguf(tmp_path / "a\x1b[2Jb.gguf", {"w": random_blocks("Q4_0", (1, 32))})
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    nybble.load_gguf(path)
    assert "a?[2Jb.gguf" in screen.getvalue() if is_terminal else screen.getvalue() == ""
