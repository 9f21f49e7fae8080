"""What the benchmarks share: running either side, and printing a table."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("TRAINHOST_BUILD", ROOT / "build")).resolve() / "bin" / "trainhost"
FASHION_MNIST = Path(os.environ.get("TRAINHOST_DATA", "/usr/share/datasets/fashion-mnist"))
CORES = len(os.sched_getaffinity(0))

Config = Mapping[str, Mapping[str, object]]


class FailedError(Exception):
    """A program failed; the text is the end of what it said."""


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def output_of(command: Sequence[object], environment: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(
        [str(part) for part in command],
        env={**os.environ, **(environment or {})},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise FailedError("\n".join(done.stderr.splitlines()[-5:]))
    return done.stdout


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int


def with_peak_memory(command: Sequence[object], report: str) -> list[object]:
    """GNU time writes the KiB to `report`: a child of this process would inherit its peak."""
    return ["/usr/bin/time", "-f", "%M", "-o", report, *command]


def usage_of(command: Sequence[object]) -> Usage:
    with tempfile.NamedTemporaryFile("r") as report:
        start = time.perf_counter()
        output_of(with_peak_memory(command, report.name))
        return Usage(time.perf_counter() - start, 1024 * int(report.read()))


def real_data(name: str) -> Path:
    folder = Path(os.environ.get("TRAINHOST_TEST_DATA", ROOT.parent / "shared/data"), name)
    if not folder.is_dir():
        sys.exit(f"{folder} is missing: see TRAINHOST_TEST_DATA in docs/development.md")
    return folder


def set_flags(settings: Mapping[str, object]) -> list[str]:
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def write_config(config: Config, folder: Path) -> Path:
    lines = []
    for section, keys in config.items():
        lines += [f"[{section}]", *(f"{key} = {value}" for key, value in keys.items())]
    path = folder / "bench.ini"
    path.write_text("\n".join(lines) + "\n")
    return path


def train(config: Config) -> dict[str, Any]:
    """Trains with the real binary, by default in a temporary folder, and returns its summary."""
    if not BINARY.exists():
        sys.exit(f"{BINARY} is missing: build it, or set TRAINHOST_BUILD")
    with tempfile.TemporaryDirectory() as folder:
        output = config["run"].get("output", folder)
        command = [BINARY, "-c", write_config(config, Path(folder))]
        output_of([*command, "--set", f"run.output={output}"])
        output_of([*command, "store", "cp", f"{output}/bench/summary.json", folder])
        summary: dict[str, Any] = json.loads(Path(folder, "summary.json").read_text())
    return summary


def processor_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return os.uname().machine


def processor_has(flag: str) -> bool:
    return flag in Path("/proc/cpuinfo").read_text().split()


def cache_folder() -> Path:
    """For what holds on this processor, with this many cores, alone."""
    model = re.findall(r"^(?:cpu family|model)\s*: (\d+)", Path("/proc/cpuinfo").read_text(), re.M)
    name = re.sub(r"\W+", "-", " ".join([processor_name(), *model[:2], f"{CORES} cores"]))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "trainhost" / "bench" / name.lower()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def python_with(package: str) -> Path:
    """That of an environment of its own, which gets the pins of requirements-PACKAGE.txt."""
    folder = cache_folder().parents[1] / package
    python = folder / "bin/python"
    if not python.exists():
        note(f"Installing {package} into {folder}")
        output_of([sys.executable, "-m", "venv", folder])
    pins = Path(__file__).with_name(f"requirements-{package}.txt")
    output_of([python, "-m", "pip", "install", "--quiet", "--no-deps", "-r", pins])
    return python


def read_json(path: Path) -> dict[str, Any]:
    """Empty where there is no file yet."""
    content: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}
    return content


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """An interruption leaves the old content."""
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(json.dumps(content, indent=1) + "\n")
    partial.replace(path)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """As Markdown, with the columns aligned."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = []
    for row in (header, ["-" * width for width in widths], *rows):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        lines.append("| " + " | ".join(cells) + " |")
    return "\n".join(lines)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(table(header, rows))
