"""The loaders lose nothing in silence: neither the high bits of a value nor a part of a model."""

import json

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file
from test_low_bit_helpers import write_gguf

import nybble

pytestmark = pytest.mark.filterwarnings("error")

TENSORS = {f"w{i}": np.full((2, 32), i, np.float32) for i in range(6)}


def assert_loaded(tensors, names=TENSORS):
    assert sorted(tensors) == sorted(names)
    for name in names:
        np.testing.assert_array_equal(tensors[name], TENSORS[name])


@pytest.fixture(params=["safetensors", "gguf", "from_packed"])
def reload(request, tmp_path):
    def through_file(values):
        path = tmp_path / "file"
        if request.param == "from_packed":
            return nybble.from_packed(values.tobytes(), values.dtype, values.shape)
        if request.param == "safetensors":
            save_file({"the data": values}, path)
            return nybble.load_safetensors(path)["the data"]
        if values.dtype == np.uint64:
            pytest.skip("GGUF has no unsigned tensors")
        return nybble.load_gguf(write_gguf(path, {"the data": (values, None)}))["the data"]

    return through_file


@pytest.mark.parametrize(
    "values",
    [np.int64([-(2**31), 2**31 - 1]), np.uint64([2**32 - 1]), np.float64([0.5, np.nan, -np.inf])],
)
def test_wide_values_that_fit_are_loaded(reload, values):
    np.testing.assert_array_equal(np.asarray(reload(values)), values)


@pytest.mark.parametrize(
    "values",
    [np.int64([0, 2**31]), np.int64([-(2**31) - 1]), np.uint64([2**32]), np.float64([1e300])],
)
def test_wide_values_that_do_not_fit_need_x64(reload, values):
    with pytest.raises(ValueError, match=r"the data.*do not fit.*jax_enable_x64"):
        reload(values)
    with jax.enable_x64(True):
        np.testing.assert_array_equal(np.asarray(reload(values)), values, strict=True)


def test_rounding_warns(reload):
    with pytest.warns(UserWarning, match=r"the data.*rounded to float32.*jax_enable_x64"):
        assert reload(np.float64([0.1])) == np.float32(0.1)


def split_safetensors(folder, name="model-{:05}-of-00003.safetensors", encoding="utf-8"):
    homes = {tensor: name.format(i // 2 + 1) for i, tensor in enumerate(TENSORS)}
    for file in set(homes.values()):
        save_file({t: TENSORS[t] for t in TENSORS if homes[t] == file}, folder / file)
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": homes}), encoding)
    return index, sorted(folder.glob("*.safetensors"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_index_a_folder_or_a_part_gives_all(tmp_path, encoding):
    index, parts = split_safetensors(tmp_path, "piece{}.safetensors", encoding)
    save_file({"other": TENSORS["w1"]}, tmp_path / "adapter.safetensors")
    for path in [index, tmp_path, *parts]:
        assert_loaded(nybble.load_safetensors(path))
    assert list(nybble.load_safetensors(tmp_path / "adapter.safetensors")) == ["other"]


def test_numbered_parts_need_no_index(tmp_path):
    index, parts = split_safetensors(tmp_path)
    index.write_text("damaged")
    assert_loaded(nybble.load_safetensors(parts[1]))
    with pytest.raises(ValueError, match="not a valid safetensors index"):
        nybble.load_safetensors(tmp_path)
    index.unlink()
    assert_loaded(nybble.load_safetensors(tmp_path))


def test_a_loop_over_the_parts_reads_each_tensor_once(tmp_path):
    _, parts = split_safetensors(tmp_path)
    first, second = (nybble.load_safetensors(part) for part in parts[:2])
    assert all(first[name] is second[name] for name in TENSORS)
    first["w0"].delete()
    assert_loaded(nybble.load_safetensors(parts[2]))
    assert nybble.load_safetensors(parts[0])["w1"] is not first["w1"]
    second = nybble.load_safetensors(parts[1])
    with jax.default_device(jax.devices()[1]):
        assert nybble.load_safetensors(parts[2])["w1"].device == jax.devices()[1]
    assert_loaded(nybble.load_safetensors(parts[1], whole=False), ["w2", "w3"])


def test_a_part_whose_others_are_missing_loads_alone(tmp_path):
    index, parts = split_safetensors(tmp_path)
    parts[2].unlink()
    with pytest.warns(UserWarning, match=r"loaded alone.*00003-of-00003\.safetensors is missing"):
        assert_loaded(nybble.load_safetensors(parts[0]), ["w0", "w1"])
    with pytest.raises(FileNotFoundError, match=r"00003-of-00003\.safetensors is missing"):
        nybble.load_safetensors(index)
    save_file({"w4": TENSORS["w4"]}, parts[2])
    with pytest.raises(ValueError, match=r"puts tensor 'w5' in .*, which lacks it"):
        nybble.load_safetensors(index)


def test_mxfp4_may_have_its_scales_in_another_part(tmp_path):
    halves = {"w_blocks": np.full((1, 1, 16), 0x71, np.uint8), "w_scales": np.uint8([[128]])}
    for number, (name, values) in enumerate(halves.items()):
        save_file({name: values}, tmp_path / f"model-{number:05}-of-00001.safetensors")
    np.testing.assert_array_equal(
        nybble.load_safetensors(tmp_path)["w"].dequantize(), [[1, 12] * 16]
    )


@pytest.mark.parametrize("kind", ["gguf", "safetensors"])
def test_a_folder_must_hold_one_model(tmp_path, kind):
    load = getattr(nybble, f"load_{kind}")
    with pytest.raises(FileNotFoundError, match="holds no"):
        load(tmp_path)
    for name in "ab":
        if kind == "gguf":
            write_gguf(tmp_path / f"{name}.gguf", {"w0": (TENSORS["w0"], None)})
        else:
            save_file({"w0": TENSORS["w0"]}, tmp_path / f"{name}.safetensors")
    with pytest.raises(ValueError, match=f"holds several .* a.{kind}, b.{kind}"):
        load(tmp_path)
