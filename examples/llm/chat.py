"""Puts a prompt into a model's chat template, which is a Jinja program from the model's file."""

import json
import time
from typing import Any, NoReturn

from gguf_tokenizer import Tokenizer
from jinja2.sandbox import ImmutableSandboxedEnvironment


def encode_prompt(text: str, tokenizer: Tokenizer, template: str | None) -> list[int]:
    """With no template, the model continues the text."""
    if not template:
        return tokenizer.encode(text)
    start, end = (
        "" if token is None else tokenizer.tokens[token]
        for token in (tokenizer.start, tokenizer.end)
    )
    return tokenizer.encode(render(template, text, start, end))


def render(template: str, text: str, start_token: str, end_token: str) -> str:
    """Templates are written for the settings and the names that `transformers` gives them."""

    def refuse(message: str) -> NoReturn:
        raise ValueError(message)

    # Jinja's own filter escapes HTML.
    def to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, **options)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = to_json
    try:
        return environment.from_string(template).render(
            messages=[{"role": "user", "content": text}],
            add_generation_prompt=True,
            bos_token=start_token,
            eos_token=end_token,
            tools=None,
            raise_exception=refuse,
            strftime_now=lambda layout: time.strftime(layout),
        )
    except Exception as error:  # A template can raise whatever Python's operators do.
        raise ValueError(f"the file's chat template failed: {error}") from error
