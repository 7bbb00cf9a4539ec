"""Finds a model on the Hugging Face hub or in a folder, and reads it."""

import dataclasses
import json
from pathlib import Path

import ml_dtypes  # noqa: F401  (Lets safetensors give bfloat16 to NumPy.)
import numpy as np
import safetensors.numpy
from generation import Model
from gpt2 import Gpt2
from layers import Weights
from llama import Llama
from tokenizers import CompiledTokenizer, Tokenizer

HUB_MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
FILES = ["config.json", "tokenizer.json", "model.safetensors"]


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    model: Model
    weights: Weights  # In NumPy, as float32.
    tokenizer: CompiledTokenizer
    stop_tokens: list[int]

    def encode(self, prompt: str) -> list[int]:
        is_chat_model = (
            len(self.tokenizer.encode("<|im_start|>", add_special_tokens=False).ids) == 1
        )
        if is_chat_model:
            prompt = f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n"
        return list(self.tokenizer.encode(prompt).ids)


def download() -> Path:
    """The folder of the first model that the hub, or its local cache, has."""
    from huggingface_hub import hf_hub_download

    for name in HUB_MODELS:
        print(f"Fetching {name}", flush=True)
        try:
            paths = [hf_hub_download(name, file) for file in FILES]
            return Path(paths[0]).parent
        except Exception as error:  # The hub's client raises those of its HTTP library too.
            print(f"  not available: {type(error).__name__}")
    raise ValueError(
        "the Hugging Face hub cannot be reached. With no network, give a folder that holds "
        f"{', '.join(FILES)}: make demo ARGS='--model FOLDER'"
    )


def read(folder: Path) -> Checkpoint:
    shards = sorted(folder.glob("*.safetensors"))
    missing = [name for name in FILES[:2] if not (folder / name).is_file()]
    if missing or not shards:
        raise ValueError(f"{folder} lacks {', '.join(missing or FILES[2:])}")
    try:
        config = json.loads((folder / "config.json").read_bytes())
        architectures: dict[str, type[Model]] = {"llama": Llama, "gpt2": Gpt2}
        if config["model_type"] not in architectures:
            raise ValueError(f"this example runs llama and gpt2 models, not {config['model_type']}")
        model = architectures[config["model_type"]].from_config(config)
        tensors = {
            name: array.astype(np.float32, copy=False)
            for shard in shards
            for name, array in safetensors.numpy.load_file(shard).items()
        }
        weights = model.arrange(tensors)
    except KeyError as error:
        raise ValueError(f"the model in {folder} lacks {error}") from error
    except (json.JSONDecodeError, safetensors.SafetensorError) as error:
        raise ValueError(f"the model in {folder} is damaged: {error}") from error
    tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text(encoding="utf-8-sig"))
    stop_tokens = np.ravel(config.get("eos_token_id", [])).tolist()
    return Checkpoint(model, weights, tokenizer.compile(), stop_tokens)
