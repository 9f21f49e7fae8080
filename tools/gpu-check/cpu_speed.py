"""The time of the cpu backend's step on 1, 4 and all cores, beside eager PyTorch's on as many."""

import json
import os
import statistics

import alone
import harness
import peer
import tune
from machine import Machine
from sections import FailedError, NotRunError, Section, Shell, Stage
from workloads import MAIN

WORKLOADS = ("resnet18-32", "lstm")  # one of large products, and one of many small steps
HEADER = ["workload", "cores", "trainhost ms", "PyTorch ms", "its setting", "PyTorch / ours"]
TURNS = 3


class Trial:
    def __init__(self, machine: Machine, workload: str, cores: int, python: str) -> None:
        self.machine, self.workload, self.cores, self.python = machine, workload, cores, python
        self.name = f"cores/{workload}/{cores}"
        chosen = sorted(os.sched_getaffinity(0))[:cores]
        self.pinned: list[object] = ["taskset", "--cpu-list", ",".join(map(str, chosen))]
        self.setting = tune.all_eager_switches(workload)
        self.ours: float | None = None
        self.theirs: float | None = None

    def time_trainhost(self, shell: Shell) -> str:
        workload = MAIN[self.workload]
        steps = workload.warm_up + TURNS * workload.steps
        with alone.prepared(workload, "fp32", steps) as (command, folder):
            flags = harness.set_flags({"run.threads": self.cores})
            shell.run([*self.pinned, *command, *flags], self.machine.environment())
            self.ours = alone.step_ms(folder)
        return f"{self.ours:.2f} ms"

    def time_pytorch(self, shell: Shell) -> str:
        tcmalloc = next(self.machine.libraries.glob("libtcmalloc*"), peer.TCMALLOC)
        if not tcmalloc:
            self.setting -= {"tcmalloc"}
        words = peer.Trial(self.workload, "fp32", self.setting).words()
        command = [*self.pinned, self.python, "-B", peer.SCRIPT]
        process = shell.start(command, {"LD_PRELOAD": str(tcmalloc)} if tcmalloc else {})
        replies, _ = process.communicate(TURNS * (json.dumps(["take_turn", words]) + "\n"))
        shell.say(replies)
        if "ModuleNotFoundError" in shell.said():
            raise NotRunError("it needs PyTorch and torchvision")
        times = [json.loads(line).get("answer") for line in replies.splitlines()]
        if len(times) < TURNS or None in times:
            raise FailedError("PyTorch failed")
        self.theirs = statistics.median(times)
        return f"{self.theirs:.2f} ms"

    def row(self) -> list[str]:
        cells = ["-" if ms is None else f"{ms:.2f}" for ms in (self.ours, self.theirs)]
        ratio = f"{self.theirs / self.ours:.2f}" if self.ours and self.theirs else "-"
        return [self.workload, str(self.cores), *cells, peer.describe(self.setting), ratio]


def trials(machine: Machine, python: str) -> list[Trial]:
    counts = sorted({1, min(4, harness.CORES), harness.CORES})
    return [Trial(machine, name, cores, python) for name in WORKLOADS for cores in counts]


def trainhost_stage(picked: list[Trial]) -> Stage:
    return Stage([Section(each.name, 45, each.time_trainhost, "trainhost") for each in picked])


def pytorch_stage(picked: list[Trial]) -> Stage:
    return Stage([Section(each.name, 60, each.time_pytorch, "PyTorch") for each in picked])
