"""Matrix products, convolutions and FFTs."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from numpy.random import Generator

from programs.registry import Case, normal, program

NHWC = ("NHWC", "HWIO", "NHWC")


@program("matmul, f32")
def _(rng: Generator) -> Case:
    return jnp.matmul, (normal(rng, 1024, 1024), normal(rng, 1024, 1024))


@program("matmul, f64", x64=True)
def _(rng: Generator) -> Case:
    return jnp.matmul, (rng.random((512, 512)), rng.random((512, 512)))


@program("matmul, bf16", tolerance=4e-3)
def _(rng: Generator) -> Case:
    return jnp.matmul, tuple(normal(rng, 512, 512).astype(jnp.bfloat16) for _ in range(2))


@program("matmul, complex")
def _(rng: Generator) -> Case:
    return jnp.matmul, tuple(normal(rng, 384, 384) + 1j * normal(rng, 384, 384) for _ in range(2))


@program("matmul, batched 8x8")
def _(rng: Generator) -> Case:
    return jnp.matmul, (normal(rng, 10_000, 8, 8), normal(rng, 10_000, 8, 8))


@program("attention")
def _(rng: Generator) -> Case:
    def attend(q: Array, k: Array, v: Array) -> Array:
        return jax.nn.dot_product_attention(q, k, v, is_causal=True)

    return attend, tuple(normal(rng, 2, 512, 8, 64) for _ in range(3))


@program("depthwise convolution")
def _(rng: Generator) -> Case:
    def convolve(x: Array, w: Array) -> Array:
        return lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, NHWC, 256)

    return convolve, (normal(rng, 1, 124, 124, 256), normal(rng, 3, 3, 1, 256))


@program("transposed convolution")
def _(rng: Generator) -> Case:
    def convolve(x: Array, w: Array) -> Array:
        return lax.conv_transpose(x, w, (2, 2), "SAME")

    return convolve, (normal(rng, 4, 32, 32, 64), normal(rng, 4, 4, 64, 32))


@program("FFT")
def _(rng: Generator) -> Case:
    return lambda x: jnp.fft.irfft(jnp.fft.rfft(x) ** 2), (normal(rng, 256, 4096),)
