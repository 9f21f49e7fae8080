"""The step of torchvision's models, imported, against that of the built-in ones."""

import argparse
import statistics
import tempfile
import warnings
from pathlib import Path

import alone
import harness
from workloads import WORKLOADS, Images, Workload

USUAL = ["resnet18-32", "resnet18-224", "efficientnet"]
HEADER = ["workload", "built in", "imported", "imported / built in", "its quartiles"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workload", nargs="+", choices=USUAL, default=USUAL)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--steps", type=int, help="by default those of a turn against PyTorch")


def export(workload: Workload, path: Path) -> None:
    import torch
    import torchvision  # type: ignore[import-untyped]
    from torch.export.pt2_archive._package import package_pt2

    assert isinstance(workload.data, Images)
    model = torchvision.models.get_model(workload.model, num_classes=workload.classes)
    images = torch.zeros(2, workload.data.channels, workload.data.side, workload.data.side)
    batch = ({0: torch.export.Dim.DYNAMIC},)
    programs = {
        mode: torch.export.export(model.train(mode == "train"), (images,), dynamic_shapes=batch)
        for mode in ("train", "eval")
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        package_pt2(str(path), exported_programs=programs)


def step_ms(workload: Workload, steps: int, file: Path | None) -> float:
    settings = ["--set=model.plugin=torch", f"--set=model.file={file}"] if file else []
    with alone.prepared(workload, "fp32", steps) as (command, folder):
        harness.output_of([*command, *settings])
        return alone.step_ms(folder)


def compare(name: str, rounds: int, steps: int | None) -> list[str]:
    workload = WORKLOADS[name]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.pt2")
        export(workload, file)
        times: dict[Path | None, list[float]] = {None: [], file: []}
        for turn in range(rounds):
            for each in list(times)[:: -1 if turn % 2 else 1]:
                times[each].append(step_ms(workload, steps or alone.turn_steps(workload), each))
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
