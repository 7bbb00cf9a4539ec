"""Settings that change results are part of a program, wherever it is kept."""

import json

PRODUCT = """
import json, os, pathlib, pickle, jax, numpy as np
from jax.experimental import serialize_executable

events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
rng = np.random.default_rng(0)
x = rng.standard_normal((1, 256), np.float32)
w = rng.integers(-8, 8, (96, 256)).astype("int4")
s = rng.uniform(0.5, 2, (96, 8, 1)).astype(np.float32)
product = lambda x, w, s: x @ (w.astype(x.dtype).reshape(96, 8, 32) * s).reshape(96, 256).T

file = pathlib.Path(os.environ.get("STORED", ""))
if file.is_file():
    compiled = serialize_executable.deserialize_and_load(*pickle.loads(file.read_bytes()))
else:
    compiled = jax.jit(product).lower(x, w, s).compile()
    if file.name:
        file.write_bytes(pickle.dumps(serialize_executable.serialize(compiled)))
exact = product(x.astype(float), w, s)
error = np.linalg.norm(np.asarray(compiled(x, w, s)) - exact)
print(json.dumps({
    "rounded": bool(error > 1e-4 * np.linalg.norm(exact)),
    "cached": "/jax/compilation_cache/cache_hits" in events,
    "fingerprint": str(compiled.runtime_executable().fingerprint),
}))
"""


def report(run_python, **variables):
    result = run_python(PRODUCT, **variables)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_the_persistent_cache_and_the_fingerprint_tell_them_apart(run_python, tmp_path):
    cache = {"JAX_COMPILATION_CACHE_DIR": tmp_path, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    rounded = report(run_python, NYBBLE_EIGHT_BIT_ACTIVATIONS=1, **cache)
    others = [
        report(run_python, **cache, **setting)
        for setting in [{}, {"NYBBLE_OPTIMIZE": 0}, {"NYBBLE_FOLD": 0}]
    ]
    assert rounded["rounded"]
    assert not any(other["rounded"] or other["cached"] for other in others)
    assert len({each["fingerprint"] for each in [rounded, *others]}) == 4
    assert report(run_python, NYBBLE_THREADS=1, **cache) == {**others[0], "cached": True}


def test_a_serialised_executable_keeps_them(run_python, tmp_path):
    for saved, loaded in [(0, 1), (1, 0)]:
        file = tmp_path / f"{saved}.pickle"
        original = report(run_python, STORED=file, NYBBLE_EIGHT_BIT_ACTIVATIONS=saved)
        assert original["rounded"] == saved
        assert report(run_python, STORED=file, NYBBLE_EIGHT_BIT_ACTIVATIONS=loaded) == original
