"""A serialised executable holds machine code, which only the build that wrote it may use."""

import pickle
import struct
import zlib

import pytest

PROGRAM = """
import os, pathlib, pickle, jax, numpy as np
from jax.experimental import serialize_executable

def layers(x):
    for i in range(12):
        x = (x * (3 + i) + x.max(axis=i % 2, keepdims=True)) % (101 + i)
    return x

def machine_code():
    rows = [line.split() for line in pathlib.Path("/proc/self/maps").read_text().splitlines()]
    spans = [row[0].split("-") for row in rows if row[1] == "r-xp" and len(row) == 5]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)

x = np.arange(24 * 40, dtype=np.int32).reshape(24, 40)
jax.device_put(x)
before = machine_code()
file = pathlib.Path(os.environ["STORED"])
if file.is_file():
    compiled = serialize_executable.deserialize_and_load(*pickle.loads(file.read_bytes()))
else:
    compiled = jax.jit(layers).lower(x).compile()
    file.write_bytes(pickle.dumps(serialize_executable.serialize(compiled)))
print(machine_code() > before)
assert np.array_equal(compiled(x), layers(x))
"""


@pytest.fixture
def has_code_before_running(run_python):
    def run(**variables):
        result = run_python(PROGRAM, **variables)
        assert result.returncode == 0, result.stderr
        return result.stdout == "True\n"

    return run


def with_other_code(pickled):
    """Changes a byte of an object file, and mends the executable's own checksum."""
    payload, *trees = pickle.loads(pickled)
    data = bytearray(payload)
    header = data.index(b"NYBBLEXE")
    (checksum,) = struct.unpack_from("<I", data, header + 12)
    last = data.rindex(b"\x7fELF")
    end = next(n for n in range(last, len(data)) if zlib.crc32(data[header + 16 : n]) == checksum)
    data[last + 70] ^= 0xFF
    struct.pack_into("<I", data, header + 12, zlib.crc32(data[header + 16 : end]))
    return pickle.dumps((bytes(data), *trees))


def test_code_is_loaded_unless_it_has_changed(has_code_before_running, tmp_path):
    file = tmp_path / "program.pickle"
    has_code_before_running(STORED=file)
    assert has_code_before_running(STORED=file)
    file.write_bytes(with_other_code(file.read_bytes()))
    assert not has_code_before_running(STORED=file)


def test_the_cache_counts_the_time_of_machine_code(run_python, tmp_path):
    """JAX keeps only what took long to compile, and compiling alone takes Nybble no time."""
    program = """
    import jax, jax.numpy as jnp

    def layers(x):
        for i in range(300):
            x = jnp.tanh(x * (1 + i / 64)) - jnp.sin(x + i).mean(axis=i % 2, keepdims=True)
        return x

    jax.jit(layers).lower(jax.ShapeDtypeStruct((24, 40), "float32")).compile()
    jax.jit(jnp.cos).lower(1.0).compile()
    """
    result = run_python(program, JAX_COMPILATION_CACHE_DIR=tmp_path)
    assert result.returncode == 0, result.stderr
    assert [file.name.split("-")[0] for file in tmp_path.glob("*-cache")] == ["jit_layers"]
