"""Quantized checkpoints: their configurations, parts and raw tensors, and what is refused."""

import contextlib
import copy
import json
import pickle
import shutil

import jax
import numpy as np
import pytest
from checkpoints import (
    assert_close,
    awq,
    bitsandbytes,
    bitsandbytes_int8,
    compressed_fp4,
    compressed_integers,
    fp8,
    gptq,
    write,
)
from safetensors.numpy import save_file

import nybble

pytestmark = pytest.mark.filterwarnings("error")

GPTQ = gptq(desc_act=True)
RAW_NAMES = {f"fc.{role}" for role in GPTQ.tensors}
EACH_SCHEME = [
    GPTQ,
    awq(),
    compressed_integers(sym=False, shuffled=True),
    compressed_fp4("nvfp4"),
    fp8(),
    fp8(strategy=None),
    bitsandbytes(nested=True),
]


def assert_loads(path, made=GPTQ):
    assert_close(nybble.load_safetensors(path)["fc.weight"].dequantize(), made.numbers)


def split(folder):
    """A part for each tensor."""
    (write(folder, GPTQ) / "model.safetensors").unlink()
    homes = {f"fc.{role}": f"{role}.safetensors" for role in GPTQ.tensors}
    for role, tensor in GPTQ.tensors.items():
        save_file({f"fc.{role}": tensor.copy()}, folder / f"{role}.safetensors")
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": homes}))
    return index, sorted(folder.glob("*.safetensors"))


@pytest.mark.parametrize(
    "file, made, content",
    [
        ("config.json", GPTQ, {"quantization_config": GPTQ.config}),
        ("config.json", GPTQ, {"text_config": {"quantization_config": GPTQ.config}}),
        ("config.json", fp8(), {"compression_config": fp8().config}),
        ("quantize_config.json", GPTQ, {"bits": 4, "group_size": 32, "desc_act": True}),
        ("quant_config.json", awq(), {"w_bit": 4, "q_group_size": 32, "version": "GEMM"}),
    ],
)
def test_where_a_configuration_may_be(tmp_path, file, made, content):
    (write(tmp_path, made) / "config.json").write_text('{"model_type": "llama"}')
    text = json.dumps(content, indent=2).replace("\n", "\r\n")
    (tmp_path / file).write_bytes(text.encode("utf-8-sig"))
    assert_loads(tmp_path / "model.safetensors", made)


def test_the_quantizers_file_completes_the_models(tmp_path):
    made = gptq(version="gptq_v2")
    write(tmp_path, made, {"quant_method": "gptq", "bits": 4, "group_size": 32})
    (tmp_path / "quantize_config.json").write_text(json.dumps(made.config))
    assert_loads(tmp_path, made)


def test_a_weight_may_span_parts(tmp_path):
    index, parts = split(tmp_path)
    for path in [tmp_path, index, *parts]:
        assert_loads(path)
    first, second = (nybble.load_safetensors(part) for part in parts[:2])
    assert first["fc.weight"] is second["fc.weight"]
    assert set(nybble.load_safetensors(parts[2], raw=True)) == RAW_NAMES
    assert list(nybble.load_safetensors(parts[1], whole=False)) == ["fc.qweight"]


def test_a_missing_or_truncated_part_is_named_with_its_tensor(tmp_path):
    index, parts = split(tmp_path)
    scales = tmp_path / "scales.safetensors"
    scales.write_bytes(scales.read_bytes()[:-1])
    for path in (tmp_path, index, parts[0], scales):
        with pytest.raises(ValueError, match=r"scales\.safetensors .* cut short .* 'fc\.scales'"):
            nybble.load_safetensors(path)
    scales.unlink()
    for path in (tmp_path, index, parts[0]):
        with pytest.raises(
            FileNotFoundError, match=r"scales\.safetensors is missing.*'fc\.scales'"
        ):
            nybble.load_safetensors(path)


def test_raw_tensors_come_in_a_plain_dictionary(tmp_path):
    asked = nybble.load_safetensors(write(tmp_path, GPTQ), raw=True)
    (tmp_path / "config.json").unlink()
    for tensors in (asked, nybble.load_safetensors(tmp_path)):
        assert type(tensors) is dict and set(tensors) == RAW_NAMES
        np.testing.assert_array_equal(tensors["fc.qweight"], GPTQ.tensors["qweight"])


def test_raw_tensors_can_still_be_looked_up(tmp_path):
    tensors = nybble.load_safetensors(write(tmp_path / "model", GPTQ))
    shutil.rmtree(tmp_path / "model")
    for role, stored in GPTQ.tensors.items():
        assert f"fc.{role}" in tensors
        np.testing.assert_array_equal(np.asarray(tensors[f"fc.{role}"]), stored, strict=True)
    assert list(tensors) == ["fc.weight"]
    assert tensors.get("fc.scales") is tensors["fc.scales"]
    assert tensors.get("fc.bias", 1) == tensors.pop("fc.bias", 1) == 1
    duplicate = copy.copy(tensors)
    assert tensors.pop("fc.g_idx").shape == (128,)
    assert "fc.g_idx" in duplicate and "fc.g_idx" not in tensors
    with pytest.raises(KeyError):
        tensors["fc.g_idx"]
    assert_close(pickle.loads(pickle.dumps(tensors))["fc.weight"].dequantize(), GPTQ.numbers)


def test_raw_tensors_can_be_looked_up_under_jit(tmp_path):
    scales_of = jax.jit(lambda tensors: tensors["fc.scales"] * 2)
    for seed in range(2):
        made = gptq(seed=seed)
        tensors = nybble.load_safetensors(write(tmp_path / str(seed), made))
        np.testing.assert_array_equal(scales_of(tensors), made.tensors["scales"] * 2)
    np.testing.assert_array_equal(jax.jit(lambda: tensors["fc.g_idx"])(), tensors["fc.g_idx"])
    assert jax.tree.structure(tensors) == jax.tree.structure(
        nybble.load_safetensors(tmp_path / "1")
    )
    assert jax.tree.leaves_with_path(tensors)[0][0][0] == jax.tree_util.DictKey("fc.weight")


def test_raw_tensors_of_a_file_that_was_written_over_are_refused(tmp_path):
    tensors = nybble.load_safetensors(write(tmp_path, GPTQ))
    (tmp_path / "model.safetensors").write_bytes(bytes(10000))
    with pytest.raises(ValueError, match=r"'fc\.qzeros' of .*model\.safetensors.* has changed"):
        tensors["fc.qzeros"]


@pytest.mark.parametrize(
    "text",
    [
        "damaged",
        "[]",
        json.dumps({"quantization_config": None}),
        json.dumps({"quantization_config": {"quant_method": "hqq"}}),
        json.dumps({"quantization_config": awq().config}),
        json.dumps({"quantization_config": fp8().config}),
    ],
)
def test_a_file_without_codes_needs_no_configuration(tmp_path, text):
    names = ["fc.weight", "act.scales", *(["fc.weight_scale"] if "Linear" in text else [])]
    save_file({name: np.ones((2, 2), np.float32) for name in names}, tmp_path / "a.safetensors")
    (tmp_path / "config.json").write_text(text)
    tensors = nybble.load_safetensors(tmp_path)
    assert type(tensors) is dict and set(tensors) == set(names)


def test_the_method_mxfp4_needs_no_reading(tmp_path):
    pair = {"w_blocks": np.full((1, 1, 16), 0x71, np.uint8), "w_scales": np.uint8([[128]])}
    tensors = nybble.load_safetensors(write(tmp_path, {}, {"quant_method": "mxfp4"}, **pair))
    np.testing.assert_array_equal(tensors["w"].dequantize(), [[1, 12] * 16])


@pytest.mark.parametrize("made", EACH_SCHEME)
def test_each_missing_or_misshapen_tensor_is_named(tmp_path, made):
    for role, tensor in made.tensors.items():
        rest = {other: value for other, value in made.tensors.items() if other != role}
        write(tmp_path, made._replace(tensors=rest))
        with pytest.raises(ValueError, match=rf"model\.safetensors needs 'fc\.{role}'"):
            nybble.load_safetensors(tmp_path)
        write(tmp_path, made._replace(tensors=rest | {role: np.concatenate([tensor, tensor])}))
        with pytest.raises(ValueError, match=r"tensor 'fc\..*' of .*model\.safetensors (has|is)"):
            nybble.load_safetensors(tmp_path)


def with_weights(made, **changes):
    group = made.config["config_groups"]["group_0"]
    return {"config_groups": {"group_0": group | {"weights": group["weights"] | changes}}}


PACKED = compressed_integers()


@pytest.mark.parametrize(
    "made, changes, complaint",
    [
        (GPTQ, {"quant_method": "hqq"}, "unknown scheme 'hqq'.*raw=True"),
        (GPTQ, {"bits": 8}, "16 rows, but 128 inputs of 8 bits call for 32"),
        (GPTQ, {"bits": 5}, "bits 5, and only 2, 3, 4, 8"),
        (GPTQ, {"bits": "4"}, "bits '4', not an integer"),
        (GPTQ, {"bits": None}, "does not give bits"),
        (GPTQ, {"group_size": 64}, r"shape \[4, 32\], but .* \[2, 32\]"),
        (GPTQ, {"group_size": 33}, "does not put the 128 columns in groups of 33"),
        (GPTQ, {"group_size": 0}, "group size 0"),
        (GPTQ, {"checkpoint_format": "marlin"}, "checkpoint_format 'marlin'"),
        (GPTQ, {"is_marlin_format": True}, "is_marlin_format"),
        (GPTQ, {"dynamic": {"-:f.": {}}}, "excludes it"),
        (GPTQ, {"dynamic": {"(": {}}}, "bad pattern"),
        (GPTQ, awq().config, "has the shape"),
        (awq(), {"version": "gemv_fast"}, "version 'gemv_fast'"),
        (awq(), {"backend": "llm-awq"}, "llm-awq"),
        (PACKED, {"format": "marlin-24"}, "format 'marlin-24'"),
        (PACKED, {"sparsity_config": {"format": "sparse-bitmask"}}, "sparse-bitmask"),
        (PACKED, {"ignore": ["re:f"]}, "excludes it"),
        (PACKED, {"config_groups": {}}, "no target"),
        (PACKED, with_weights(PACKED, num_bits=8), "20 x 128 weights of 8 bits"),
        (PACKED, with_weights(PACKED, strategy="channel"), r"call for \[20, 1\]"),
        (fp8(), with_weights(fp8(), type="int"), "type float8_e4m3fn, but must be int8"),
        (fp8(strategy=None), {"weight_block_size": [128]}, "a block has two sizes"),
        (bitsandbytes(), {"bnb_4bit_quant_type": "fp4"}, "bitsandbytes__fp4', which is missing"),
        (bitsandbytes_int8(), {"quant_method": "gptq", "bits": 8}, "qweight', which is missing"),
    ],
)
def test_a_configuration_that_does_not_fit_is_refused(tmp_path, made, changes, complaint):
    write(tmp_path, made, made.config | changes)
    with pytest.raises(ValueError, match=rf"tensor 'fc\..*model\.safetensors.*{complaint}"):
        nybble.load_safetensors(tmp_path)


def test_a_damaged_configuration_is_refused(tmp_path):
    (write(tmp_path, GPTQ) / "config.json").write_text('{"quantization_config": {')
    with pytest.raises(ValueError, match=r"'fc\.qweight' of .*config\.json is not a readable JSON"):
        nybble.load_safetensors(tmp_path)


def test_progress_counts_each_stored_byte_once(tmp_path, monkeypatch):
    counts = []

    def progress(label, total_bytes):
        counts.append(total_bytes)
        return contextlib.nullcontext(counts.append)

    monkeypatch.setattr("nybble.safetensors_files.progress", progress)
    nybble.load_safetensors(write(tmp_path, GPTQ, norm=np.ones(3, np.float32)))
    layer = sum(tensor.nbytes for tensor in GPTQ.tensors.values())
    assert counts == [12 + layer, 12, layer]
