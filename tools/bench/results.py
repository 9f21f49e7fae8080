"""What `speed` has measured, as it is kept in JSON.

{PART: {WORKLOAD: Comparison}} for the parts with two sides, beside "machine", "gflop", "peak"
and "accuracy".
"""

import argparse
import statistics
from pathlib import Path
from typing import Any, TypedDict

import harness

Results = dict[str, Any]


class Comparison(TypedDict):
    """A figure for each round, of which less is better."""

    ours: list[float]
    theirs: list[float]
    setting: str  # PyTorch's


class Bf16Comparison(Comparison):
    our_fp32: list[float]  # from the same rounds


def medians(compared: Comparison) -> tuple[float, float]:
    return statistics.median(compared["ours"]), statistics.median(compared["theirs"])


def speedup(compared: Comparison) -> float:
    ours, theirs = medians(compared)
    return theirs / ours


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--results", type=Path, help="their file; by default in the user's cache")


def path(arguments: argparse.Namespace) -> Path:
    given: Path | None = arguments.results
    return given or harness.cache_folder() / "results.json"
