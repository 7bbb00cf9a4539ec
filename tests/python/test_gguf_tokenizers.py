"""The example's tokenizers and chat templates, on vocabularies small enough to work by hand."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "examples" / "llm"))

from chat import encode_prompt, render
from gguf_tokenizer import BYTE, CONTROL, NORMAL, USER_DEFINED, byte_alphabet, read_tokenizer

MERGES = ["b c", "a b", "a a", "Ġ a", "Ġa bc", "1 2", "12 3", "123 4", "' S", "( a", "a B", "Ċ Ċ"]
SPECIAL = {"<s>": CONTROL, "<|im_end|>": CONTROL, "<é>": USER_DEFINED, "<é>>": USER_DEFINED}


def tokenizer_of(kinds, **settings):
    settings = {"tokens": list(kinds), "token_type": list(kinds.values())} | settings
    return read_tokenizer({f"tokenizer.ggml.{k}": value for k, value in settings.items()}, 300)


def byte_pairs(**settings):
    tokens = [*byte_alphabet(), *(merge.replace(" ", "") for merge in MERGES), "xyz"]
    defaults = {"model": "gpt2", "merges": MERGES, "bos_token_id": len(tokens)}
    return tokenizer_of(dict.fromkeys(tokens, NORMAL) | SPECIAL, **defaults | settings)


def sentence_piece(**settings):
    scores = {"▁": -9.0, "a": -9.0, "b": -9.0, "ab": -2.0, "▁a": -3.0, "bb": -1.0, "▁ab": -4.0}
    kinds = dict.fromkeys(["<unk>", "<s>", "</s>"], CONTROL) | dict.fromkeys(scores, NORMAL)
    kinds |= {f"<0x{byte:02X}>": BYTE for byte in range(256)}
    defaults = {"model": "llama", "scores": [scores.get(token, 0.0) for token in kinds]}
    return tokenizer_of(kinds, **defaults | settings)


def spelled(tokenizer, ids):
    return " ".join(tokenizer.tokens[token] for token in ids)


@pytest.mark.parametrize(
    ("pre", "text", "expected"),
    [
        ("gpt-2", "abc abc", "a bc Ġabc"),
        ("gpt-2", "aaa  a", "aa a Ġ Ġa"),
        ("gpt-2", "1234'S(a", "1234 ' S ( a"),
        ("gpt-2", "xyz\n\na", "x y z Ċ Ċ a"),
        ("gpt-2", "é\x00\xad", "Ã © Ā Â Ń"),
        ("gpt-2", "a<é>><s>b<é>", "a <é>> <s> b <é>"),
        ("default", "1234'S", "123 4 ' S"),
        ("smollm", "123 abc", "1 2 3 Ġabc"),
        ("qwen2", "123'S(aB\n\na", "1 2 3 'S (a B ĊĊ a"),
        ("llama-bpe", "1234xyz'S", "<s> 123 4 xyz 'S"),
        ("llama-bpe", "aB", "<s> aB"),
        ("tekken", "aB12", "<s> a B 1 2"),
    ],
)
def test_byte_pairs(pre, text, expected):
    tokenizer = byte_pairs(pre=pre)
    assert spelled(tokenizer, tokenizer.encode(text)) == expected
    assert tokenizer.decode(tokenizer.encode(text)) == text.replace("<s>", "")


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("", {}, "<s>"),
        ("ab abb", {}, "<s> ▁ab ▁a bb"),
        ("bbb", {}, "<s> ▁ bb b"),
        ("é\n", {}, "<s> ▁ <0xC3> <0xA9> <0x0A>"),
        ("<s>a</s>a", {}, "<s> ▁a </s> ▁a"),
        ("a a", {"add_space_prefix": False, "add_bos_token": False}, "a ▁a"),
    ],
)
def test_sentence_piece(text, settings, expected):
    tokenizer = sentence_piece(**settings)
    assert spelled(tokenizer, tokenizer.encode(text)) == expected


def test_decoding_joins_bytes_and_skips_padding():
    tokenizer = sentence_piece()
    ids = tokenizer.encode("ab é")
    assert tokenizer.decode([*ids, 299]) == " ab é"
    assert tokenizer.decode(ids[:-1]) == " ab \ufffd"


def test_an_answer_ends_at_any_ending():
    tokenizer = byte_pairs(eos_token_id=ord("e"), eot_token_id=ord("t"), eom_token_id=2**32 - 1)
    assert spelled(tokenizer, tokenizer.stop_tokens) == "e t <|im_end|>"


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"model": "bert"}, "the tokenizer 'bert'"),
        ({"pre": "falcon"}, "the pre-tokenizer 'falcon'"),
        ({"merges": None}, "list of str as tokenizer.ggml.merges"),
        ({"token_type": [1]}, "token_type has 1 entries for 273 tokens"),
        ({"tokens": ["a"] * 301, "token_type": None}, "301 tokens, but 300 embeddings"),
    ],
)
def test_a_tokenizer_that_cannot_be_made_is_explained(settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        byte_pairs(**settings)


@pytest.mark.parametrize("template", [None, "{{ messages[0].content }}", "{{ bos_token }}ab"])
def test_a_prompt_starts_once(template):
    tokenizer = sentence_piece()
    assert spelled(tokenizer, encode_prompt("ab", tokenizer, template)) == "<s> ▁ab"


def test_a_template_has_what_transformers_gives_it():
    template = """\
{% for message in messages %}
    {% if tools is not none %}{% break %}{% endif %}
{{ message.role }}: {{ message.content | tojson }}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}{{ strftime_now("%%") }}{% endif %}"""
    assert render(template, "<é> {{ 1 }}", "<s>", "</s>") == 'user: "<é> {{ 1 }}"</s>\n%'


@pytest.mark.parametrize(
    ("template", "complaint"),
    [
        ("{{ raise_exception('no system role') }}", "no system role"),
        ("{% if %}", "Expected an expression"),
        ("{{ 1 + messages }}", "unsupported operand"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
    ],
)
def test_a_template_that_fails_is_explained(template, complaint):
    with pytest.raises(ValueError, match=f"chat template failed: .*{complaint}"):
        render(template, "hi", "", "")
