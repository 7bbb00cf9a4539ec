"""Runs the examples of the README and the docs, and follows their links.

docs/contributing.md says how to write an example.
"""

import doctest
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import ROOT
from markdown_it import MarkdownIt

from nybble.paths import command_path

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
INTERPRETERS = {"python": [sys.executable, "-c"], "sh": ["sh", "-ec"]}
ILLUSTRATIONS = {"text", "mermaid"}

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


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


def examples_of(page):
    examples = []
    for words, code in blocks_of(page):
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


@for_each_page
def test_examples_run_and_print_what_the_page_says(page, tmp_path):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    for folder in ["examples", "src"]:
        (tmp_path / folder).symlink_to(ROOT / folder)
    path = [Path(sys.executable).parent, Path(command_path()).parent, os.environ["PATH"]]
    environment = os.environ | {"PATH": os.pathsep.join(map(str, path))}

    for example in examples_of(page):
        if example.file:
            (tmp_path / example.file).write_text(example.code)
            continue
        result = subprocess.run(
            [*INTERPRETERS[example.language], example.code],
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        transcript = f"{example.code}\n{result.stdout}"
        assert result.returncode == 0, transcript
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(example.output, result.stdout, flags), (
            f"{transcript}\nThe page says:\n{example.output}"
        )


def anchors_of(page):
    tokens = parse(page)
    titles = [tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def links_of(page):
    for token in parse(page):
        for child in token.children or []:
            link = child.attrs.get("href") or child.attrs.get("src")
            if link and "://" not in link:
                yield link


@for_each_page
def test_links_lead_somewhere(page):
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_lists_every_page():
    readme, *pages = PAGES
    assert {ROOT / link for link in links_of(readme)} >= set(pages)
