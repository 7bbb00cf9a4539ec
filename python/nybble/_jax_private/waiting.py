"""Ctrl-C while a program runs.

When the main thread is in the plugin, that runs the signal handlers. When it is in one of jaxlib's
waits, jaxlib does, and raises without a word to the plugin.
"""

import functools
from typing import Any

from nybble import interrupts
from nybble._jax_private.calls import Function
from nybble._jax_private.patching import Feature


def end_programs_on_interrupt(feature: Feature) -> None:
    from jax._src import array
    from jax._src.lib import xla_client

    interrupt_calls = interrupts.connect()

    # Entering a function also makes Python raise what the plugin has put aside.
    def pass_on(error: BaseException) -> None:
        if not isinstance(error, Exception):  # Such as KeyboardInterrupt and SystemExit.
            interrupt_calls()

    # Feature.wrap would cost more than a short program. This assumes nothing of the arguments.
    def watched(wait: Function) -> Function:
        @functools.wraps(wait, assigned=("__name__", "__doc__"))  # jaxlib's lack a qualified name.
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            try:
                return wait(*args, **kwargs)
            except BaseException as error:
                pass_on(error)
                raise

        return wrapper

    to_numpy = "_to_np_array_did_copy"
    if not hasattr(array.ArrayImpl, to_numpy):
        to_numpy = "_single_device_array_to_np_array_did_copy"
    for owner, name in (
        (array.ArrayImpl, "block_until_ready"),
        (array.ArrayImpl, to_numpy),
        (xla_client, "batched_block_until_ready"),
    ):
        feature.replace(owner, name, watched(getattr(owner, name)))
