"""FFI targets and types."""

from collections.abc import Callable, Mapping
from typing import Any

from nybble import ffi_registry
from nybble._jax_private.patching import wrap


def borrow_cpu_handlers(platform: str) -> None:
    """FFI targets and types for the CPU, jaxlib's LAPACK among them, serve us too."""
    from jax._src.lib import xla_client

    served = (platform, "cpu", "Host")

    def register_target(name: str, handler: Any, api_version: int = 0, *_: Any, **__: Any) -> None:
        # jaxlib's own xla_* targets reach into XLA's runtime, past the public interface.
        if not name.startswith("xla_"):
            (ffi_registry.register_handler if api_version else ffi_registry.register_untyped)(
                name, handler
            )

    def share(function: str, waiting: Any, ours: Callable[..., None]) -> None:
        """JAX keeps what is registered before a platform starts in lists, by its XLA name."""
        for key in served:
            for entry in waiting.get(key, ()):
                ours(*entry)

        @wrap(xla_client, function)
        def both(
            theirs: Any, name: str, thing: Any, platform: str = "cpu", *args: Any, **kwargs: Any
        ) -> None:
            theirs(name, thing, platform, *args, **kwargs)
            if platform in served:
                ours(name, thing, *args, **kwargs)

    for name, handler in xla_client.custom_call_targets("cpu").items():
        register_target(name, handler, int(isinstance(handler, Mapping)))
    share("register_custom_call_target", xla_client._custom_callback, register_target)
    if hasattr(xla_client, "register_custom_type"):
        share("register_custom_type", xla_client._custom_type_id, ffi_registry.register_type)
