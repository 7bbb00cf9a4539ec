"""Finds arguments for the public functions of a JAX module, whichever release is installed."""

import inspect
import itertools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_rng = np.random.default_rng(0)
KEY = jax.random.key(1)
MATRIX, OTHER, THIRD = _rng.uniform(0.1, 0.9, (3, 4, 4)).astype(np.float32)
VECTOR = np.sort(_rng.uniform(0.1, 0.9, 4)).astype(np.float32)
CUBE = _rng.uniform(0.1, 0.9, (2, 4, 4)).astype(np.float32)
IMAGE = _rng.uniform(0.1, 0.9, (2, 2, 4, 4)).astype(np.float32)
WHOLE, INDICES = _rng.integers(1, 4, (4, 4), np.int32), np.int32([2, 0, 3, 1])
MASK = MATRIX > 0.5

_ARRAYS = [MATRIX, VECTOR, WHOLE, INDICES, CUBE, MASK, 2, MATRIX + 1j * OTHER]
_BY_NAME = {
    "key": [KEY],
    "shape new_shape new_sizes sizes reps": [(4, 4), (2, 8)],
    "dtype new_dtype": [np.float32, np.int32],
    "axis dimension axis1 source index_dtype": [0, np.int32],
    "axis2 destination": [1],
    "axes dimensions": [(1,), (1, 0)],
    "n N M k num size num_classes repeats shift pad_width indices_or_sections deg d": [2, WHOLE],
    "arrays tup operands xs": [(MATRIX, OTHER)],
    "condition pred mask": [MASK, MASK[0]],
    "indices ind index obj": [INDICES, WHOLE, 1],
    "window_strides": [(1, 1)],
    "padding": ["SAME"],
}
_CHOICES = {name: values for names, values in _BY_NAME.items() for name in names.split()}
_MOST_TRIES = 40

_ROWS = ((1,), (0,), (0,))
_SCATTER = (MATRIX, WHOLE[:, :1], OTHER, lax.ScatterDimensionNumbers(*_ROWS))
_PRODUCT = (((1,), (0,)), ((), ()))
_SIZES = np.int32([1, 3])
_CONVOLUTION = (IMAGE, IMAGE, (1, 1), "SAME")
_POSITIVE = MATRIX @ MATRIX.T + np.eye(4, dtype=np.float32)

# Where the names of the parameters do not tell enough. A dictionary at the end holds keywords.
SPECIAL = {
    **{
        f"numpy.{name}": (WHOLE, {"size": 3})
        for name in ("argwhere", "flatnonzero", "nonzero", "unique", "unique_all", "unique_counts",
                     "unique_inverse", "unique_values")
    },
    **{
        f"numpy.{name}1d": (WHOLE, INDICES, {"size": 3})
        for name in ("intersect", "setdiff", "setxor", "union")
    },
    **{f"lax.scatter{kind}": _SCATTER for kind in ("_add", "_max", "_min", "_mul", "_sub")},
    "numpy.apply_along_axis": (jnp.sort, 0, MATRIX),
    "numpy.apply_over_axes": (jnp.sum, CUBE, (0, 2)),
    "numpy.bincount": (INDICES, VECTOR, {"length": 4}),
    "numpy.block": ([[MATRIX, OTHER]],),
    "numpy.choose": (INDICES, MATRIX, {"mode": "clip"}),
    "numpy.clip": (MATRIX, 0.3, 0.6),
    "numpy.compress": (MASK[0], VECTOR, {"size": 2}),
    "numpy.cross": (MATRIX[:, :3], OTHER[:, :3]),
    "numpy.einsum": ("ij,bjk->bik", MATRIX, CUBE),
    "numpy.extract": (MASK, MATRIX, {"size": 5}),
    "numpy.fill_diagonal": (MATRIX, VECTOR, {"inplace": False}),
    "numpy.fromfunction": (jnp.hypot, (3, 4)),
    "numpy.mask_indices": (4, jnp.triu, {"size": 10}),
    "numpy.place": (MATRIX, MASK, VECTOR, {"inplace": False}),
    "numpy.put": (MATRIX, INDICES, VECTOR, {"inplace": False}),
    "numpy.put_along_axis": (MATRIX, WHOLE[:, :1], 7, 1, {"inplace": False}),
    "numpy.ravel_multi_index": ((INDICES, INDICES), (4, 4), {"mode": "clip"}),
    "numpy.unpackbits": (WHOLE.astype(np.uint8),),
    "numpy.where": (MASK, MATRIX, OTHER),
    "numpy.linalg.cholesky": (_POSITIVE,),
    "numpy.linalg.cross": (MATRIX[:, :3], OTHER[:, :3]),
    "lax.associative_scan": (jnp.add, MATRIX),
    "lax.broadcast_in_dim": (VECTOR, (4, 3), (0,)),
    "lax.cond": (np.array(True), jnp.sin, jnp.cos, MATRIX),
    "lax.conv": _CONVOLUTION,
    "lax.conv_general_dilated": _CONVOLUTION,
    "lax.conv_general_dilated_local": (IMAGE, IMAGE, (1, 1), "SAME", (1, 1)),
    "lax.conv_general_dilated_patches": (IMAGE, (2, 2), (1, 1), "SAME"),
    "lax.conv_transpose": (IMAGE, IMAGE.transpose(0, 1, 3, 2), (2, 2), "SAME"),
    "lax.conv_with_general_padding": (*_CONVOLUTION[:3], ((2, 2), (2, 2)), (2, 2), (1, 1)),
    "lax.custom_linear_solve": (jnp.negative, VECTOR, lambda _, b: -b),
    "lax.custom_root": (jnp.sin, VECTOR, lambda f, x: x - f(x), lambda g, y: g(y)),
    "lax.dot_general": (MATRIX, OTHER, _PRODUCT),
    "lax.dynamic_slice": (MATRIX, INDICES[:2], (2, 2)),
    "lax.dynamic_slice_in_dim": (MATRIX, np.array(1), 2),
    "lax.dynamic_update_slice": (MATRIX, OTHER[:2, :2], INDICES[:2]),
    "lax.fft": (MATRIX, "RFFT", (4,)),
    "lax.fori_loop": (0, 3, jnp.add, MATRIX),
    "lax.gather": (MATRIX, WHOLE[:, :1], lax.GatherDimensionNumbers(*_ROWS), (1, 4)),
    "lax.index_take": (MATRIX, (INDICES,), (0,)),
    "lax.map": (jnp.sum, MATRIX),
    "lax.pad": (MATRIX, 0.0, ((1, 0, 1), (-1, 2, 0))),
    "lax.platform_dependent": (MATRIX, {"default": jnp.sin}),
    "lax.ragged_dot": (MATRIX, CUBE, _SIZES),
    "lax.reduce": (MATRIX, 0.0, jnp.logaddexp, (1,)),
    "lax.reduce_precision": (MATRIX, 5, 3),
    "lax.reduce_window": (MATRIX, 0.0, lax.add, (2, 2), (1, 1), "SAME"),
    "lax.rng_bit_generator": (INDICES.astype(np.uint32), (4, 4)),
    "lax.scaled_dot": (WHOLE.astype(jnp.bfloat16), WHOLE.astype(jnp.bfloat16)),
    "lax.scan": (lambda total, x: (total + x, total), VECTOR, MATRIX),
    "lax.scatter": (MATRIX, INDICES[:, None], *_SCATTER[2:]),
    "lax.scatter_apply": (*_SCATTER[:2], jnp.sin, _SCATTER[3], {"update_shape": (4, 4)}),
    "lax.select_n": (WHOLE - 1, MATRIX, OTHER, THIRD),
    "lax.slice": (MATRIX, (1, 0), (3, 4)),
    "lax.slice_in_dim": (MATRIX, 1, 3),
    "lax.split": (MATRIX, (1, 3)),
    "lax.squeeze": (MATRIX[:1], (0,)),
    "lax.switch": (np.array(1), (jnp.sin, jnp.cos), MATRIX),
    "lax.transpose": (MATRIX, (1, 0)),
    "lax.while_loop": (lambda x: x.sum() < 99, lambda x: 2 * x, MATRIX),
    "lax.linalg.cholesky": (_POSITIVE,),
    "lax.linalg.lu_pivots_to_permutation": (INDICES, 4),
    "lax.linalg.tridiagonal_solve": (VECTOR - VECTOR[0], VECTOR + 3, VECTOR - VECTOR[3], MATRIX),
    "nn.dot_product_attention": (IMAGE, IMAGE[::-1], IMAGE),
    "nn.scaled_dot_general": (CUBE, CUBE, (((2,), (2,)), ((0,), (0,)))),
    "random.key_data": (KEY,),
    "random.multivariate_normal": (KEY, VECTOR, _POSITIVE),
    "random.wrap_key_data": (np.uint32([1, 2]),),
    "scipy.special.sph_harm_y": (INDICES, INDICES // 2, VECTOR, VECTOR, {"n_max": 3}),
    "scipy.special.zeta": (MATRIX + 1, OTHER),
}  # fmt: skip


def _required_parameters(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [p for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]


def _guesses(function):
    parameters = _required_parameters(function)
    if any(p.kind is p.VAR_POSITIONAL for p in parameters) and len(parameters) == 1:
        for array, count in itertools.product(_ARRAYS, (2, 1)):
            yield (array, array[::-1] if np.ndim(array) else array)[:count], {}
        return
    parameters = [p for p in parameters if p.kind is not p.VAR_POSITIONAL]
    choices = [_CHOICES.get(p.name, _ARRAYS) for p in parameters]
    # Equal kinds of array come first, and differ in their values.
    alike = ([values[min(i, len(values) - 1)] for values in choices] for i in range(len(_ARRAYS)))
    for values in itertools.chain(
        alike, itertools.islice(itertools.product(*choices), _MOST_TRIES)
    ):
        args, kwargs = [], {}
        for place, (parameter, value) in enumerate(zip(parameters, values, strict=True)):
            value = np.roll(value, place) if isinstance(value, np.ndarray) else value
            if parameter.kind is parameter.KEYWORD_ONLY:
                kwargs[parameter.name] = value
            else:
                args.append(value)
        yield args, kwargs


def as_program(function, args, kwargs):
    """A function of just the arrays among the arguments, and those arrays."""
    leaves, tree = jax.tree.flatten((tuple(args), kwargs))
    is_array = [isinstance(leaf, np.ndarray | jax.Array) for leaf in leaves]

    def program(*arrays):
        arrays = iter(arrays)
        args, kwargs = tree.unflatten(
            next(arrays) if chosen else leaf for leaf, chosen in zip(leaves, is_array, strict=True)
        )
        return function(*args, **kwargs)

    return program, list(itertools.compress(leaves, is_array))


def find_arguments(name, function):
    """The first arguments with which the function traces and gives arrays, or None."""
    if name in SPECIAL:
        *args, last = SPECIAL[name]
        return (args, last) if isinstance(last, dict) else ([*args, last], {})
    for args, kwargs in _guesses(function):
        program, arrays = as_program(function, args, kwargs)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                if jax.tree.leaves(jax.eval_shape(program, *arrays)):
                    return args, kwargs
        except Exception:
            continue
    return None


def _is_collective(function):
    return any(parameter.name == "axis_name" for parameter in _required_parameters(function))


def public_functions(module):
    """Without the collectives, which have tests of their own on a mesh."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        members = {name: getattr(module, name) for name in dir(module) if name[0] != "_"}
    prefix = module.__name__.removeprefix("jax.")
    return {
        f"{prefix}.{name}": member
        for name, member in members.items()
        if callable(member) and not isinstance(member, type) and not _is_collective(member)
    }
