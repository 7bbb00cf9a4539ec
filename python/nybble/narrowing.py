"""Without jax_enable_x64, JAX cuts 64-bit values down to 32 bits and says nothing."""

import warnings

import jax
import numpy as np

_REMEDY = 'set JAX_ENABLE_X64=1 or jax.config.update("jax_enable_x64", True) to keep them'


def narrow(values: np.ndarray, subject: str) -> np.ndarray:
    """`values` in the type that JAX will hold. Rounding warns, and overflow is an error."""
    held = np.dtype(jax.dtypes.canonicalize_dtype(values.dtype))
    if held == values.dtype:
        return values
    with np.errstate(all="ignore"):
        narrowed = values.astype(held)
        is_changed = (narrowed != values) & (values == values)
    is_lost = is_changed if held.kind in "iu" else np.isinf(narrowed) & ~np.isinf(values)
    if is_lost.any():
        raise ValueError(
            f"{subject} has {values.dtype} values that do not fit in {held}, "
            f"such as {values[is_lost][0]}; {_REMEDY}"
        )
    if is_changed.any():
        message = f"{subject} has {values.dtype} values that are rounded to {held}; {_REMEDY}"
        warnings.warn(message, stacklevel=1)
    return narrowed
