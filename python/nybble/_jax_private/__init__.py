"""Every private name of JAX that the package uses.

JAX decides what a platform can do by its name, in lists that a plugin has no public way to join.
Every change to JAX belongs to a `patching.Feature`, so a name or a signature that a release has
changed costs that feature, with a warning, and never the whole plugin.
"""

from nybble._jax_private.features import enable_features
from nybble._jax_private.registration import (
    backends_are_initialized,
    is_registered,
    jaxlib_version,
    listed_platforms,
    register_plugin,
)
from nybble._jax_private.standby import stand_by

__all__ = [
    "backends_are_initialized",
    "enable_features",
    "is_registered",
    "jaxlib_version",
    "listed_platforms",
    "register_plugin",
    "stand_by",
]
