"""Runs the examples of the README and the docs, and follows their links.

docs/contributing.md says how to write an example.
"""

import re

import pytest
from conftest import ROOT
from pages import examples_of, parse, run_examples

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@for_each_page
def test_examples_run_and_print_what_the_page_says(page, tmp_path):
    run_examples(examples_of(page), tmp_path)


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
