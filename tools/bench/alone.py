"""The time of trainhost's step alone on some workloads, with any settings, or with its profile."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import harness
import samples
from workloads import LORA_ALPHA, LORA_RANK, MODES, WORKLOADS, Images, Workload


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workload", nargs="+", choices=WORKLOADS)
    parser.add_argument("--mode", choices=MODES, default="fp32")
    parser.add_argument("--steps", type=int, help="by default those of a turn against PyTorch")
    parser.add_argument("--profile", action="store_true", help="print the time of every layer")
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE")


def turn_steps(workload: Workload) -> int:
    """More than PyTorch's, since trainhost's median does not leave its warm-up out."""
    return workload.warm_up + max(3 * workload.steps // 2, 3 - workload.warm_up)


def export_command(workload: Workload, file: Path, python: str = sys.executable) -> list[object]:
    data, script = workload.data, Path(__file__).with_name("torch_export.py")
    assert isinstance(data, Images)
    return [python, "-B", script, workload.model, workload.classes, data.channels, data.side, file]


def exported(workload: Workload) -> Path:
    """The file of PyTorch's model, which is made once."""
    file = harness.cache_folder() / f"{workload.model}-{workload.data}-{workload.classes}.pt2"
    if not file.exists():
        harness.output_of(export_command(workload, file))
    return file


def model_section(workload: Workload, file: Path | None) -> dict[str, object]:
    section = {"plugin": workload.model, **workload.config}
    if workload.imported:
        section = {"plugin": "torch", "file": file or exported(workload)}
    if isinstance(workload.data, Images):
        section["classes"] = workload.classes
    if workload.lora:
        layers = ", ".join(f"*.{layer}" for layer in workload.lora)
        section |= {"lora": layers, "lora_rank": LORA_RANK, "lora_alpha": LORA_ALPHA}
    return section


@contextmanager
def prepared(
    workload: Workload, mode: str, steps: int, file: Path | None = None
) -> Iterator[tuple[list[object], Path]]:
    """The command that trains so many steps, and the folder that the run will fill.

    An imported model comes from `file`, or else from the cache.
    """
    with tempfile.TemporaryDirectory() as scratch:
        config: harness.Config = {
            "run": {
                "output": scratch,
                "backend": "cpu",
                "precision": "bf16" if mode == "bf16" else "fp32",
                "threads": harness.CORES,
                "batch_size": workload.batch_size,
                "duration": f"{steps}ba",
            },
            "backend.cpu": {"instruction_set": "avx2" if mode == "avx2" else "auto"},
            "model": model_section(workload, file),
            "optimizer": {"plugin": workload.optimizer, **workload.options},
            **samples.sections(workload, steps, Path(scratch)),
            "checkpoint": {"every": "never"},
        }
        path = harness.write_config(config, Path(scratch))
        yield [harness.BINARY, "-c", path], path.with_suffix("")


def step_ms(folder: Path) -> float:
    return float(harness.read_json(folder / "summary.json")["step_ms_median"])


def take_turn(workload: Workload, mode: str) -> float:
    with prepared(workload, mode, turn_steps(workload)) as (command, folder):
        harness.output_of(command)
        return step_ms(folder)


def step_gflop(workload: Workload) -> float:
    """As the profile counts them, in a batch of at most 2."""
    few = replace(workload, batch_size=min(workload.batch_size, 2))
    with prepared(few, "fp32", 1) as (command, folder):
        harness.output_of([*command, "--set", "run.profile=true"])
        lines = (folder / "profile.txt").read_text().splitlines()
    total = next(line for line in lines if line.startswith("step "))
    return float(total.split()[3]) * workload.batch_size / few.batch_size


def run(arguments: argparse.Namespace) -> None:
    settings = [*arguments.set, *["run.profile=true"] * arguments.profile]
    flags = [word for setting in settings for word in ("--set", setting)]
    for name in arguments.workload:
        steps = arguments.steps or turn_steps(WORKLOADS[name]) + 2 * arguments.profile
        with prepared(WORKLOADS[name], arguments.mode, steps) as (command, folder):
            words = [*map(str, command), *flags]
            done = subprocess.run(words, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                sys.exit(done.stderr)
            for line in done.stderr.splitlines():
                if line.startswith("warning"):
                    harness.note(line)
            if arguments.profile:
                print((folder / "profile.txt").read_text())
            print(f"{name}: {step_ms(folder):.2f} ms, the median of {steps} steps", flush=True)
