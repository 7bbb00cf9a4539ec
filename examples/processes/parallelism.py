"""Three ways to divide a transformer between devices. They differ only in their shardings."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from transformer import Sizes, Weights, initial_weights

KINDS = {
    "data": "each device has all the weights and some rows of the batch",
    "tensor": "each has the whole batch, and some of every layer's heads and hidden units",
    "full": "each has some rows of the batch, and a slice of every weight to lend to the rest",
}
_AXIS = "devices"
_TENSOR_SPECS = {
    **dict.fromkeys(("query", "key", "value", "up"), P(None, _AXIS)),
    **dict.fromkeys(("merge", "down"), P(_AXIS)),
}


class Parallelism:
    """Has the shardings of a batch's `rows`, of the `weights`, and of what all hold `whole`."""

    def __init__(self, kind: str, sizes: Sizes, devices: Sequence[Any]) -> None:
        mesh = Mesh(np.array(devices), (_AXIS,))

        def sharding_of(path: Any, _: Any) -> NamedSharding:
            specs = {"data": P(), "tensor": _TENSOR_SPECS.get(path[-1].key, P()), "full": P(_AXIS)}
            return NamedSharding(mesh, specs[kind])

        self._initial = partial(initial_weights, sizes)
        self.whole = NamedSharding(mesh, P())
        self.rows = self.whole if kind == "tensor" else NamedSharding(mesh, P(_AXIS))
        self.weights = jax.tree_util.tree_map_with_path(sharding_of, jax.eval_shape(self._initial))

    def initial_weights(self) -> Weights:
        """Each device draws only its own part."""
        return jax.jit(self._initial, out_shardings=self.weights)()

    def batch(self, text: np.ndarray) -> Array:
        return jax.make_array_from_callback(text.shape, self.rows, lambda index: text[index])
