"""Reads a page of the docs and runs its examples. docs/contributing.md says how to write one.

`python pages.py PAGE HOST` runs those that are marked for one of `make hosts`.
"""

import doctest
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

from nybble.paths import command_path

ROOT = Path(__file__).resolve().parents[2]
INTERPRETERS = {"python": [sys.executable, "-c"], "sh": ["sh", "-ec"]}
ILLUSTRATIONS = {"text", "mermaid"}


@dataclass
class Example:
    language: str
    code: str
    output: str = "..."
    file: str | None = None


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks_of(page):
    """Each block of code, after the words on its fence. A `setup` comment is a hidden one."""
    for token in parse(page):
        assert token.type != "code_block", f"line {token.map[0] + 1}: fence this code"
        if token.type == "fence":
            yield token.info.split() or ["text"], token.content
        elif setup := re.fullmatch(r"<!-- setup\n(.*)-->\n", token.content, re.DOTALL):
            yield ["sh"], setup[1]


def examples_of(page, host=None):
    examples = []
    for words, code in blocks_of(page):
        its_host = words.pop().removeprefix("host=") if words[-1].startswith("host=") else None
        if its_host != host:
            continue
        match words:
            case [_, "not-run"]:
                pass
            case ["text", "output"]:
                examples[-1].output += f"{code.strip()}..."
            case [language, option] if option.startswith("file="):
                examples.append(Example(language, code, file=option.removeprefix("file=")))
            case ["python", "continued"]:
                examples[-1].code += code
            case [language] if language in INTERPRETERS:
                examples.append(Example(language, code))
            case _:
                assert len(words) == 1 and words[0] in ILLUSTRATIONS, f"cannot run {words}"
    return examples


def run_examples(examples, folder, timeout=600):
    (folder / ".venv").symlink_to(sys.prefix)
    for name in ["examples", "src"]:
        (folder / name).symlink_to(ROOT / name)
    path = [Path(sys.executable).parent, Path(command_path()).parent, os.environ["PATH"]]
    environment = os.environ | {"PATH": os.pathsep.join(map(str, path))}

    for example in examples:
        if example.file:
            (folder / example.file).write_text(example.code)
            continue
        result = subprocess.run(
            [*INTERPRETERS[example.language], example.code],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=timeout,
        )
        transcript = f"{example.code}\n{result.stdout}"
        assert result.returncode == 0, transcript
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(example.output, result.stdout, flags), (
            f"{transcript}\nThe page says:\n{example.output}"
        )


def main(page, host):
    examples = examples_of(page, host)
    assert examples, f"{page} has no examples for {host}"
    with tempfile.TemporaryDirectory() as folder:
        # They download gigabytes, at whatever speed the network has.
        run_examples(examples, Path(folder), timeout=None)
    print(f"the {len(examples)} examples of {page.name} pass")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
