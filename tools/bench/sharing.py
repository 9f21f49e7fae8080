"""Runs that share the machine: two side by side against in turn, and one beside a busy process."""

import argparse
import contextlib
import statistics
import subprocess
import sys
import time

import alone
import harness
from workloads import WORKLOADS

STEPS = {"lstm": 600, "mnist": 30, "resnet18-32": 20}  # each a second or two
HEADER = ["workload", "alone", "two in turn", "side by side", "rate beside a busy process"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workload", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--rounds", type=int, default=5)


def seconds_of(name: str, runs: int, beside_busy: bool = False) -> float:
    """Until the last has ended. Each run takes all cores for its own."""
    with contextlib.ExitStack() as stack:
        commands = [
            stack.enter_context(alone.prepared(WORKLOADS[name], "fp32", STEPS[name]))[0]
            for _ in range(runs)
        ]
        if beside_busy:
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
        start = time.perf_counter()
        started = [
            subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL)
            for command in commands
        ]
        if any([process.wait() for process in started]):  # noqa: C419
            raise harness.FailedError(f"a run of {name} has failed")
        return time.perf_counter() - start


def run(arguments: argparse.Namespace) -> None:
    rows = []
    for name in arguments.workload:
        rounds = [
            (seconds_of(name, 1), seconds_of(name, 2), seconds_of(name, 1, beside_busy=True))
            for _ in range(arguments.rounds)
        ]
        one, two, beside = map(statistics.median, zip(*rounds, strict=True))
        rows.append(
            [name, f"{one:.2f} s", f"{2 * one:.2f} s", f"{two:.2f} s", f"{one / beside:.0%}"]
        )
    harness.print_table(HEADER, rows)
