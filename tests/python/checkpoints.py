"""Writes small quantized checkpoints, one bit at a time, from the makers' layouts."""

import json
from typing import NamedTuple

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


class Made(NamedTuple):
    tensors: dict  # By what follows the layer's name.
    numbers: np.ndarray
    config: dict


def write(folder, made, config=None, **others):
    """`made` is the layer "fc", or a dictionary of layers. Others are tensors."""
    layers = made if isinstance(made, dict) else {"fc": made}
    tensors = {
        f"{name}.{role}": np.array(tensor, order="C")
        for name, layer in layers.items()
        for role, tensor in layer.tensors.items()
    }
    folder.mkdir(exist_ok=True)
    save_file(tensors | others, folder / "model.safetensors")
    config = config or next(iter(layers.values())).config
    (folder / "config.json").write_text(json.dumps({"quantization_config": config}))
    return folder


def pack_rows(codes, bits):
    words = np.zeros((len(codes), -(-codes.shape[1] * bits // 32)), np.uint32)
    for column in range(codes.shape[1]):
        for bit in range(bits):
            word, place = divmod(column * bits + bit, 32)
            words[:, word] |= (codes[:, column].astype(np.uint32) >> bit & 1) << place
    return words.view(np.int32)


class Integers(NamedTuple):
    codes: np.ndarray
    scales: np.ndarray
    zeros: np.ndarray
    groups: np.ndarray

    @property
    def numbers(self):
        return (self.codes - self.zeros[:, self.groups]) * self.scales[:, self.groups].astype(float)


def integers(shape, bits, size, sym, shuffled, seed):
    rng = np.random.default_rng(seed)
    groups = np.arange(shape[1], dtype=np.int32) // (shape[1] if size == -1 else size)
    counts = shape[0], groups[-1] + 1
    return Integers(
        rng.integers(0, 2**bits, shape),
        rng.uniform(0.5, 2, counts).astype(np.float16),
        np.full(counts, 2 ** (bits - 1)) if sym else rng.integers(0, 2**bits, counts),
        rng.permutation(groups) if shuffled else groups,
    )


def gptq(shape=(32, 128), bits=4, size=32, sym=False, desc_act=False, version="gptq", seed=0):
    made = integers(shape, bits, size, sym, desc_act, seed)
    tensors = {
        "qweight": pack_rows(made.codes, bits).T,
        "qzeros": pack_rows((made.zeros.T - (version == "gptq")) % 2**bits, bits),
        "scales": made.scales.T,
        "g_idx": made.groups,
    }
    config = {"quant_method": "gptq", "bits": bits, "group_size": size, "sym": sym}
    config |= {"desc_act": desc_act, "checkpoint_format": version}
    return Made(tensors, made.numbers, config)


def awq(shape=(24, 128), size=32, version="gemm"):
    made = integers(shape, 4, size, False, False, 1)
    if version == "gemm":
        outputs = (np.arange(0, shape[0], 8)[:, None] + [0, 2, 4, 6, 1, 3, 5, 7]).ravel()
        codes, zeros, scales = made.codes[outputs].T, made.zeros[outputs].T, made.scales.T
    else:
        padding = (0, 0), (0, -made.scales.shape[1] % {32: 32, 64: 16}.get(size, 8))
        codes, zeros, scales = made.codes, np.pad(made.zeros, padding), np.pad(made.scales, padding)
    tensors = {"qweight": pack_rows(codes, 4), "qzeros": pack_rows(zeros, 4), "scales": scales}
    config = {"quant_method": "awq", "bits": 4, "group_size": size, "version": version}
    return Made(tensors, made.numbers, config | {"zero_point": True})


def compressed_config(form, **weights):
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "format": form, "config_groups": groups}


def compressed_integers(shape=(20, 128), bits=4, size=32, sym=True, shuffled=False, packed=True):
    made = integers(shape, bits, size, sym, shuffled, 2)
    middle = 2 ** (bits - 1)
    if packed:
        tensors = {"weight_packed": pack_rows(made.codes, bits), "weight_shape": np.int64(shape)}
        zeros = pack_rows(made.zeros.T, bits).T
    else:
        tensors = {"weight": (made.codes - middle).astype(np.int8)}
        zeros = (made.zeros - middle).astype(np.int8)
    tensors["weight_scale"] = made.scales
    tensors |= {} if sym else {"weight_zero_point": zeros}
    tensors |= {"weight_g_idx": made.groups} if shuffled else {}
    config = compressed_config(
        "pack-quantized" if packed else "int-quantized",
        type="int",
        num_bits=bits,
        symmetric=sym,
        strategy="channel" if size == -1 else "group",
        group_size=None if size == -1 else size,
        actorder="group" if shuffled else None,
    )
    return Made(tensors, made.numbers, config)


def fp8(shape=(40, 128), block=(16, 64), strategy="block"):
    """Without a strategy, it is the method "fp8" rather than compressed-tensors."""
    rng = np.random.default_rng(3)
    values = rng.normal(0, 50, shape).astype(ml_dtypes.float8_e4m3fn)
    rows, columns = np.indices(shape) // np.reshape(block, (2, 1, 1))
    scales = rng.uniform(0.5, 2, (rows.max() + 1, columns.max() + 1)).astype(np.float32)
    numbers = values.astype(float) * scales[rows, columns]
    if strategy is None:
        config = {"quant_method": "fp8", "weight_block_size": None if block == shape else block}
        return Made({"weight": values, "weight_scale_inv": scales}, numbers, config)
    config = compressed_config(
        "float-quantized", type="float", num_bits=8, strategy=strategy, block_structure=block
    )
    stored = scales.reshape(1) if strategy == "tensor" else scales
    return Made({"weight": values, "weight_scale": stored}, numbers, config)


def compressed_fp4(kind, shape=(12, 96)):
    rng = np.random.default_rng(4)
    size, strategy = {"nvfp4": (16, "tensor_group"), "mxfp4": (32, "group")}[kind]
    codes = rng.integers(0, 16, shape, np.uint8)
    tensors = {"weight_packed": codes[:, ::2] | codes[:, 1::2] << 4}
    counts = shape[0], shape[1] // size
    if kind == "nvfp4":
        tensors["weight_scale"] = rng.uniform(1, 400, counts).astype(ml_dtypes.float8_e4m3fn)
        tensors["weight_global_scale"] = np.float32([300])
        scales = tensors["weight_scale"].astype(float) / 300
    else:
        tensors["weight_scale"] = rng.integers(120, 130, counts, np.uint8)
        scales = 2 ** (tensors["weight_scale"] - 127.0)
    config = compressed_config(
        f"{kind}-pack-quantized", type="float", num_bits=4, strategy=strategy, group_size=size
    )
    return Made(tensors, E2M1[codes] * scales.repeat(size, 1), config)


def bitsandbytes(shape=(24, 128), kind="nf4", nested=False, block=64):
    rng = np.random.default_rng(5)
    count = shape[0] * shape[1]
    codes = rng.integers(0, 16, count + count % 2, np.uint8)
    table = rng.uniform(-1, 1, 16).astype(np.float32)
    blocks = np.arange(-(-count // block))
    state = {"quant_type": kind, "blocksize": block, "dtype": "float16", "shape": shape}
    tensors = {"weight": (codes[::2] << 4 | codes[1::2])[:, None], "weight.quant_map": table}
    if nested:
        picks = tensors["weight.absmax"] = rng.integers(0, 256, len(blocks), np.uint8)
        inner = tensors["weight.nested_quant_map"] = rng.uniform(-1, 1, 256).astype(np.float32)
        outer = rng.uniform(0.5, 1, blocks[-1] // 256 + 1).astype(np.float32)
        tensors["weight.nested_absmax"] = outer
        state |= {"nested_blocksize": 256, "nested_dtype": "float32", "nested_offset": 1.5}
        scales = inner[picks] * outer[blocks // 256] + 1.5
    else:
        scales = tensors["weight.absmax"] = rng.uniform(0.5, 2, len(blocks)).astype(np.float32)
    text = np.frombuffer(json.dumps(state).encode(), np.uint8)
    tensors[f"weight.quant_state.bitsandbytes__{kind}"] = text
    numbers = table[codes[:count]].astype(float) * scales[np.arange(count) // block]
    config = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": kind}
    return Made(tensors, numbers.reshape(shape), config)


def bitsandbytes_int8(shape=(12, 70)):
    rng = np.random.default_rng(6)
    values = rng.integers(-127, 128, shape, np.int8)
    largest = rng.uniform(0.5, 2, shape[0]).astype(np.float32)
    tensors = {"weight": values, "SCB": largest, "weight_format": np.uint8(0)}
    config = {"quant_method": "bitsandbytes", "load_in_8bit": True}
    return Made(tensors, values * largest[:, None] / 127, config)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(np.asarray(actual) - expected).max() <= 1e-5 * np.abs(expected).max()
