"""The time of a training step on the GPU, beside PyTorch's in each of four ways.

trainhost's step includes reading and transforming its samples. PyTorch's batches wait in pinned
memory.
"""

import contextlib
import json
import statistics
from collections.abc import Iterable
from pathlib import Path

import alone
import harness
from correctness import PRECISIONS
from data_workloads import MEAN, STD
from machine import Machine
from sections import FailedError, NotRunError, Process, Section, Shell, Stage, end
from workloads import IMPORTED, LARGE, MAIN, ON_GPU, PHOTOS, TRANSFORMERS, Tokens, Workload

WAYS = ("eager", "eager, graph", "compiled", "compiled, graph")
HEADER = ["workload", "precision", "trainhost ms", "its wait for data", *WAYS, "best / ours"]
WINDOWS = 6  # the first warms up
PHOTO_SHARDS = 8
LATER = TRANSFORMERS | IMPORTED  # timed last, lest they use up the deadline
BENCH = harness.ROOT / "tools/bench"


def means_by_window(rows: Iterable[dict[str, float]], batch_size: int, window: int) -> list[float]:
    """The ms of a step and of its wait: the median over stretches of steps of their mean."""
    steps, waits, last = [0.0] * WINDOWS, [0.0] * WINDOWS, 0
    for row in rows:  # the edges of an epoch add rows
        step = int(row["step"])
        share = (step - last) / window
        steps[(step - 1) // window] += share * 1000 * batch_size / row["train/samples_per_second"]
        waits[(step - 1) // window] += share * row["train/data_wait_ms"]
        last = step
    return [statistics.median(each[1:]) for each in (steps, waits)]


def packages_of(workload: Workload) -> list[str]:
    """What PyTorch's side imports."""
    if isinstance(workload.data, Tokens):
        return ["transformers", *["peft"] * bool(workload.lora)]
    return ["torchvision", *["timm"] * (workload.model == "vit")]


class Trial:
    """One workload in one precision. PyTorch's process lasts from its first section to its last."""

    def __init__(
        self, machine: Machine, workload: str, precision: str, python: str, steps: int
    ) -> None:
        self.machine, self.workload, self.precision = machine, workload, precision
        self.python, self.steps = python, steps
        self.name = f"speed/{workload}/{precision}"
        self.ours: list[float] = []
        self.theirs: dict[str, float] = {}
        self.peer: Process | None = None
        self.peer_log = Path()
        self.file: Path | None = None  # of an imported model

    def photos(self, shell: Shell) -> dict[str, object]:
        write = f"photos.write_shards(Path(sys.argv[1]), {PHOTO_SHARDS})"
        script = f"import sys, photos; from pathlib import Path; {write}"
        if shell.status_of([self.python, "-B", "-c", script, shell.folder], {}):
            raise NotRunError("making the JPEGs needs NumPy and Pillow")
        return {
            "train.plugin": "webdataset",
            "train.source": shell.folder / "photos-*.tar",
            "train.transforms": f"random_resized_crop(224), random_flip, normalize({MEAN}, {STD})",
        }

    def export(self, shell: Shell) -> None:
        probe = "import torchvision, torch.export.pt2_archive"
        if shell.status_of([self.python, "-c", probe], {}):
            raise NotRunError("exporting needs PyTorch 2.9 and torchvision")
        file = shell.folder / "model.pt2"
        shell.run(alone.export_command(ON_GPU[self.workload], file, self.python), {})
        self.file = file

    def time_trainhost(self, shell: Shell) -> str:
        workload, window = ON_GPU[self.workload], max(self.steps // (WINDOWS - 1), 1)
        if workload.imported and not self.file:
            raise NotRunError("the model was not exported")
        settings = self.photos(shell) if self.workload == PHOTOS else {}
        settings |= {"run.backend": "cuda", "run.precision": self.precision}
        settings |= {"run.log_every": f"{window}ba"}
        with alone.prepared(workload, "fp32", WINDOWS * window, self.file) as (command, folder):
            shell.run([*command, *harness.set_flags(settings)], self.machine.environment())
            files = sorted(folder.rglob("*.jsonl"))
            lines = [line for path in files for line in path.read_text().splitlines()]
        self.ours = means_by_window(map(json.loads, lines), workload.batch_size, window)
        return "{:.3f} ms, of which {:.3f} waiting for data".format(*self.ours)

    def ask(self, order: str, shell: Shell) -> dict[str, float]:
        """An empty order only waits for the peer's first line."""
        peer = self.peer
        if not peer or peer.poll() is not None:
            raise NotRunError("PyTorch is not running")
        assert peer.stdout
        shell.adopt(peer)
        known = self.peer_log.stat().st_size
        with contextlib.suppress(BrokenPipeError):
            print(order, end="\n" * bool(order), file=peer.stdin, flush=True)
        line = peer.stdout.readline()
        if shell.log != self.peer_log:
            shell.say(self.peer_log.read_bytes()[known:].decode(errors="replace"))
        answer: dict[str, float] | str = json.loads(line) if line else "PyTorch has ended"
        if isinstance(answer, str):
            raise FailedError(answer)
        return answer

    def start_pytorch(self, shell: Shell) -> None:
        packages = ", ".join(packages_of(ON_GPU[self.workload]))
        probe = f"import torch, {packages}; assert torch.cuda.is_available()"
        if shell.status_of([self.python, "-c", probe], {}):
            raise NotRunError(f"it needs PyTorch for CUDA, and {packages}")
        script = [BENCH / "torch_gpu.py", self.workload, self.precision, self.steps]
        self.peer_log = shell.log
        self.peer = shell.start(
            [self.python, "-B", *script], {"TORCHINDUCTOR_COMPILE_THREADS": "4"}
        )
        self.ask("", shell)

    def time_pytorch(self, way: str, shell: Shell) -> str:
        times = self.ask(way, shell)
        self.theirs |= times
        return "; ".join(f"{each} {ms:.3f} ms" for each, ms in times.items())

    def time_eager(self, shell: Shell) -> str:
        return self.time_pytorch("eager", shell)

    def compile(self, shell: Shell) -> None:
        self.ask("compile", shell)

    def time_compiled(self, shell: Shell) -> str:
        try:
            return self.time_pytorch("compiled", shell)
        finally:
            if self.peer:
                end(self.peer)

    def row(self) -> list[str]:
        """A way that PyTorch did not run leaves its cell, and the ratio, empty."""
        times = [*self.ours, *(self.theirs.get(way) for way in WAYS)]
        cells = ["-" if ms is None else f"{ms:.3f}" for ms in times]
        ratio = "-" if None in times else f"{min(self.theirs.values()) / self.ours[0]:.2f}"
        return [self.workload, self.precision, *cells, ratio]


def trials(machine: Machine, python: str, steps: int) -> list[Trial]:
    """The ones that most users will meet come first."""
    cases = [(name, "bf16") for name in LARGE]
    cases += [(name, each) for each in reversed(PRECISIONS) for name in MAIN]
    cases += [(name, "bf16") for name in LATER]
    return [Trial(machine, name, precision, python, steps) for name, precision in cases]


def trainhost_stages(picked: list[Trial], at_once: int) -> list[Stage]:
    imported = [t for t in picked if ON_GPU[t.workload].imported]
    return [
        Stage([Section(t.name, 120, t.export, "export") for t in imported], at_once),
        Stage([Section(t.name, 120, t.time_trainhost, "trainhost") for t in picked]),
    ]


def pytorch_stages(picked: list[Trial], at_once: int) -> list[Stage]:
    """Only starting and compiling are done side by side."""
    stages = []
    for first in range(0, len(picked), at_once):
        wave = picked[first : first + at_once]
        stages += [
            Stage([Section(t.name, 90, t.start_pytorch, "PyTorch starts") for t in wave], at_once),
            Stage([Section(t.name, 60, t.time_eager, "PyTorch") for t in wave]),
            Stage([Section(t.name, 240, t.compile, "PyTorch compiles") for t in wave], at_once),
            Stage([Section(t.name, 30, t.time_compiled, "PyTorch compiled") for t in wave]),
        ]
    return stages
