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
from onnxruntime.transformers.optimizer import optimize_model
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


def export(model: Model, folder: Path) -> None:
    """As it is and, for a transformer, as ONNX Runtime's own tool fuses it."""
    module: Any = copy.deepcopy(model.module).eval()
    if model.family:
        module.encoder.set_attn_implementation("eager")  # The default has slow tests for NaN.
    folder.mkdir(parents=True)
    torch.onnx.export(module, tensors_of(model), folder / "plain.onnx", dynamo=False)
    if model.family:
        # It cannot find these in a graph of fixed shapes, and would leave BERT's attention unfused.
        sizes = module.encoder.config.num_attention_heads, module.encoder.config.hidden_size
        fused = optimize_model(str(folder / "plain.onnx"), model.family, *sizes, opt_level=0)
        fused.save_model_to_file(str(folder / "fused.onnx"))
    for path in list(folder.iterdir()) if model.is_int8 else []:
        options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        operations = ["MatMul", "Attention"]
        quantize_dynamic(path, path, operations, per_channel=True, extra_options=options)


def session_call(model: Model, path: Path) -> Callable[[], np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    feed = {slot.name: x for slot, x in zip(session.get_inputs(), model.module_inputs, strict=True)}
    return lambda: session.run(None, feed)[0]


def in_onnx_runtime(model: Model, folder: Path) -> dict[str, Callable[[], np.ndarray]]:
    """Each graph, with fixed shapes, constant weights and every optimisation."""
    if not folder.exists():
        export(model, folder)
    return {path.name: session_call(model, path) for path in folder.iterdir()}
