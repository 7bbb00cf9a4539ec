"""Sharing memory with other libraries."""

from typing import Any

import jax
import numpy as np

from nybble._jax_private.calls import Call
from nybble._jax_private.patching import Feature


def _share(x: Any, device: Any, copy: bool | None = None) -> Any:
    with jax.transfer_guard("allow"):
        return jax.device_put(np.array(x) if copy else np.asarray(x), device)


def allow_dlpack(feature: Feature) -> None:
    """jaxlib speaks DLPack only for its own CPU, with which we can share memory."""
    from jax._src import array, dlpack

    def is_ours(device: Any) -> bool:
        return getattr(device, "platform", None) == feature.platform

    def through_cpu(call: Call, self: Any) -> Any:
        device, *others = self.sharding.device_set
        if others or not is_ours(device):
            return call.proceed()
        cpu = jax.local_devices(backend="cpu")[0]
        return call.proceed(self=call.prepare(_share, self, cpu))

    feature.wrap(array.ArrayImpl, "__dlpack__")(through_cpu)
    feature.wrap(array.ArrayImpl, "__dlpack_device__")(through_cpu)

    @feature.wrap(dlpack, "_place_array")
    def place(
        call: Call,
        _arr: Any,
        device: Any,
        dlpack_device: Any,
        copy: bool | None,
        target_format: Any = None,
    ) -> Any:
        is_for_us = is_ours(device) if device else jax.default_backend() == feature.platform
        if not is_for_us or dlpack_device.platform != "cpu" or target_format is not None:
            return call.proceed()
        call.expect_no_other_arguments()
        return call.run(_share, _arr, device, copy)

    def check(call: Call, device: Any, dlpack_device: Any) -> Any:
        return None if is_ours(device) and dlpack_device.platform == "cpu" else call.proceed()

    if hasattr(dlpack, "_check_device"):  # Earlier releases check within _place_array.
        feature.wrap(dlpack, "_check_device")(check)


def allow_asarray_without_copy(feature: Feature) -> None:
    from jax._src.numpy import array_constructors

    @feature.wrap(array_constructors, "_get_platform")
    def as_cpu(call: Call) -> Any:
        name = call.proceed()
        return "cpu" if name == feature.platform else name
