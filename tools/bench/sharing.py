"""Runs that share the machine: two side by side against in turn, and one beside a busy process."""

import argparse
import contextlib
import functools
import statistics
import subprocess
import sys
import time

import alone
import harness
from workloads import WORKLOADS

STEPS = {"lstm": 200, "mnist": 10, "resnet18-32": 15}  # each a few seconds
HEADER = ["workload", "alone", "two in turn", "side by side", "rate beside a busy process"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workload", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, help="of each run (default: a few seconds' worth)")


def seconds_of(name: str, steps: int, runs: int, beside_busy: bool = False) -> float:
    """Until the last has ended. Each run takes all cores for its own."""
    with contextlib.ExitStack() as stack:
        commands = [
            stack.enter_context(alone.prepared(WORKLOADS[name], "fp32", steps))[0]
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
        timed = functools.partial(seconds_of, name, arguments.steps or STEPS[name])
        rounds = [(timed(1), timed(2), timed(1, beside_busy=True)) for _ in range(arguments.rounds)]
        one, two, beside = map(statistics.median, zip(*rounds, strict=True))
        rows.append(
            [name, f"{one:.2f} s", f"{2 * one:.2f} s", f"{two:.2f} s", f"{one / beside:.0%}"]
        )
    harness.print_table(HEADER, rows)
