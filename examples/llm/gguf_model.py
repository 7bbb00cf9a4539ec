"""Makes a Llama, Qwen2 or Qwen3 model from a GGUF file, with its weights packed."""

import itertools
import math
from pathlib import Path
from typing import Any

from layers import Stacks, Weights
from llama import Llama

from nybble.gguf_header import Tensor
from nybble.gguf_parts import Part, read_parts
from nybble.gguf_reading import Joined, read_arrays

ARCHITECTURES = ("llama", "qwen2", "qwen3")
# Stacking only saves the time of passing arguments, which means nothing beside this many weights.
MOST_WEIGHTS_IN_A_STACK = 1 << 26

Shape = tuple[int, ...]


def load(path: Path, device: Any = None) -> tuple[Llama, Weights]:
    """The model and its weights. The file needs no tokenizer."""
    plan = Plan(read_parts(Path(path)))
    return plan.model, plan.read(device)


class Plan:
    """What a file's header says of its model, checked, and the arrays that its tensors go into."""

    def __init__(self, parts: list[Part]) -> None:
        self._path, self._metadata = parts[0].path, parts[0].metadata
        self._unused = {tensor.name: tensor for part in parts for tensor in part.tensors}
        self._architecture = self._metadata.get("general.architecture")
        if self._architecture not in ARCHITECTURES:
            raise self._refusal(
                f"has the architecture {self._architecture!r}, "
                f"and this example runs {', '.join(ARCHITECTURES)}"
            )
        self._width = self._number("embedding_length")
        self.model = self._describe()
        self.words = self._rows("token_embd.weight")
        self._singles = self._take_singles()
        self._stacks: dict[str, list[list[Tensor]]] = {}
        self._places = tuple(self._take_layer(index) for index in range(self.model.layers))
        if self._unused:
            raise self._refusal(f"has a tensor that this example cannot use: {min(self._unused)!r}")

    def read(self, device: Any) -> Weights:
        wanted = {name: Joined((tensor,), tensor.shape) for name, tensor in self._singles.items()}
        for key, stack in self._stacks.items():
            rows = sum(tensor.shape[0] for tensor in stack[0])
            shape = (len(stack), rows, *stack[0][0].shape[1:])
            wanted[key] = Joined(tuple(itertools.chain(*stack)), shape)
        arrays = read_arrays(wanted, self._path.name, device)
        layers = Stacks({key: arrays.pop(key) for key in self._stacks}, self._places)
        return {"head": None, "layers": layers, **arrays}

    def _describe(self) -> Llama:
        if self._setting("expert_count"):
            raise self._refusal("is a mixture of experts, which this example does not run")
        heads = self._number("attention.head_count")
        key_heads = self._number("attention.head_count_kv", heads)
        head_size = self._number("attention.key_length", self._width // heads)
        if heads % key_heads or head_size % 2:
            raise self._refusal(f"has {heads} heads of {head_size} with {key_heads} key heads")
        for key in ("attention.value_length", "rope.dimension_count"):
            if self._number(key, head_size) != head_size:
                raise self._refusal(f"has a {key} other than its heads' size, {head_size}")
        return Llama(
            layers=self._number("block_count"),
            heads=heads,
            key_heads=key_heads,
            head_size=head_size,
            positions=self._number("context_length"),
            rope_base=self._number("rope.freq_base", 10000.0, float),
            epsilon=self._number("attention.layer_norm_rms_epsilon", None, float),
            rope_scale=self._rope_scale(),
            rope_interleaved=self._architecture == "llama",
            cache_dtype="float16",
        )

    def _rope_scale(self) -> float:
        scaling = self._setting("rope.scaling.type", "linear")
        if scaling not in ("none", "linear") or self._setting("rope.scaling.attn_factor", 1) != 1:
            raise self._refusal(f"has {scaling!r} RoPE scaling of a kind that this example lacks")
        keys = [key for key in ("rope.scaling.factor", "rope.scale_linear") if self._setting(key)]
        return self._number(keys[0], None, float) if keys and scaling == "linear" else 1.0

    def _take_singles(self) -> dict[str, Tensor]:
        singles = {
            "embedding": self._take("token_embd.weight", (self.words, self._width)),
            "norm": self._take("output_norm.weight", (self._width,)),
        }
        if "output.weight" in self._unused:
            singles["head"] = self._take("output.weight", (self.words, self._width))
        if "rope_freqs.weight" in self._unused:
            singles["rope_divisors"] = self._take("rope_freqs.weight", (self.model.head_size // 2,))
        return singles

    def _layer_shapes(self, prefix: str) -> dict[str, dict[str, Shape]]:
        """For each of the model's weights, the tensors that it joins."""
        width, hidden, size = (
            self._width,
            self._rows(f"{prefix}ffn_up.weight"),
            self.model.head_size,
        )
        queries, keys = self.model.heads * size, self.model.key_heads * size
        shapes: dict[str, dict[str, Shape]] = {
            "attention_norm": {"attn_norm": (width,)},
            "qkv": {"attn_q": (queries, width), "attn_k": (keys, width), "attn_v": (keys, width)},
            "attention_out": {"attn_output": (width, queries)},
            "mlp_norm": {"ffn_norm": (width,)},
            "gate_up": {"ffn_gate": (hidden, width), "ffn_up": (hidden, width)},
            "down": {"ffn_down": (width, hidden)},
        }
        if f"{prefix}attn_qkv.weight" in self._unused:
            shapes["qkv"] = {"attn_qkv": (queries + 2 * keys, width)}
        if self._architecture == "qwen3":
            shapes |= {"q_norm": {"attn_q_norm": (size,)}, "k_norm": {"attn_k_norm": (size,)}}
        named = {
            weight: {f"{prefix}{name}.weight": shape for name, shape in members.items()}
            for weight, members in shapes.items()
        }
        for weight in ("qkv", "attention_out", "gate_up", "down"):
            biases = {f"{prefix}{name}.bias": shape[:1] for name, shape in shapes[weight].items()}
            if any(name in self._unused for name in biases):
                named[f"{weight}_bias"] = biases
        return named

    def _take_layer(self, index: int) -> tuple[tuple[str, str, int], ...]:
        places = []
        for weight, shapes in self._layer_shapes(f"blk.{index}.").items():
            tensors = [self._take(name, shape) for name, shape in shapes.items()]
            for _, run in itertools.groupby(tensors, lambda tensor: tensor.kind):
                places.append((weight, *self._stack(weight, list(run))))
        return tuple(places)

    def _stack(self, weight: str, piece: list[Tensor]) -> tuple[str, int]:
        """Puts tensors of one format on a stack of their like, and says where."""
        most = max(MOST_WEIGHTS_IN_A_STACK // sum(math.prod(tensor.shape) for tensor in piece), 1)
        like = f"{weight} {piece[0].kind} {[tensor.shape for tensor in piece]}"
        keys = (f"{like} {number}" for number in itertools.count())
        key = next(key for key in keys if len(self._stacks.setdefault(key, [])) < most)
        self._stacks[key].append(piece)
        return key, len(self._stacks[key]) - 1

    def _find(self, name: str) -> Tensor:
        if name not in self._unused:
            raise self._refusal(f"lacks the tensor {name!r}")
        return self._unused[name]

    def _rows(self, name: str) -> int:
        shape = self._find(name).shape
        return max(shape[0], 1) if shape else 1

    def _take(self, name: str, shape: Shape) -> Tensor:
        tensor = self._find(name)
        if tensor.shape != shape:
            raise ValueError(f"{tensor} has the shape {list(tensor.shape)}, not {list(shape)}")
        return self._unused.pop(name)

    def _setting(self, key: str, default: Any = None) -> Any:
        return self._metadata.get(f"{self._architecture}.{key}", default)

    def _number(self, key: str, default: float | None = None, kind: type = int) -> Any:
        value = self._setting(key, default)
        if value is None:
            raise self._refusal(f"lacks the key {self._architecture}.{key}")
        if type(value) not in (int, kind) or not value > 0:
            raise self._refusal(
                f"needs one positive {kind.__name__} as {self._architecture}.{key}, "
                f"not {value!r:.60}"
            )
        return value

    def _refusal(self, complaint: str) -> ValueError:
        return ValueError(f"{self._path} {complaint}")
