"""The tables and the chart of what `speed` has measured."""

import argparse
import re
import statistics
import sys
from collections.abc import Iterator

import chart
import harness
import results
from results import Comparison, Results, medians, speedup
from workloads import TABLES, WORKLOADS

PAGE = harness.ROOT / "docs/performance.md"
CHART = harness.ROOT / "docs/speed.svg"
OPENING, CLOSING = "<!-- tools/bench/run report: {} -->", "<!-- end of the report -->"
MARKED = re.compile(f"{OPENING.format('(.*?)')}.*?{CLOSING}", re.S)
CHARTED = ("fp32", "transformers", "imported", "bf16", "transformers-bf16")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    results.add_argument(parser)
    parser.add_argument(
        "--write",
        metavar="CPU",
        help=f"put them into docs/{PAGE.name} under this name, in place of its earlier ones; "
        f"docs/{CHART.name} follows the page's first CPU",
    )


def rows_of(known: Results, part: str) -> dict[str, Comparison]:
    return {name: known[part][name] for name in WORKLOADS if name in known.get(part, {})}


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def ratio_cells(compared: Comparison) -> list[str]:
    rounds = [b / a for a, b in zip(compared["ours"], compared["theirs"], strict=True)]
    spread = f" ({min(rounds):.2f} to {max(rounds):.2f})" * (len(rounds) > 1)
    return [*map(figure, medians(compared)), f"**{speedup(compared):.2f}**{spread}"]


def peak_cell(known: Results, part: str, name: str) -> str:
    rate = 1000 * known["gflop"][name] / medians(known[part][name])[0]
    peak = known.get("peak", {}).get(TABLES[part].mode)
    return f"{rate:.0f}" + (f" ({rate / peak:.0%})" if peak else "")


def step_cells(known: Results, part: str, name: str) -> dict[str, str]:
    """By their headings."""
    compared = known[part][name]
    cells = {"workload": f"`{name}`"}
    if TABLES[part].mode == "fp32":
        cells["model, batch, optimizer"] = str(WORKLOADS[name])
    headings = ["trainhost ms", "PyTorch ms", "ratio (by round)"]
    cells |= dict(zip(headings, ratio_cells(compared), strict=True))
    if TABLES[part].mode == "bf16":
        gain = statistics.median(compared["our_fp32"]) / medians(compared)[0]
        cells["trainhost's fp32 / bf16"] = f"{gain:.2f}"
    if name in known.get("gflop", {}):
        cells["trainhost GFLOP/s (of peak)"] = peak_cell(known, part, name)
    return cells | {"PyTorch's setting": compared["setting"]}


def step_table(known: Results, part: str) -> str:
    compared = rows_of(known, part)
    rows = [step_cells(known, part, name) for name in compared]
    table = harness.table(list(rows[0]), [list(row.values()) for row in rows])
    ratios = [speedup(each) for each in compared.values()]
    whole = len(TABLES[part].workloads)
    some = f" of these {len(ratios)} of the {whole}" * (len(ratios) < whole)
    return (
        f"{table}\n\nThe geometric mean{some} is "
        f"**{statistics.geometric_mean(ratios):.2f}**, and the least {min(ratios):.2f}."
    )


def epoch_table(known: Results) -> str:
    rows = [[*ratio_cells(each), each["setting"]] for each in known["epoch"].values()]
    return harness.table(["trainhost s", "PyTorch s", "ratio", "PyTorch's setting"], rows)


def launch_table(known: Results) -> str:
    def cells(compared: Comparison) -> list[str]:
        return [*map(figure, medians(compared)), f"**{1 / speedup(compared):.0%}**"]

    header = [
        "workload",
        "trainhost s",
        "PyTorch s",
        "share",
        "trainhost MB",
        "PyTorch MB",
        "share",
    ]
    rows = [
        [f"`{name}`", *cells(known["launch"][name]), *cells(memory)]
        for name, memory in rows_of(known, "memory").items()
    ]
    return harness.table(header, rows)


def paragraphs(known: Results, processor: str) -> Iterator[str]:
    machine = known["machine"]
    peaks = [f"{rate:.0f} in {mode}" for mode, rate in sorted(known.get("peak", {}).items())]
    yield f"### {processor}"
    yield (
        f"{machine['processor']}, {machine['cores']} cores, PyTorch {machine['pytorch']}."
        + f" The measured peak in GFLOP/s is {', '.join(peaks)}." * bool(peaks)
    )
    for part, table in TABLES.items():
        if part in known:
            yield from (f"#### {processor}: {table.title}", step_table(known, part))
        if part == "bf16" and "accuracy" in known:
            reached = (f"{value:.4f} in {mode}" for mode, value in known["accuracy"].items())
            yield f"`configs/quickstart.ini` reaches an accuracy of {' and '.join(reached)}."
    if "epoch" in known:
        yield f"#### {processor}: an epoch from S3, with an evaluation and a checkpoint"
        yield epoch_table(known)
    if "memory" in known:
        yield f"#### {processor}: from launch to the first step's end, and peak memory"
        yield launch_table(known)


def tables(known: Results, processor: str = "This CPU") -> str:
    return "\n\n".join(paragraphs(known, processor))


def speedups(known: Results) -> dict[str, dict[str, float]]:
    """For the chart: by precision, then by workload."""
    series: dict[str, dict[str, float]] = {}
    for part in CHARTED:
        for name, compared in rows_of(known, part).items():
            series.setdefault(TABLES[part].mode, {})[name] = speedup(compared)
    return series


def run(arguments: argparse.Namespace) -> None:
    known = harness.read_json(results.path(arguments))
    if not known:
        sys.exit(f"{results.path(arguments)} holds no results: `tools/bench/run speed` makes them")
    if not arguments.write:
        print(tables(known))
        return
    page, processor = PAGE.read_text(), arguments.write
    reports = {found[1]: found.span() for found in MARKED.finditer(page)}
    if not reports:
        sys.exit(f"{PAGE} has lost the comments between which a report goes")
    last = max(end for _, end in reports.values())
    start, end = reports.get(processor, (last, last))
    report = "\n\n".join([OPENING.format(processor), tables(known, processor), CLOSING])
    PAGE.write_text(page[:start] + "\n\n" * (start == end) + report + page[end:])
    if processor == next(iter(reports)) and speedups(known):
        CHART.write_text(chart.draw(speedups(known)))
