#!/usr/bin/env python3
"""Writes docs/reference.md from the keys and options that the built host and plugins declare.

With --check it only compares. A plugin that the source has but this machine cannot build or load
keeps the section that it has, so the page is the same with and without the CUDA toolkit.
"""

import difflib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BINARY = Path(os.environ.get("TRAINHOST_BUILD", ROOT / "build")) / "bin" / "trainhost"
PAGE = ROOT / "docs" / "reference.md"

INTRODUCTION = """\
# Reference

Every key and option, as the host and the plugins declare them. `trainhost keys` and
`trainhost plugins NAME` print the same, and [configuration](configuration.md) gives the syntax.
`tools/reference.py` writes this page.

## The host's keys

`[site]` belongs to [site.ini](sites.md). `[eval]` [inherits](configuration.md#what-eval-inherits)
from `[train]`, so it may leave out keys that are listed as required.

"""
KINDS = {
    "model": ("Models", "Their options go in `[model]`."),
    "task": ("Tasks", "Their options go in `[task]`."),
    "optimizer": ("Optimizers", "Their options go in `[optimizer]`."),
    "schedule": ("Schedules", "Their options go in `[schedule]`."),
    "dataset": ("Data sets", "Their options go in `[train]` and `[eval]`."),
    "transform": ("Transforms", "Their options are arguments in `transforms`, in this order."),
    "store": ("Stores", "Their options go in `[store.NAME]`."),
    "logger": ("Loggers", "Their options go in `[logger.NAME]`."),
    "backend": ("Backends", "Their options go in `[backend.NAME]`."),
    "collective": ("Collectives", "They connect the ranks."),
}


def ask(command: str) -> list[dict[str, Any]]:
    ours = {name: value for name, value in os.environ.items() if not name.startswith("TRAINHOST_")}
    return list(json.loads(subprocess.check_output([str(BINARY), command, "--json"], env=ours)))


def code(text: str | None) -> str:
    return f"`{text}`" if text else ""


def row(option: dict[str, Any]) -> str:
    kind = option["type"] + (f" in {option['range']}" if option["range"] else "")
    cells = [
        code(option["name"]),
        ", ".join(map(code, option["choices"].split("|"))) if option["choices"] else kind,
        "required" if option["required"] else code(option["default"]),
        option["help"] + ("; never shown or stored" if option["secret"] else ""),
    ]
    return "| " + " | ".join(re.sub(r"([|*<])", r"\\\1", cell) for cell in cells) + " |\n"


def table(options: list[dict[str, Any]]) -> str:
    head = "| key | type | default | meaning |\n|---|---|---|---|\n"
    return head + "".join(map(row, options)) + "\n" if options else ""


def in_source() -> set[str]:
    """<kind>_<name> for each plugin that some build makes."""
    lists = "".join(path.read_text() for path in ROOT.glob("plugins/*/*/CMakeLists.txt"))
    calls = " ".join(re.findall(r"trainhost_add_plugin\(([^)]*)", lists))
    return set(re.findall(r"\w+", calls))


def plugin_sections(old: str) -> dict[tuple[str, str], str]:
    known = in_source()
    sections = {
        (match[1], match[2]): match[0].rstrip() + "\n\n"
        for match in re.finditer(r"^### (\w+) `(\w+)`\n.*?(?=^##|\Z)", old, re.M | re.S)
        if f"{match[1]}_{match[2]}" in known
    }
    for plugin in ask("plugins"):
        kind, name = plugin["kind"], plugin["name"]
        if "error" not in plugin and f"{kind}_{name}" in known:
            head = f"### {kind} `{name}`\n\n{plugin['summary']}\n\n"
            sections[kind, name] = head + table(plugin["options"])
    return sections


def render(old: str) -> str:
    page = INTRODUCTION
    for section in ask("keys"):
        page += f"### [{section['section']}]\n\n{table(section['options'])}"
    sections = sorted(plugin_sections(old).items())
    for kind, (title, place) in KINDS.items():
        if texts := [text for (its_kind, _), text in sections if its_kind == kind]:
            page += f"## {title}\n\n{place}\n\n" + "".join(texts)
    return page.rstrip() + "\n"


def main() -> int:
    old = PAGE.read_text() if PAGE.exists() else ""
    new = render(old)
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit("usage: tools/reference.py [--check]")
    if not sys.argv[1:]:
        PAGE.write_text(new)
    elif new != old:
        sys.stdout.writelines(difflib.unified_diff(old.splitlines(True), new.splitlines(True), n=0))
        sys.exit("docs/reference.md is out of date: build, and run tools/reference.py")
    return 0


if __name__ == "__main__":
    sys.exit(main())
