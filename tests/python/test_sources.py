"""The shape of src/: includes run one way, and generated files are current."""

import graphlib
import re
import runpy

from conftest import ROOT

SOURCES = ROOT / "src"


def includes_of(path):
    return re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)


def documented_layers():
    """Each folder in the table of docs/architecture.md, with all that it builds on."""
    page = (ROOT / "docs" / "architecture.md").read_text()
    table = page.partition("## Layers")[2].partition("\n## ")[0]
    layers = {}
    for name, below in re.findall(r"^\| `(\w+)` \|(.*?)\|", table, re.MULTILINE):
        layers[name] = {name}.union(*(layers[other] for other in re.findall(r"\w+", below)))
    return layers


def test_a_layer_includes_only_what_it_builds_on():
    layers = documented_layers()
    assert set(layers) == {folder.name for folder in SOURCES.iterdir()}
    strays = [
        f"{path.relative_to(SOURCES)} includes {header}"
        for layer, allowed in layers.items()
        for path in (SOURCES / layer).rglob("*.[ch]*")
        for header in includes_of(path)
        if header.partition("/")[0] not in allowed
    ]
    assert strays == []


def test_one_folder_calls_the_operating_system():
    system = re.compile(r"^#include <((?:sys|linux)/.+|csignal|(?!std|zlib)\w+\.h)>", re.MULTILINE)
    callers = {path.parent for path in SOURCES.rglob("*.[ch]*") if system.search(path.read_text())}
    assert callers - {SOURCES / "library" / "simd"} == {SOURCES / "base" / "os"}


def test_headers_form_no_cycle():
    graph = {str(path.relative_to(SOURCES)): includes_of(path) for path in SOURCES.rglob("*.h")}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)


def test_the_abi_is_what_its_layouts_generate():
    generated = runpy.run_path(str(ROOT / "tools" / "generate_abi.py"))["generate"]()
    assert len(generated) == 3
    assert [path.name for path, text in generated.items() if path.read_text() != text] == []
