"""Every private name of JAX that the package uses.

JAX decides what a platform can do by its name, in lists that a plugin has no public way to join.
Each feature looks up its own names before it changes anything, so a name that a release has moved
costs that feature, with a warning, and never the whole plugin.
"""

from nybble._jax_private.features import enable_features
from nybble._jax_private.registration import (
    backends_are_initialized,
    is_registered,
    jaxlib_version,
    register_plugin,
)

__all__ = [
    "backends_are_initialized",
    "enable_features",
    "is_registered",
    "jaxlib_version",
    "register_plugin",
]
