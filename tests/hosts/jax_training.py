"""A jitted training step in whichever JAX is installed, checked against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np

import nybble

RATE = 0.05
rng = np.random.default_rng(0)
x, y = rng.normal(size=(32, 8)), rng.normal(size=(32, 2))
w1, w2 = rng.normal(size=(8, 16)) / 3, rng.normal(size=(16, 2)) / 4


def loss(weights, x, y):
    return jnp.mean((jnp.tanh(x @ weights[0]) @ weights[1] - y) ** 2)


def step(weights, x, y):
    return [w - RATE * g for w, g in zip(weights, jax.grad(loss)(weights, x, y), strict=True)]


weights = first = [jnp.array(w, jnp.float32) + 0 for w in (w1, w2)]
jitted = jax.jit(step, donate_argnums=0)
for _ in range(20):
    weights = jitted(weights, x.astype(np.float32), y.astype(np.float32))
    hidden = np.tanh(x @ w1)
    error = 2 * (hidden @ w2 - y) / y.size
    w1, w2 = w1 - RATE * x.T @ (error @ w2.T * (1 - hidden**2)), w2 - RATE * hidden.T @ error

assert {device.platform for device in weights[0].devices()} == {"nybble"}
assert first[0].is_deleted()
np.testing.assert_allclose(weights[0], w1, atol=1e-5)
np.testing.assert_allclose(weights[1], w2, atol=1e-5)

packed = jax.device_put(np.array([1, -2, 7, -8, 3]).astype(jnp.int4))
assert packed.on_device_size_in_bytes() == 3
assert jax.jit(lambda w: w.astype(jnp.int32).sum())(packed) == 1
try:
    assert nybble.from_packed(b"\x21", "int4", 2).tolist() == [1, 2]
except TypeError as error:
    assert "of packed bytes" in str(error) and jax.__version_info__ < (0, 5, 3)
assert jax.random.uniform(jax.random.PRNGKey(0), (1000,)).mean().round(1) == 0.5
print(f"JAX {jax.__version__} trains on {jax.devices()[0]}")
