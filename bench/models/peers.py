"""Runs a model in ONNX Runtime and in PyTorch, each as its makers advise for a CPU."""

import copy
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from models.registry import Model

THREADS = len(os.sched_getaffinity(0))
torch.set_num_threads(THREADS)


def tensors_of(model: Model) -> tuple[torch.Tensor, ...]:
    return tuple(map(torch.from_numpy, model.module_inputs))


def count_flops(model: Model) -> int:
    """Of the products and convolutions."""
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.module.eval()(*tensors_of(model))
    return int(counter.get_total_flops())


def in_pytorch(model: Model) -> Callable[[], np.ndarray]:
    """In f32, with images stored channels last."""
    module: Any = copy.deepcopy(model.module).eval()
    inputs = tensors_of(model)
    if inputs[0].ndim == 4:
        module = module.to(memory_format=torch.channels_last)
        inputs = (inputs[0].contiguous(memory_format=torch.channels_last),)
    return torch.inference_mode()(lambda: module(*inputs).numpy())


def export(model: Model, path: Path) -> None:
    program: Any = torch.onnx.export(model.module.eval(), tensors_of(model), verbose=False)
    proto = program.model_proto
    if not model.is_int8:
        return onnx.save(proto, path)
    del proto.graph.value_info[:]  # The quantiser infers them again.
    quantize_dynamic(proto, path, per_channel=True, op_types_to_quantize=["MatMul"])


def in_onnx_runtime(model: Model, path: Path) -> Callable[[], np.ndarray]:
    """With fixed shapes, constant weights and every graph optimisation."""
    if not path.exists():
        export(model, path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    feed = {slot.name: x for slot, x in zip(session.get_inputs(), model.module_inputs, strict=True)}
    return lambda: session.run(None, feed)[0]
