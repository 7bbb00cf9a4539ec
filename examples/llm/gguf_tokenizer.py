"""The tokenizers that GGUF files describe: byte-level BPE and SentencePiece."""

import abc
import heapq
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import regex

# The kinds in tokenizer.ggml.token_type.
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
# Files often name only one of the tokens that end an answer.
ENDINGS = ["<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|end|>"]


class Splitting(NamedTuple):
    """How BPE cuts text into words. Each pattern cuts what the one before it left."""

    patterns: list[str]
    keeps_known_words: bool = False
    adds_start: bool = False


GPT2_WORDS = r"'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)"
CONTRACTIONS = r"'(?:[stmdSTMD]|[rvRV][eE]|[lL][lL])"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SIGNS = r" ?[^\s\p{L}\p{N}]+"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LLAMA3_WORDS = rf"{CONTRACTIONS}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{SIGNS}[\r\n]*|{SPACES}"
QWEN2_WORDS = rf"{CONTRACTIONS}|{LEAD}\p{{L}}+|\p{{N}}|{SIGNS}[\r\n]*|{SPACES}"
TEKKEN_WORDS = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}|{SIGNS}[\r\n/]*|{SPACES}"

# By the value of tokenizer.ggml.pre.
SPLITTINGS = {
    "default": Splitting([r"[\p{P}$+<=>^~|]+", GPT2_WORDS, r"\p{N}+", r"[0-9]{3}"]),
    "gpt-2": Splitting([GPT2_WORDS]),
    "smollm": Splitting([r"\p{N}", GPT2_WORDS]),
    **dict.fromkeys(["llama-bpe", "llama3", "llama-v3"], Splitting([LLAMA3_WORDS], True, True)),
    **dict.fromkeys(["qwen2", "deepseek-r1-qwen"], Splitting([QWEN2_WORDS])),
    "tekken": Splitting([TEKKEN_WORDS], True, True),
}


def merge(text: str, rank: Callable[[str, str], float | None]) -> list[str]:
    """Starts from characters, and keeps joining the leftmost neighbours of the lowest rank."""
    # By where they start. A piece that has joined the one before it is empty.
    pieces = [*text, ""]
    before = list(range(-1, len(text)))
    queue: list[tuple[float, int, str, str]] = []

    def offer(left: int, right: int) -> None:
        if left >= 0 and pieces[right] and (order := rank(pieces[left], pieces[right])) is not None:
            heapq.heappush(queue, (order, left, pieces[left], pieces[right]))

    for right in range(1, len(text)):
        offer(right - 1, right)
    while queue:
        _, left, first, second = heapq.heappop(queue)
        right = left + len(first)
        if pieces[left] == first and pieces[right] == second:
            pieces[left], pieces[right] = first + second, ""
            before[right + len(second)] = left
            offer(before[left], left)
            offer(left, right + len(second))
    return list(filter(None, pieces))


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


class Tokenizer(abc.ABC):
    def __init__(self, metadata: dict[str, Any], start: int | None, end: int | None) -> None:
        self.metadata = metadata
        self.tokens: list[str] = self.list_of(str, "tokens")
        self.ids = {token: index for index, token in enumerate(self.tokens)}
        self.kinds: list[int] = self.one_for_each_token(int, "token_type", NORMAL)
        self.start, self.end = self.named_token("bos", start), self.named_token("eos", end)
        stops = [self.end, self.named_token("eot"), self.named_token("eom")]
        stops += [self.ids.get(token) for token in ENDINGS]
        self.stop_tokens = sorted({token for token in stops if token is not None})
        special = [
            token
            for token, kind in zip(self.tokens, self.kinds, strict=True)
            if token and (kind in (UNKNOWN, CONTROL, USER_DEFINED) or token in ENDINGS)
        ]
        longest_first = "|".join(map(regex.escape, sorted(special, key=len, reverse=True)))
        self.special = regex.compile(f"({longest_first or '(?!)'})")
        self.adds_start = False

    def encode(self, text: str) -> list[int]:
        """Special tokens in the text count as such. It gets the start token, if it should."""
        ids = []
        for index, piece in enumerate(self.special.split(text)):
            if piece:
                ids += [self.ids[piece]] if index % 2 else self.encode_plain(piece)
        if self.adds_start and self.start is not None and ids[:1] != [self.start]:
            ids.insert(0, self.start)
        return ids

    def decode(self, ids: list[int]) -> str:
        """Without control tokens, and those that only pad the model's vocabulary."""
        shown = (NORMAL, USER_DEFINED, BYTE)
        known = [i for i in ids if i < len(self.tokens) and self.kinds[i] in shown]
        pieces = [
            utf8(self.tokens[i]) if self.kinds[i] == USER_DEFINED else self.bytes_of(i)
            for i in known
        ]
        return b"".join(pieces).decode(errors="replace")

    @abc.abstractmethod
    def encode_plain(self, text: str) -> list[int]:
        """For text between special tokens."""

    @abc.abstractmethod
    def bytes_of(self, token: int) -> bytes: ...

    def setting(self, key: str, default: Any = None) -> Any:
        return self.metadata.get(f"tokenizer.ggml.{key}", default)

    def list_of(self, kind: type, key: str) -> list[Any]:
        values = self.setting(key)
        if not isinstance(values, list) or not all(isinstance(value, kind) for value in values):
            raise ValueError(f"the file needs a list of {kind.__name__} as tokenizer.ggml.{key}")
        return values

    def one_for_each_token(self, kind: type, key: str, default: float) -> list[Any]:
        if self.setting(key) is None:
            return [default] * len(self.tokens)
        values = self.list_of(kind, key)
        if len(values) != len(self.tokens):
            raise ValueError(
                f"tokenizer.ggml.{key} has {len(values)} entries for {len(self.tokens)} tokens"
            )
        return values

    def named_token(self, name: str, default: int | None = None) -> int | None:
        token = self.setting(f"{name}_token_id", default)
        # Some converters write -1, as an unsigned number, for a token that the model lacks.
        return token if isinstance(token, int) and 0 <= token < len(self.tokens) else None


def byte_alphabet() -> str:
    """Byte-level BPE spells a visible byte as itself, and the others from U+0100 on."""
    spare = iter(range(256, 512))
    return "".join(
        chr(byte if chr(byte).isprintable() and byte != 32 else next(spare)) for byte in range(256)
    )


def cut(text: str, pattern: str) -> Iterator[str]:
    """The matches and what lies between them."""
    return filter(None, regex.split(f"({pattern})", text))


class BytePairs(Tokenizer):
    def __init__(self, metadata: dict[str, Any]) -> None:
        super().__init__(metadata, start=None, end=None)
        name = str(self.setting("pre") or "default")
        if name not in SPLITTINGS:
            raise ValueError(
                f"the file has the pre-tokenizer {name!r}, "
                f"and this example knows {', '.join(SPLITTINGS)}"
            )
        self.splitting = SPLITTINGS[name]
        self.adds_start = self.setting("add_bos_token", self.splitting.adds_start)
        merges = list(enumerate(self.list_of(str, "merges")))
        self.ranks = {pair: rank for rank, pair in reversed(merges)}
        self.alphabet = byte_alphabet()
        self.byte_of = {letter: bytes([byte]) for byte, letter in enumerate(self.alphabet)}

    def encode_plain(self, text: str) -> list[int]:
        words = [text]
        for pattern in self.splitting.patterns:
            words = [piece for word in words for piece in cut(word, pattern)]
        return [token for word in words for token in self.encode_word(word)]

    def encode_word(self, word: str) -> list[int]:
        spelled = "".join(self.alphabet[byte] for byte in utf8(word))
        if self.splitting.keeps_known_words and spelled in self.ids:
            return [self.ids[spelled]]
        pieces = merge(spelled, lambda left, right: self.ranks.get(f"{left} {right}"))
        pieces = [part for piece in pieces for part in ([piece] if piece in self.ids else piece)]
        # SmolLM has no tokens for some control characters, and drops them.
        return [self.ids[piece] for piece in pieces if piece in self.ids]

    def bytes_of(self, token: int) -> bytes:
        return b"".join(self.byte_of.get(letter) or utf8(letter) for letter in self.tokens[token])


class SentencePiece(Tokenizer):
    SPACE = "\u2581"

    def __init__(self, metadata: dict[str, Any]) -> None:
        super().__init__(metadata, start=1, end=2)
        self.scores: list[float] = self.one_for_each_token(float, "scores", 0.0)
        self.adds_start = self.setting("add_bos_token", True)
        self.prefix = " " if self.setting("add_space_prefix", True) else ""
        self.byte_of = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}

    def encode_plain(self, text: str) -> list[int]:
        def rank(left: str, right: str) -> float | None:
            token = self.ids.get(left + right)
            return None if token is None else -self.scores[token]

        pieces = merge((self.prefix + text).replace(" ", self.SPACE), rank)
        return [token for piece in pieces for token in self.encode_piece(piece)]

    def encode_piece(self, piece: str) -> list[int]:
        names = [piece] if piece in self.ids else [f"<0x{byte:02X}>" for byte in utf8(piece)]
        if not all(name in self.ids for name in names):
            raise ValueError(f"the model has no token for {piece!r}, nor for its bytes")
        return [self.ids[name] for name in names]

    def bytes_of(self, token: int) -> bytes:
        text = self.tokens[token]
        return self.byte_of.get(text) or utf8(text.replace(self.SPACE, " "))


def read_tokenizer(metadata: dict[str, Any], words: int) -> Tokenizer:
    """`words` is the number of tokens that the model has an embedding for."""
    name = metadata.get("tokenizer.ggml.model")
    if name not in ("gpt2", "llama"):
        raise ValueError(
            f"the file has the tokenizer {name!r}, "
            "and this example knows gpt2 (byte-level BPE) and llama (SentencePiece)"
        )
    tokenizer = BytePairs(metadata) if name == "gpt2" else SentencePiece(metadata)
    if len(tokenizer.tokens) > words:
        raise ValueError(f"the file has {len(tokenizer.tokens)} tokens, but {words} embeddings")
    return tokenizer
