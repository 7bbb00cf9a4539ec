"""Single layers, each with a peer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import torch
from jax import lax
from timing import compiled_on
from torch.nn import functional

Call = Callable[[], Any]
on_nybble = partial(compiled_on, "nybble")


@dataclass
class Contest:
    ours: Call
    expected: Call  # NumPy arrays, in the same tree.
    peer: Call
    peer_name: str = "PyTorch"


def normals(*shapes: tuple[int, ...]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def attention(batch: int, length: int, heads: int, *, kind: str, gradient: bool) -> Contest:
    """Each has its own order of axes."""
    shared = (batch, length, heads // 4 if kind == "grouped" else heads, 64)
    own = (batch, length, heads, 64)
    q, k, v, dy, bias = normals(
        own, shared, shared, own, (1, 1, *[length if kind == "bias" else 1] * 2)
    )
    is_causal = kind in ("causal", "grouped")

    def ours(q: Any, k: Any, v: Any, dy: Any, bias: Any) -> Any:
        layer = partial(
            jax.nn.dot_product_attention, bias=bias if kind == "bias" else None, is_causal=is_causal
        )
        y, pull_back = jax.vjp(layer, q, k, v)
        return (y, *pull_back(dy)) if gradient else (y,)

    *inputs, seed = (torch.from_numpy(x.swapaxes(1, 2).copy()) for x in (q, k, v, dy))
    mask = torch.from_numpy(bias) if kind == "bias" else None

    def theirs() -> Any:
        qkv: Any = [x.requires_grad_(gradient) for x in inputs]
        y = functional.scaled_dot_product_attention(
            *qkv, attn_mask=mask, is_causal=is_causal, enable_gqa=kind == "grouped"
        )
        results = (y, *torch.autograd.grad(y, qkv, seed)) if gradient else (y,)
        return [x.detach().numpy().swapaxes(1, 2) for x in results]

    return Contest(on_nybble(ours, q, k, v, dy, bias), theirs, theirs)


def experts(rows: int, groups: int, width: int, *, gradient: bool) -> Contest:
    x, w, dy = normals((rows, width), (groups, width, width), (rows, width))
    rng = np.random.default_rng(0)
    sizes = rng.multinomial(rows, rng.dirichlet(np.full(groups, 2.0))).astype(np.int32)

    def with_gradient(layer: Callable[..., Any], x: Any, w: Any, dy: Any, *rest: Any) -> Any:
        y, pull_back = jax.vjp(lambda x, w: layer(x, w, *rest), x, w)
        return (y, *pull_back(dy)) if gradient else (y,)

    def even(x: Any, w: Any) -> Any:
        return (x.reshape(groups, -1, width) @ w).reshape(x.shape)

    def expected() -> Any:
        xs, dys = (np.split(a, np.cumsum(sizes)[:-1]) for a in (x, dy))
        y = np.concatenate([*map(np.matmul, xs, w)])
        dx = np.concatenate([*map(np.matmul, dys, w.mT)])
        return (y, dx, np.stack([a.T @ b for a, b in zip(xs, dys, strict=True)]))[
            : 1 + 2 * gradient
        ]

    ours = on_nybble(partial(with_gradient, lax.ragged_dot), x, w, dy, sizes)
    return Contest(ours, expected, on_nybble(partial(with_gradient, even), x, w, dy), "even groups")


def int8_product(rows: int, depth: int, columns: int) -> Contest:
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-128, 128, shape, np.int8) for shape in ((rows, depth), (depth, columns)))
    ours = on_nybble(partial(jax.numpy.dot, preferred_element_type=np.int32), x, w)
    floats = on_nybble(jax.numpy.dot, x.astype(np.float32), w.astype(np.float32))
    return Contest(ours, lambda: x.astype(np.float64) @ w, floats, "our f32")


def against_pytorch(ours: Callable[..., Any], theirs: Callable[..., Any], *shapes: Any) -> Contest:
    arrays = normals(*shapes)
    tensors = [*map(torch.from_numpy, arrays)]
    peer = torch.inference_mode()(lambda: theirs(*tensors).numpy())
    return Contest(on_nybble(ours, *arrays), peer, peer)


def resize(size: int, new_size: int, method: str, mode: str) -> Contest:
    """Of eight images in NCHW, as both antialias them."""
    return against_pytorch(
        partial(jax.image.resize, shape=(8, 3, new_size, new_size), method=method),
        partial(functional.interpolate, size=new_size, mode=mode, antialias=size > new_size),
        (8, 3, size, size),
    )


def convolution(features: int, side: int, batch: int, groups: int) -> Contest:
    return against_pytorch(
        lambda x, w: lax.conv_general_dilated(x, w, (1, 1), "SAME", feature_group_count=groups),
        partial(functional.conv2d, padding=1, groups=groups),
        (batch, features, side, side),
        (features, features // groups, 3, 3),
    )


CONTESTS: dict[str, Callable[[], Contest]] = {}
for _suffix in ("", ", with the gradient"):
    for _kind, _shape in [
        ("plain", (16, 128, 12)),
        ("plain", (1, 1500, 6)),
        ("bias", (2, 512, 12)),
        ("causal", (8, 256, 6)),
        ("causal", (1, 1024, 12)),
        ("grouped", (1, 2048, 8)),
        ("causal", (1, 8192, 6)),
    ]:
        CONTESTS["attention, {}, {} x {}, {} heads".format(_kind, *_shape) + _suffix] = partial(
            attention, *_shape, kind=_kind, gradient=bool(_suffix)
        )
    for _shape in [(1024, 32, 256), (4096, 8, 512)]:
        CONTESTS["ragged_dot, {} rows, {} experts of {}".format(*_shape) + _suffix] = partial(
            experts, *_shape, gradient=bool(_suffix)
        )
for _shape in [(16, 1024, 4096), (128, 768, 3072), (1024, 1024, 1024)]:
    CONTESTS["int8, {} x {} x {}".format(*_shape)] = partial(int8_product, *_shape)
for _rows in (2, 8, 16, 32):
    CONTESTS[f"{_rows} rows by 2048 x 8192"] = partial(
        against_pytorch, jax.numpy.dot, torch.matmul, (_rows, 2048), (2048, 8192)
    )
CONTESTS |= {
    "exact GELU, 1024 x 1536": partial(
        against_pytorch, partial(jax.nn.gelu, approximate=False), functional.gelu, (1024, 1536)
    ),
    "resize, linear, 128 to 512": partial(resize, 128, 512, "linear", "bilinear"),
    "resize, linear, 720 to 224": partial(resize, 720, 224, "linear", "bilinear"),
    "resize, cubic, 512 to 256": partial(resize, 512, 256, "cubic", "bicubic"),
    "depthwise, NCHW, 144 x 56 x 56": partial(convolution, 144, 56, 1, 144),
    "6 features, 400 x 12 x 12": partial(convolution, 6, 12, 400, 1),
}
