"""Sharing memory with other libraries."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from nybble._jax_private.patching import wrap


def allow_dlpack(platform: str) -> None:
    """jaxlib speaks DLPack only for its own CPU, with which we can share memory."""
    from jax._src import array, dlpack

    def through_cpu(method: Callable[..., Any], x: Any, *args: Any, **kwargs: Any) -> Any:
        if len(x.devices()) == 1 and x.device.platform == platform:
            with jax.transfer_guard("allow"):
                x = jax.device_put(np.asarray(x), jax.local_devices(backend="cpu")[0])
        return method(x, *args, **kwargs)

    wrap(array.ArrayImpl, "__dlpack__")(through_cpu)
    wrap(array.ArrayImpl, "__dlpack_device__")(through_cpu)

    @wrap(dlpack, "_place_array")
    def place(theirs: Any, x: Any, device: Any, source: Any, copy: bool | None, *more: Any) -> Any:
        target = device.platform if device else jax.default_backend()
        if target == platform and source.platform == "cpu" and not any(more):
            with jax.transfer_guard("allow"):
                return jax.device_put(np.array(x) if copy else np.asarray(x), device)
        return theirs(x, device, source, copy, *more)

    def check(theirs: Any, device: Any, source: Any, copy: bool | None) -> None:
        if not (device and device.platform == platform and source.platform == "cpu"):
            theirs(device, source, copy)

    if hasattr(dlpack, "_check_device"):  # Earlier releases check within _place_array.
        wrap(dlpack, "_check_device")(check)


def allow_asarray_without_copy(platform: str) -> None:
    from jax._src.numpy import array_constructors

    @wrap(array_constructors, "_get_platform")
    def as_cpu(get_platform: Callable[..., str], device: Any) -> str:
        name = get_platform(device)
        return "cpu" if name == platform else name
