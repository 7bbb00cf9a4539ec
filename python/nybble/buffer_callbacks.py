"""What `jax.experimental.buffer_callback` hands to its function, made of NumPy arrays."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import jax
import numpy as np


class Buffer(np.ndarray[Any, Any]):
    @property
    def writeable(self) -> bool:
        return self.flags.writeable


@dataclasses.dataclass(frozen=True)
class ExecutionContext:
    stage: Any

    @property
    def stream(self) -> NoReturn:
        raise jax.errors.JaxRuntimeError("XLA FFI GPU context is not available on Nybble")


def make_buffers(
    arguments: Sequence[Any], result_types: Sequence[Any], aliases: Iterable[tuple[int, int]]
) -> tuple[list[Buffer], list[Buffer]]:
    """Inputs and outputs. `aliases` pairs the positions of those that share their memory."""
    inputs = [np.asarray(argument) for argument in arguments]
    outputs = [np.zeros(result.shape, result.dtype) for result in result_types]
    for source, target in aliases:
        outputs[target] = inputs[source] = inputs[source].copy()
    readable = [array.view(Buffer) for array in inputs]
    for buffer in readable:
        buffer.flags.writeable = False
    return readable, [array.view(Buffer) for array in outputs]
