"""Times one layer's step of decoding, by the type of its key-value cache and how full that is."""

import jax
import jax.numpy as jnp
import numpy as np
from timing import compiled_on, race

KEY_HEADS, QUERIES_EACH, HEAD_SIZE = 8, 4, 64
TYPES = {"f32": jnp.float32, "f16": jnp.float16, "int8": jnp.int8, "FP8": jnp.float8_e4m3fn}
FILLED_OF_POSITIONS = [(100, 8192), (100, 32768), (2048, 8192), (8192, 8192)]


def attend(q: jax.Array, keys: jax.Array, values: jax.Array, filled: jax.Array) -> jax.Array:
    scores = jnp.einsum("hgd,hsd->hgs", q, keys.astype(q.dtype)) * HEAD_SIZE**-0.5
    attention = jax.nn.softmax(jnp.where(jnp.arange(keys.shape[1]) < filled, scores, -jnp.inf))
    return jnp.einsum("hgs,hsd->hgd", attention, values.astype(q.dtype))


def main() -> None:
    rng = np.random.default_rng(0)
    q = rng.standard_normal((KEY_HEADS, QUERIES_EACH, HEAD_SIZE), np.float32)
    print("Microseconds")
    print("| Filled, of positions |", " | ".join(TYPES), "|\n|---" + "|--:" * len(TYPES) + "|")
    for filled, positions in FILLED_OF_POSITIONS:
        cache = 3 * rng.standard_normal((2, KEY_HEADS, positions, HEAD_SIZE), np.float32)
        calls = {}
        for name, dtype in TYPES.items():
            inputs = q, *cache.astype(dtype), np.int32(filled)
            calls[name] = compiled_on("nybble", attend, *inputs)
            expected = compiled_on("cpu", attend, *inputs)()
            np.testing.assert_allclose(calls[name](), expected, atol=1e-3)
        cells = [f"{seconds * 1e6:.0f}" for seconds in race(calls).values()]
        print(f"| {filled:,} of {positions:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
