"""Writes the first inputs of each fuzzer, from the programs of our own tests."""

import contextlib
import io
import os
import re
import sys
from pathlib import Path

os.environ |= {"JAX_PLATFORMS": "nybble", "NYBBLE_DEVICES": "4"}
sys.path.insert(0, str(Path(__file__).parents[1] / "python"))

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import test_reader
from jax import lax
from jax._src import compiler
from jax._src.interpreters import mlir
from jax.sharding import NamedSharding, PartitionSpec
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from op_cases import CASES
from random_programs import random_function, random_inputs
from test_ops import OLD_TARGETS, bytecode

import nybble

TESTS = Path(__file__).parents[1]
MESH = jax.make_mesh((2, 2), ("x", "y"), axis_types=(jax.sharding.AxisType.Auto,) * 2)


def per_device(function):
    specs = PartitionSpec("x", "y")
    return jax.shard_map(function, mesh=MESH, in_specs=specs, out_specs=specs, check_vma=False)


def attention(x):
    scores = jax.nn.softmax(jnp.einsum("bik,bjk->bij", x, x))
    return jax.nn.standardize(scores @ x)


def convolve(x, strides=(1, 1), **options):
    kernel = x[:2, : 4 // options.get("feature_group_count", 1), :3, :3]
    return lax.conv_general_dilated(x, kernel, strides, ((1, 1), (0, 2)), **options)


def jax_programs():
    """What op_cases lacks: patterns of several ops that passes look for, and several devices."""
    matrix = np.ones((8, 12), np.float32)
    image = np.ones((2, 4, 7, 9), np.float32)
    indices = np.arange(5, dtype=np.int32)
    sharding = NamedSharding(MESH, PartitionSpec("y", "x"))
    yield from [
        (attention, np.ones((3, 17, 16), np.float32)),
        (jax.grad(lambda x: convolve(x, (2, 2)).sum()), image),
        (lambda x: convolve(x, lhs_dilation=(2, 1), rhs_dilation=(1, 2)), image),
        (lambda x: convolve(x, feature_group_count=2), image),
        (
            jax.grad(
                lambda x: lax.reduce_window(x, -np.inf, lax.max, (2, 3), (2, 2), "SAME").sum()
            ),
            matrix,
        ),
        (lambda x: lax.scan(lambda c, row: (jnp.tanh(c + row), c @ row), x[0], x), matrix),
        (lambda x: lax.while_loop(lambda v: v.sum() < 9, lambda v: v.at[3].add(v[1]), x), indices),
        (lambda x, i: lax.switch(i[0], [jnp.sin, jnp.cumsum, jnp.sort], x[0]), matrix, indices),
        (
            lambda x, i: (x[i], x[:, i], x.at[i].add(1), x.at[i, i].set(2, mode="clip")),
            matrix,
            indices,
        ),
        (lambda x: (x.argsort(0), lax.top_k(x, 3), x.argmax(1), lax.cummax(x)), matrix),
        (lambda x: (jnp.fft.rfft2(x), jnp.fft.irfft(x), jnp.fft.fft(x, axis=0)), matrix),
        (lambda x: jax.scipy.linalg.solve_triangular(x[:, :8], x), matrix),
        (lambda x: jax.random.uniform(jax.random.key(1, impl="rbg"), (7,)) + x[0, 0], matrix),
        (lambda x: x.astype(jnp.int8) @ x.T.astype(jnp.int8), matrix),
        (lambda x: lax.approx_max_k(x, 2), matrix),
        (lambda x: lax.top_k(x.reshape(1, -1), 2), matrix),
        (lambda x: lax.linalg.householder_product(x.T, x[0, :3]), matrix),
        (lambda x: lax.ragged_dot(x, x.reshape(2, 12, 4), np.int32([3, 5])), matrix),
        (lambda x: lax.scaled_dot(x, x.T, lhs_scale=x[:, :3], rhs_scale=x.T[:3]), matrix),
        (lambda x: lax.dot(x * 1j, x.T + 0j), matrix),
        (lambda x: lax.bitcast_convert_type(x.astype(jnp.uint8), jnp.int4), matrix),
        *((function, matrix) for function in [lax.lgamma, lax.erf_inv, lax.asinh, lax.bessel_i1e]),
        *((function, matrix * 1j) for function in [lax.tan, lax.acos, lax.sqrt, lax.log1p]),
        (lambda x: lax.with_sharding_constraint(x.T * 2, sharding).sum(0), matrix),
        (per_device(lambda x: lax.psum(x, "x") + lax.axis_index("y")), matrix),
        (per_device(lambda x: lax.all_gather(x, "y", tiled=True)), matrix),
        (per_device(lambda x: lax.all_to_all(x, "x", 0, 1, tiled=True)), matrix),
        (per_device(lambda x: lax.psum_scatter(x, "x", tiled=True)), matrix),
        (per_device(lambda x: lax.ppermute(x, "x", [(0, 1)])), matrix),
    ]
    for name in ["int8", "int4", "int2", "mxfp8", "mxfp4", "nvfp4"]:
        weights = nybble.quantize(np.ones((64, 32), np.float32), name)
        for rows in [1, 9]:
            yield lambda x, w: x @ w, np.ones((rows, 64), np.float32), weights
    jax.config.update("jax_enable_x64", True)
    for seed in range(10):
        yield random_function(seed), *random_inputs(seed)


def bytecode_forms(text, turn):
    if "sizes = []" in text:  # MLIR cannot read back its own dynamic_slice of a scalar.
        return
    if "!quant." in text:  # JAX has no context that knows these types.
        yield stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version())
        return
    with mlir.make_ir_context() as context:
        context.attach_diagnostic_handler(lambda _: True)
        yield bytecode(ir.Module.parse(text), turn % 7)
        for target in [OLD_TARGETS[turn % len(OLD_TARGETS)], stablehlo.get_current_version()]:
            with contextlib.suppress(ValueError):  # That version lacks an op.
                yield stablehlo.serialize_portable_artifact(ir.Module.parse(text), target, True)


def compile_options():
    for replicas, partitions in [(1, 1), (2, 1), (1, 4), (2, 2)]:
        ids = np.arange(replicas * partitions).reshape(replicas, partitions)
        overrides = {"nybble_tier": "native", "nybble_fold": False, "nybble_threads": 2}
        yield compiler.get_compile_options(replicas, partitions, ids, overrides).SerializeAsString()


def npy_files():
    for dtype in [bool, ">i2", "<f4", ">c16", ml_dtypes.bfloat16, ml_dtypes.int4]:
        for array in [np.ones((), dtype), np.ones((2, 0), dtype), np.ones((2, 3, 2), dtype).T]:
            for version in [(1, 0), (3, 0)]:
                file = io.BytesIO()
                np.lib.format.write_array(file, array, version)
                yield file.getvalue()


def texts_in_tests():
    """Spellings and ops that only text has. Some are bad on purpose."""
    yield from (text for text in test_reader.SAME_PROGRAM.values() if isinstance(text, str))
    for path in sorted(TESTS.rglob("*.*")):
        if path.suffix in (".py", ".cc", ".h"):
            yield from re.findall(
                r'(?s)(?:"""|R"\()\s*(func\.func.*?)(?:"""|\)")', path.read_text()
            )


def main(folder):
    texts = [case.text() for case in CASES]
    executables = []
    for function, *arguments in jax_programs():
        for shardy in [False, True]:
            jax.config.update("jax_use_shardy_partitioner", shardy)
            lowered = jax.jit(function).lower(*arguments)
            texts.append(lowered.as_text())
        executables.append(lowered.compile().runtime_executable().serialize())
    texts = list(dict.fromkeys(texts))
    seeds = {
        "text": [text.encode() for text in [*texts, *texts_in_tests()]],
        "bytecode": [form for i, text in enumerate(texts) for form in bytecode_forms(text, i)],
        "compile_options": compile_options(),
        "executable": [stored[stored.index(b"NYBBLEXE") :] for stored in executables],
        "npy": npy_files(),
    }
    for name, inputs in seeds.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for i, data in enumerate(inputs):
            (folder / name / f"seed-{i}").write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
