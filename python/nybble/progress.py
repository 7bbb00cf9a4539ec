"""Shows how far a loader has come."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress(label: str, total_bytes: int) -> Iterator[Callable[[int], object]]:
    """Yields `advance(byte_count)`. A bar is drawn on stderr, if that is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda byte_count: None
        return
    from tqdm import tqdm

    # A label is often a file's name, which must not be able to command the terminal.
    text = "".join(character if character.isprintable() else "?" for character in label)
    with tqdm(
        desc=text, total=total_bytes, unit="B", unit_scale=True, unit_divisor=1024, leave=False
    ) as bar:
        yield bar.update
