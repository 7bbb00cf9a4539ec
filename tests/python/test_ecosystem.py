"""Nybble among the libraries around JAX."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.max_pool(nn.relu(nn.Conv(8, (3, 3))(x)), (2, 2), (2, 2))
        x = nn.gelu(nn.LayerNorm()(nn.Conv(16, (3, 3), strides=2)(x)))
        return nn.Dense(4)(x.reshape(len(x), -1))


def losses_on(platform):
    rng = np.random.default_rng(0)
    images, labels = rng.standard_normal((32, 12, 12, 3), np.float32), rng.integers(0, 4, 32)
    model, optimiser = Classifier(), optax.adamw(3e-3)

    def loss_of(weights):
        logits = model.apply(weights, images)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def step(state, _):
        weights, moments = state
        loss, gradient = jax.value_and_grad(loss_of)(weights)
        updates, moments = optimiser.update(gradient, moments, weights)
        return (optax.apply_updates(weights, updates), moments), loss

    @jax.jit
    def train(seed):
        weights = model.init(jax.random.key(seed), images)
        return jax.lax.scan(step, (weights, optimiser.init(weights)), length=25)[1]

    losses = train(jax.device_put(0, jax.devices(platform)[0]))
    assert losses.device.platform == platform
    return np.asarray(losses)


def test_flax_and_optax_train_to_the_same_loss():
    ours = losses_on("nybble")
    assert ours[-1] < ours[0] / 4
    np.testing.assert_allclose(ours, losses_on("cpu"), rtol=1e-3)


def test_dlpack_shares_memory():
    x = jnp.arange(1000.0)
    exported = np.from_dlpack(x)
    assert exported.ctypes.data == x.unsafe_buffer_pointer()
    imported = jnp.from_dlpack(np.arange(1000, dtype=np.float32))
    assert imported.device.platform == "nybble"
    np.testing.assert_array_equal(imported, exported)


def test_compiled_text_is_the_optimised_program():
    text = jax.jit(jnp.sort).lower(np.ones(50, np.float32)).compile().as_text()
    assert "argsort rows=1 length=50" in text


def test_under_the_name_cpu(run_python):
    code = """
        import jax, numpy as np
        print(jax.default_backend(), jax.devices())
        only_cpu = lambda x: jax.lax.platform_dependent(x, cpu=jax.numpy.linalg.cholesky)
        print(jax.jit(lambda x: jax.pure_callback(np.negative, x, only_cpu(x)))(4 * np.eye(1)))
        """
    result = run_python(
        code,
        NYBBLE_PLATFORM="cpu",
        JAX_PLATFORMS="cpu",
        XLA_FLAGS="--xla_force_host_platform_device_count=2",
    )
    assert result.stdout == "cpu [NybbleDevice(id=0), NybbleDevice(id=1)]\n[[-2.]]\n", result.stderr
