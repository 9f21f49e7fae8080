"""Training against PyTorch at the settings that `tune` has found. Each figure is kept as it is
measured, in place of an earlier one; `report` shows them."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import alone
import epoch
import harness
import launch
import report
import results
import steps
import tune
from peer import Peer
from workloads import EPOCH, LAUNCHED, TABLES, WORKLOADS, parts_of

PARTS = ("peak", *TABLES, "epoch", "launch", "accuracy")

Finding = tuple[str, str, object]  # the two keys in the results, and what stands there


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--workload", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3, help="turns of steps that each side takes")
    parser.add_argument("--epochs", type=int, default=1, help="turns of the epoch from S3")
    results.add_argument(parser)


def measure_peak() -> Iterator[Finding]:
    if not harness.processor_has("avx2"):
        return
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("peak.c"), Path(folder, "peak")
        harness.output_of(["cc", "-O3", "-fopenmp", source, "-o", program])
        lines = harness.output_of([program], {"OMP_NUM_THREADS": str(harness.CORES)}).splitlines()
    for mode, rate in map(str.split, lines):
        yield "peak", mode, float(rate)


def measure_accuracy() -> Iterator[Finding]:
    for precision in ("fp32", "bf16") if "bf16" in tune.modes_of(EPOCH) else ():
        with tempfile.TemporaryDirectory() as folder:
            settings = [f"run.output={folder}", "run.backend=cpu", f"run.precision={precision}"]
            flags = [word for setting in settings for word in ("--set", setting)]
            harness.output_of(
                [harness.BINARY, "-c", harness.ROOT / "configs/quickstart.ini", *flags]
            )
            summary = harness.read_json(Path(folder, "quickstart", "summary.json"))
        yield "accuracy", precision, summary["eval/accuracy"]


def measure_steps(pytorch: Peer, arguments: argparse.Namespace) -> Iterator[Finding]:
    held = None
    for name in arguments.workload:
        parts = parts_of(name)
        modes = [mode for mode in tune.modes_of(name) if parts[mode] in arguments.part]
        if not modes:
            continue
        if "avx2" in modes and not held:
            held = steps.check_held_to_avx2(pytorch, name)
            yield "machine", "held to avx2", held
        if name in LAUNCHED:
            yield "gflop", name, alone.step_gflop(WORKLOADS[name])
        for mode, compared in steps.compare(pytorch, name, modes, arguments.rounds).items():
            yield parts[mode], name, compared


def measure(arguments: argparse.Namespace) -> Iterator[Finding]:
    yield "machine", "processor", harness.processor_name()
    yield "machine", "cores", harness.CORES
    yield "machine", "pytorch", version("torch")
    if "peak" in arguments.part:
        yield from measure_peak()
    with Peer() as pytorch:
        yield from measure_steps(pytorch, arguments)
        if "epoch" in arguments.part and EPOCH in arguments.workload:
            yield "epoch", EPOCH, epoch.compare(pytorch, arguments.epochs)
    for name in arguments.workload:
        if "launch" in arguments.part and name in LAUNCHED:
            yield from ((part, name, each) for part, each in launch.compare(name).items())
    if "accuracy" in arguments.part:
        yield from measure_accuracy()


def check_ready(arguments: argparse.Namespace) -> None:
    """Ends the command now, not minutes into it, where something is missing."""
    if not harness.BINARY.exists():
        sys.exit(f"{harness.BINARY} is missing: build it, or set TRAINHOST_BUILD")
    if "epoch" in arguments.part and EPOCH in arguments.workload:
        harness.real_data("cifar10")
        tune.best_loader()


def run(arguments: argparse.Namespace) -> None:
    check_ready(arguments)
    path = results.path(arguments)
    known = harness.read_json(path)
    for part, key, found in measure(arguments):
        known.setdefault(part, {})[key] = found
        harness.write_json(path, known)
    print(report.tables(known))
