"""The step of torchvision's models, imported, against that of the built-in ones."""

import argparse
import statistics
from dataclasses import replace

import alone
import harness
from workloads import WORKLOADS, Workload

USUAL = ["resnet18-32", "resnet18-224", "efficientnet"]
HEADER = ["workload", "built in", "imported", "imported / built in", "its quartiles"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workload", nargs="+", choices=USUAL, default=USUAL)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--steps", type=int, help="by default those of a turn against PyTorch")


def step_ms(workload: Workload, steps: int) -> float:
    with alone.prepared(workload, "fp32", steps) as (command, folder):
        harness.output_of(command)
        return alone.step_ms(folder)


def compare(name: str, rounds: int, steps: int | None) -> list[str]:
    times: dict[bool, list[float]] = {False: [], True: []}
    for turn in range(rounds):
        for imported in list(times)[:: -1 if turn % 2 else 1]:
            workload = replace(WORKLOADS[name], imported=imported)
            times[imported].append(step_ms(workload, steps or alone.turn_steps(workload)))
    ratios = sorted(b / a for a, b in zip(*times.values(), strict=True))
    return [
        name,
        *(f"{statistics.median(each):.0f} ms" for each in times.values()),
        f"{statistics.median(ratios):.2f}",
        f"{ratios[len(ratios) // 4]:.2f} to {ratios[-1 - len(ratios) // 4]:.2f}",
    ]


def run(arguments: argparse.Namespace) -> None:
    rows = [compare(name, arguments.rounds, arguments.steps) for name in arguments.workload]
    harness.print_table(HEADER, rows)
