"""Races sorting, convolution, FFT and the factorisations against XLA:CPU, over many shapes."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from bench_programs import measure, speed_up
from jax import lax
from programs.registry import Case, Program, normal

NHWC = ("NHWC", "HWIO", "NHWC")
NCHW = ("NCHW", "OIHW", "NCHW")
Function = Callable[..., Any]


def convolution(stride: int = 1, layout: tuple[str, str, str] = NHWC, groups: int = 1) -> Function:
    return partial(
        lax.conv_general_dilated,
        window_strides=(stride, stride),
        padding="SAME",
        dimension_numbers=layout,
        feature_group_count=groups,
    )


def gradients(function: Function) -> Function:
    return jax.grad(lambda x, w: jnp.sum(function(x, w) ** 2), (0, 1))


def case(
    name: str, function: Function, *shapes: tuple[int, ...], dtype: Any = np.float32
) -> Program:
    def build(rng: np.random.Generator) -> Case:
        return function, tuple(normal(rng, *shape).astype(dtype) for shape in shapes)

    sizes = ", ".join("x".join(map(str, shape)) for shape in shapes)
    return Program(f"{name} {np.dtype(dtype).name} {sizes}", build, 1e-4, dtype is np.float64)


def dominant(a: jax.Array) -> jax.Array:
    """A matrix that is well conditioned, and whose symmetric part is positive definite."""
    return a + a.shape[-1] * 2 * jnp.eye(a.shape[-1], dtype=a.dtype)


CASES = [
    case("sort", jnp.sort, (200_000,)),
    case("sort", jnp.sort, (100_000,), dtype=np.float64),
    case("sort", jnp.sort, (10_000, 16)),
    case("argsort, axis 0", partial(jnp.argsort, axis=0), (100, 2000)),
    case("top 40", partial(lax.top_k, k=40), (32, 50_000)),
    case("top 40", partial(lax.top_k, k=40), (1, 150_000), dtype=jnp.bfloat16),
    case("top 2", partial(lax.top_k, k=2), (8192, 8)),
    case("convolution", convolution(), (8, 32, 32, 64), (3, 3, 64, 64)),
    case("convolution, NCHW", convolution(1, NCHW), (8, 64, 32, 32), (64, 64, 3, 3)),
    case("convolution, stride 2", convolution(2), (2, 224, 224, 3), (7, 7, 3, 64)),
    case("convolution", convolution(), (4, 64, 64, 32), (3, 3, 32, 3)),
    case("convolution gradients", gradients(convolution(2)), (8, 32, 32, 64), (3, 3, 64, 64)),
    case("convolution, 16 groups", convolution(groups=16), (4, 28, 28, 64), (3, 3, 4, 64)),
    case("convolve", jnp.convolve, (50_000,), (129,)),
    case("fft", jnp.fft.fft, (256, 1024), dtype=np.complex64),
    case("fft", jnp.fft.fft, (1 << 20,), dtype=np.complex64),
    case("fft", jnp.fft.fft, (16, 10_007), dtype=np.complex64),
    case("fft2", jnp.fft.fft2, (512, 512), dtype=np.complex64),
    case("rfft", jnp.fft.rfft, (256, 4096)),
    case("rfft", jnp.fft.rfft, (1 << 18,), dtype=np.float64),
    case("cholesky", lambda a: jnp.linalg.cholesky(dominant(a)), (768, 768)),
    case("cholesky", lambda a: jnp.linalg.cholesky(dominant(a)), (2000, 8, 8)),
    case(
        "triangular solve",
        lambda a, b: jax.scipy.linalg.solve_triangular(dominant(a), b),
        (512, 512),
        (512, 512),
    ),
    case("qr", lambda a: jnp.linalg.qr(dominant(a)), (384, 384)),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the cases whose names hold one of these")
    parser.add_argument("--budget", type=float, default=0.5, help="seconds for each case")
    options = parser.parse_args()
    print("| Case | Nybble, ms | XLA:CPU, ms | Ratio |\n|---|--:|--:|--:|")
    for program in CASES:
        if any(name in program.name for name in options.names or [""]):
            with jax.enable_x64(program.x64):
                times = measure(program, options.budget).steady_ms
            print(f"| {program.name} | {times[0]:.3g} | {times[1]:.3g} | {speed_up(times):.1f} |")


if __name__ == "__main__":
    main()
