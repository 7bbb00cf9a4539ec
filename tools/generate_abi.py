"""Regenerates src/abi/pjrt.h, names.h and history_data.cc from tools/pjrt_layouts.json.

That file holds the sizes and offsets that a compiler for x86-64 Linux reports for each revision of
OpenXLA's PJRT C API. An entry is keyed by the revision that brought it, and holds until the next.
Those after 114 were not read from headers, but from the sizes that jaxlib sends and that JAX's CUDA
plugin expects.

    revisions          Oldest first. "20.1" is the second state of version 0.20.
    api_tables         {revision: {struct_size, keeps, then}}: the first `keeps` functions of the
                       table before it, and `then` these.
    structs            {name: {header, layouts: {revision: {struct_size, fields}}}}. A field is
                       [name, C type, offset, size], and a layout of null ends the struct.
    extension_structs  The same, for extensions.
    enums              {name: [[enumerator, value, revision]]}
    typedefs           {name: C type}
    opaque             The names of handles.
"""

import itertools
import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Json = Any
OLDEST = "12.0"
DECLARED_EXTENSIONS = ("layouts", "shardings", "ffi")
RETURN_NOTHING = ("PJRT_Error_Destroy", "PJRT_Error_Message")
HEAD = ["struct_size", "extension_start"]
BANNER = "// Written by tools/generate_abi.py from the sizes and offsets of the PJRT C API.\n"


TOOLS = Path(__file__).resolve().parent


class Facts:
    def __init__(self) -> None:
        self.json = json.loads((TOOLS / "pjrt_layouts.json").read_text(encoding="utf-8-sig"))
        ids = self.json["revisions"]
        self.revisions: list[str] = ids[ids.index(OLDEST) :]
        self.position = {name: index - ids.index(OLDEST) for index, name in enumerate(ids)}
        self.functions: list[str] = []
        for table in self.json["api_tables"].values():
            self.functions = table["functions"] = self.functions[: table["keeps"]] + table["then"]
        tables = self.by_revision(self.json["api_tables"])
        ever = {name for table in tables for name in table["functions"]}
        self.retired_functions = sorted(ever - set(self.functions))

    def at(self, changes: dict[str, Json], revision: int) -> Json:
        """The entry that holds at a revision, if any."""
        made = [entry for since, entry in changes.items() if self.position[since] <= revision]
        return made[-1] if made else None

    def by_revision(self, changes: dict[str, Json]) -> list[Json]:
        return [self.at(changes, revision) for revision in range(len(self.revisions))]

    def last_layout(self, struct: Json) -> Json:
        return [layout for layout in struct["layouts"].values() if layout][-1]

    def runs(self, values: Iterable[Json]) -> Iterator[tuple[int, int, Json]]:
        """(first, last, value) for each stretch of revisions with one value other than None."""
        for value, group in itertools.groupby(enumerate(values), key=lambda pair: pair[1]):
            revisions = [revision for revision, _ in group]
            if value is not None:
                yield revisions[0], revisions[-1], value

    def declared_structs(self) -> dict[str, Json]:
        retired = re.compile(r"PJRT_(LoadedExecutable_GetCost|Structure)")
        core = {k: v for k, v in self.json["structs"].items() if not retired.match(k)}
        headers = [f"pjrt_c_api_{name}_extension.h" for name in DECLARED_EXTENSIONS]
        chosen = core | {
            name: struct
            for name, struct in self.json["extension_structs"].items()
            if struct["header"] in headers and self.by_revision(struct["layouts"])[-1]
        }
        return {name: self.last_layout(struct) for name, struct in chosen.items()}


def wrap(text: str, indent: str = "") -> str:
    """Breaks lines at spaces, but never at a "~", which stands for a space too."""
    lines = textwrap.wrap(
        text, 100, initial_indent=indent, subsequent_indent=indent + "    ", break_long_words=False
    )
    return "\n".join(lines).replace("~", " ") + "\n"


def braces(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def declarator(name: str, c_type: str) -> str:
    c_type = c_type.replace(" *", "*").replace("*const", "* const").replace("()", "(void)")
    if "(*)" in c_type:
        return c_type.replace("(*)", f"(*{name})", 1).replace(" ", "~")
    base, bracket, length = c_type.partition("[")
    return f"{base} {name}{bracket}{length}".replace(" ", "~")


def members(fields: list[Json], functions: set[str]) -> str:
    parts = []
    if [field[0].replace("priv", HEAD[1]) for field in fields[:2]] == HEAD:
        parts, fields = ["PJRT_HEAD;"], fields[2:]
    for _, group in itertools.groupby(fields, key=lambda field: field[2]):
        texts = [
            f"PJRT_SLOT({name});"
            if c_type == f"{name} *"
            else f"PJRT_FUNCTION({name},~{c_type[:-2]}_Args);"
            if c_type[:-2] in functions
            else declarator(name, c_type) + ";"
            for name, c_type, *_ in group
        ]
        parts.append(texts[0] if len(texts) == 1 else "union~{ " + " ".join(texts) + " };")
    return " ".join(parts)


def in_dependency_order(structs: dict[str, Json]) -> list[str]:
    ordered: dict[str, None] = {}

    def visit(name: str) -> None:
        for field in structs[name]["fields"]:
            if (member := field[1].partition("[")[0]) in structs:
                visit(member)
        ordered.setdefault(name)

    for name in structs:
        visit(name)
    return list(ordered)


def declarations(facts: Facts) -> str:
    structs = facts.declared_structs()
    typedefs = facts.json["typedefs"]
    functions = {
        name for name in typedefs if f"{name}_Args" in structs and "(*)" not in typedefs[name]
    }
    mentioned = {
        word
        for s in structs.values()
        for f in s["fields"]
        for word in re.findall(r"PJRT_\w+", f[1])
    }
    callbacks = {k: v for k, v in typedefs.items() if k in mentioned and "(*)" in v}
    handles = sorted((mentioned | {"PJRT_CopyToDeviceStream"}) & set(facts.json["opaque"]))

    text = BANNER + "// Valid as C and as C++.\n#pragma once\n\n"
    text += "".join(f"#include <{name}.h>\n" for name in ("stdbool", "stddef", "stdint"))
    text += "\n// clang-format off\n// NOLINTBEGIN\n"
    text += f"#define PJRT_API_MINOR {facts.revisions[-1].split('.')[0]}\n"
    text += "#define PJRT_HEAD size_t struct_size; PJRT_Extension_Base* extension_start\n"
    text += "#define PJRT_FUNCTION(name, Args) PJRT_Error* (*name)(Args*)\n"
    text += "#define PJRT_SLOT(name) PJRT_FUNCTION(name, name##_Args)\n"
    text += "#define PJRT_TYPE(name) typedef struct name name\n"
    text += "// Hosts pass values that a later version adds, so C++ must allow for them.\n"
    text += "#ifdef __cplusplus\n#define PJRT_ENUM enum : int\n"
    text += "#else\n#define PJRT_ENUM enum\n#endif\n\n"
    for name, values in facts.json["enums"].items():
        body = ", ".join(f"{enumerator}~=~{value}" for enumerator, value, _ in values)
        text += wrap(f"typedef PJRT_ENUM {{ {body} }}~{name};")
    text += "\n" + wrap(" ".join(f"PJRT_TYPE({n});" for n in dict.fromkeys([*handles, *structs])))
    text += "\n"
    for name, c_type in callbacks.items():
        text += wrap(f"typedef {declarator(name, c_type).replace(',~', ', ')};")
    text += "\n"
    for name in in_dependency_order(structs):
        layout = structs[name]
        text += wrap(f"struct {name} {{ {members(layout['fields'], functions)} }};")
        if layout.get("struct_size"):
            text += f"enum {{ {name}_STRUCT_SIZE = {layout['struct_size']} }};\n"
    slots = [
        f"void~(*{name})({name}_Args*);" if name in RETURN_NOTHING else f"PJRT_SLOT({name});"
        for name in facts.functions
    ]
    text += "\n" + wrap(
        f"typedef struct PJRT_Api {{ PJRT_HEAD; PJRT_Api_Version~pjrt_api_version; "
        f"{' '.join(slots)} }}~PJRT_Api;"
    )
    return text + "// NOLINTEND\n// clang-format on\n"


def argument_structs(facts: Facts) -> list[str]:
    return [f"{name}_Args" for name in facts.functions + facts.retired_functions]


def other_sized_structs(facts: Facts) -> list[str]:
    arguments = set(argument_structs(facts))
    sized = facts.declared_structs().items()
    return [k for k, v in sized if k not in arguments and v["fields"][0][0] == "struct_size"]


def names(facts: Facts) -> str:
    def macro(name: str, items: list[str]) -> str:
        rows = textwrap.wrap(" ".join(f"X({item[5:]})" for item in items), 94)
        return " \\\n  ".join([f"#define {name}(X)", *rows]) + "\n"

    return (
        f"{BANNER}#pragma once\n\n// clang-format off\n// In the order of the newest table.\n"
        + macro("NYBBLE_PJRT_FUNCTIONS", facts.functions)
        + "\n// Only older tables have these.\n"
        + macro("NYBBLE_PJRT_RETIRED_FUNCTIONS", facts.retired_functions)
        + "\n// The other structs that begin with their size.\n"
        + macro("NYBBLE_PJRT_OTHER_STRUCTS", other_sized_structs(facts))
        + "// clang-format on\n"
    )


def table_rows(facts: Facts) -> Iterator[str]:
    slot = {name: index for index, name in enumerate(facts.functions + facts.retired_functions)}
    tables = facts.by_revision(facts.json["api_tables"])
    keys = ((table["struct_size"], [slot[f] for f in table["functions"]]) for table in tables)
    for first, last, (size, order) in facts.runs(keys):
        stretches = []
        for _, group in itertools.groupby(enumerate(order), key=lambda pair: pair[1] - pair[0]):
            slots = [index for _, index in group]
            stretches.append(f"{{{slots[0]},~{slots[-1]}}}")
        yield braces([f"{{{first},~{last}}}", size, braces(stretches)])


def changed_struct_rows(facts: Facts) -> Iterator[str]:
    for name in argument_structs(facts) + other_sized_structs(facts):
        struct = facts.json["structs"].get(name)
        if struct is None or name in ("PJRT_Extension_Base", "PJRT_NamedValue"):
            continue
        newest = [field for field in facts.last_layout(struct)["fields"] if field[0] not in HEAD]

        def describe(layout: Json, newest: list[Json] = newest) -> Json:
            if layout is None:
                return None
            places = [field[2:] for field in layout["fields"] if field[0] not in [*HEAD, "priv"]]
            offsets = {field[0]: field[2] for field in layout["fields"]}
            if places == [field[2:] for field in newest if field[0] != "priv"]:  # Only renamed.
                offsets = {field[0]: field[2] for field in newest}
            end = max(field[2] + field[3] for field in layout["fields"])
            return layout["struct_size"], end, [offsets.get(field[0], -1) for field in newest]

        runs = list(facts.runs(map(describe, facts.by_revision(struct["layouts"]))))
        if all(value == runs[0][2] for *_, value in runs):
            continue
        fields = braces(f'{{"{f[0]}",~{f[2]},~{f[3]}}}' for f in newest)
        rows = braces(
            braces([f"{{{first},~{last}}}", size, end, braces(offsets)]).replace(" ", "~", 4)
            for first, last, (size, end, offsets) in runs
        )
        yield braces([f"Struct::{name[5:]}", fields, rows])


def extension_rows(facts: Facts) -> Iterator[str]:
    """Each extension, with the stretches in which only whole functions came or went."""
    structs = facts.json["extension_structs"]
    sized = facts.position["45.0"]

    def state(headers: set[str], revision: int) -> dict[str, Json]:
        layouts = {
            name: facts.at(struct["layouts"], revision)
            for name, struct in structs.items()
            if struct["header"] in headers
        }
        return {name: layout for name, layout in layouts.items() if layout}

    def fields(layout: Json, start: int) -> list[Json]:
        return [(f[1].replace("const ", ""), *f[2:]) for f in layout["fields"] if f[2] >= start]

    def agree(table: str, before: dict[str, Json], after: dict[str, Json]) -> bool:
        slots = zip(fields(before[table], 24), fields(after[table], 24), strict=False)
        return all(old == new for old, new in slots) and all(
            fields(before[name], 16) == fields(after[name], 16)
            for name in before.keys() & after.keys() - {table}
        )

    for enumerator, value, _ in facts.json["enums"]["PJRT_Extension_Type"]:
        name = enumerator.removeprefix("PJRT_Extension_Type_")
        spellings = [f"PJRT{name}{end}".replace("_", "") for end in ("", "Extension")]
        table = next((k for k in structs if k.replace("_", "") in spellings), None)
        eras: list[list[int]] = []
        if table:
            helpers = {"Profiler": "profiler_c_api.h", "RawBuffer": "pjrt_c_api_device_event.h"}
            headers = {structs[table]["header"], helpers.get(name, "")}
            before: dict[str, Json] = {}
            for revision in range(sized, len(facts.revisions)):
                now = state(headers, revision)
                if table in now and table in before and agree(table, before, now):
                    eras[-1][1] = revision
                elif table in now:
                    eras.append([revision, revision])
                before = now
        yield braces([value, f'"{name}"', braces(f"{{{a},~{b}}}" for a, b in eras)])


def history(facts: Facts) -> str:
    def section(comment: str, rows: Iterable[str]) -> str:
        body = "".join(wrap(f"{row},", "      ") for row in rows)
        return f"    {{  // {comment}\n{body}    }},\n"

    revisions = ", ".join("{" + name.replace(".", ",~") + "}" for name in facts.revisions)
    types = facts.json["enums"]["PJRT_Buffer_Type"]
    since = {code: max(facts.position[revision], 0) for _, code, revision in types}
    return (
        f'{BANNER}#include "abi/history.h"\n\nnamespace nybble::abi {{\n\n// clang-format off\n'
        "const History& history() {\n  static const auto* const kHistory = new History{\n"
        + section("Revisions. Every range below indexes this list.", [revisions])
        + section("Function tables.", table_rows(facts))
        + section("Structs that changed.", changed_struct_rows(facts))
        + section("Extensions.", extension_rows(facts))
        + section("Element types.", [", ".join(str(since[code]) for code in sorted(since))])
        + "  };\n  return *kHistory;\n}\n// clang-format on\n\n}  // namespace nybble::abi\n"
    )


def generate() -> dict[Path, str]:
    facts = Facts()
    folder = TOOLS.parent / "src" / "abi"
    return {
        folder / "pjrt.h": declarations(facts),
        folder / "names.h": names(facts),
        folder / "history_data.cc": history(facts),
    }


if __name__ == "__main__":
    for path, text in generate().items():
        path.write_text(text)
