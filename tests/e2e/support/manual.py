"""Reads the fenced blocks of a Markdown page."""

import re
import textwrap
from dataclasses import dataclass

from support.host import ROOT

PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
SHELLS = ("sh", "bash", "shell", "console")
LOOKS_LIKE_A_COMMAND = re.compile(
    r"^(\$ |sudo |tools/\S+$|trainhost (-|[a-z]+ +[-\w./]*[-/:]))", re.M
)
BLOCK = re.compile(
    r"(?:`(?P<file>[\w.-]+\.\w+)`:\n\n)?^ *```(?P<language>\w*)\n(?P<text>.*?)^ *```", re.M | re.S
)


@dataclass
class Block:
    language: str
    text: str
    file: str | None  # where the sentence before it ends in "`NAME`:"

    def commands(self):
        if self.language not in SHELLS:
            assert self.language or not LOOKS_LIKE_A_COMMAND.search(self.text), (
                f"fence as sh: {self.text}"
            )
            return []
        lines = (line.strip() for line in self.text.replace("\\\n", " ").splitlines())
        return [line.removeprefix("$ ") for line in lines if line and not line.startswith("#")]


def blocks(text):
    return [
        Block(found["language"], textwrap.dedent(found["text"]), found["file"])
        for found in BLOCK.finditer(text)
    ]


def commands_of_the_manual(beginning):
    """Those that begin so, in the pages' order and each once."""
    found = (block.commands() for page in PAGES for block in blocks((ROOT / page).read_text()))
    return list({each: None for some in found for each in some if each.startswith(beginning)})
