"""The pjrt backend's step on XLA's CPU plugin, turn about with the same model in JAX."""

import argparse
import dataclasses
import os
import statistics
from pathlib import Path

import alone
import harness
from workloads import WORKLOADS, Workload

HERE = Path(__file__).parent
USUAL = ["mnist", "resnet18-32"]
LAYOUTS = ("NCHW", "NHWC")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workload", nargs="+", choices=USUAL, default=USUAL)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=7, help="of a turn")
    parser.add_argument("--batch-size", type=int, help="by default the workload's")


def our_turn(workload: Workload, steps: int) -> float:
    library = Path(os.environ["TRAINHOST_PJRT"], "xla_cpu_pjrt.so")
    settings = {"run.backend": "pjrt", "backend.pjrt.library": library, "backend.pjrt.devices": 1}
    settings["train.drop_last"] = "true"
    with alone.prepared(workload, "fp32", steps) as (command, folder):
        harness.output_of([*command, *harness.set_flags(settings)])
        return alone.step_ms(folder)


def compare(python: Path, name: str, arguments: argparse.Namespace) -> list[str]:
    size = arguments.batch_size or WORKLOADS[name].batch_size
    workload = dataclasses.replace(WORKLOADS[name], batch_size=size)
    turns: dict[str, list[float]] = {side: [] for side in ("pjrt", *LAYOUTS)}
    for turn in range(arguments.rounds):
        turns["pjrt"].append(our_turn(workload, arguments.steps))
        for layout in LAYOUTS:
            command = [python, "-B", HERE / "jax_steps.py", name, layout, size, arguments.steps]
            turns[layout].append(float(harness.output_of(command, {"JAX_PLATFORMS": "cpu"})))
        said = ", ".join(f"{side} {times[-1]:.1f} ms" for side, times in turns.items())
        harness.note(f"{name}, round {turn + 1}: {said}")
    ours, *theirs = map(statistics.median, turns.values())
    return [str(workload), *(f"{ms:.1f} ms" for ms in (ours, *theirs)), f"{ours / min(theirs):.2f}"]


def run(arguments: argparse.Namespace) -> None:
    python = harness.python_with("jax")
    rows = [compare(python, name, arguments) for name in arguments.workload]
    layouts = [f"JAX, {layout}" for layout in LAYOUTS]
    harness.print_table(["workload", "`pjrt`", *layouts, "time over JAX's best"], rows)
