"""Runs a GGUF model in llama.cpp, through the bindings of llama-cpp-python."""

import logging
from pathlib import Path
from typing import Any

import ggml_peer
import llama_cpp
import numpy as np

logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
BATCH = 512


def load(path: Path) -> Any:
    model = llama_cpp.llama_model_load_from_file(
        bytes(path), llama_cpp.llama_model_default_params()
    )
    if not model:
        raise ValueError(f"llama.cpp cannot load {path}")
    return model


class Context:
    """Some sequences, each with a cache of its own in f16."""

    def __init__(self, model: Any, sequences: int, positions: int, flash_attention: bool) -> None:
        parameters = llama_cpp.llama_context_default_params()
        parameters.n_ctx, parameters.n_seq_max = sequences * positions, sequences
        parameters.n_threads = parameters.n_threads_batch = ggml_peer.THREADS
        parameters.flash_attn_type = int(flash_attention)
        self._context = llama_cpp.llama_init_from_model(model, parameters)
        self._batch = llama_cpp.llama_batch_init(BATCH, 0, 1)
        self._words = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))

    def read(self, tokens: np.ndarray, start: int, all_logits: bool = False) -> np.ndarray:
        """Logits after `tokens`, a row for each sequence. What lay from `start` on is forgotten."""
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self._context), -1, start, -1)
        batch, count = self._batch, tokens.shape[1]
        batch.n_tokens = tokens.size
        for i, token in enumerate(tokens.flat):
            batch.token[i], batch.pos[i] = token, start + i % count
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, i // count
            batch.logits[i] = all_logits or i % count == count - 1
        if llama_cpp.llama_decode(self._context, batch) != 0:
            raise RuntimeError("llama.cpp failed to decode")
        shape = (tokens.size if all_logits else len(tokens), self._words)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self._context), shape)

    def fill(self, tokens: np.ndarray) -> None:
        step = BATCH // len(tokens)
        for start in range(0, tokens.shape[1], step):
            self.read(tokens[:, start : start + step], start)

    def close(self) -> None:
        llama_cpp.llama_batch_free(self._batch)
        llama_cpp.llama_free(self._context)
