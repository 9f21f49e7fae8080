"""PyTorch as the benchmarks drive it: in processes that outlive a turn, so it starts up once."""

import ctypes.util
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import harness

TCMALLOC = ctypes.util.find_library("tcmalloc_minimal")
SCRIPT = Path(__file__).with_name("torch_peer.py")

# A setting is those of these that are on. With "passive", OpenMP's threads sleep and do not spin.
# With "eager-loss", only the model is compiled.
SWITCHES = ("channels-last", "fused", "tcmalloc", "compiled", "eager-loss", "passive")
Setting = frozenset[str]

# For ATen's and torch.compile's kernels, for oneDNN, and for MKL.
HELD_TO_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def describe(setting: Setting) -> str:
    return ", ".join(switch for switch in SWITCHES if switch in setting) or "plain"


def parse(description: str) -> Setting:
    return frozenset(description.split(", ")) - {"plain"}


class Trial(NamedTuple):
    workload: str
    mode: str
    setting: Setting

    def words(self) -> list[str]:
        """As torch_peer.py takes it."""
        return [self.workload, self.mode, *sorted(self.setting - {"tcmalloc", "passive"})]

    def environment(self) -> dict[str, str]:
        held = self.mode == "avx2"
        compiled = harness.cache_folder() / ("compiled-avx2" if held else "compiled")
        variables = {"TORCHINDUCTOR_CACHE_DIR": str(compiled), "no_proxy": "127.0.0.1"}
        variables |= HELD_TO_AVX2 if held else {}
        if "passive" in self.setting:
            variables["OMP_WAIT_POLICY"] = "passive"
        if "tcmalloc" in self.setting:
            if not TCMALLOC:
                sys.exit("PyTorch is at its best with tcmalloc: install libtcmalloc-minimal4")
            variables["LD_PRELOAD"] = TCMALLOC
        return variables


class Peer(ExitStack):
    """One process for each environment that the trials need. Only one works at a time."""

    def __init__(self) -> None:
        super().__init__()
        self.processes: dict[str, subprocess.Popen[str]] = {}

    def process_for(self, trial: Trial) -> subprocess.Popen[str]:
        environment = trial.environment()
        if str(environment) not in self.processes:
            process = subprocess.Popen(
                [sys.executable, "-B", SCRIPT],
                env={**os.environ, **environment},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            self.processes[str(environment)] = self.enter_context(process)
            self.callback(process.kill)
        return self.processes[str(environment)]

    def ask(self, trial: Trial, request: str, *arguments: object) -> Any:  # noqa: ANN401
        """The answer of that method of torch_peer.Server."""
        return exchange(self.process_for(trial), request, trial.words(), *arguments)

    def take_turn(self, trial: Trial) -> float:
        """The median step in ms. The first turn builds the model and warms it up."""
        return float(self.ask(trial, "take_turn"))

    def forget(self) -> None:
        """Frees the models."""
        for process in self.processes.values():
            exchange(process, "forget")


def exchange(process: subprocess.Popen[str], *request: object) -> Any:  # noqa: ANN401
    assert process.stdin
    assert process.stdout
    print(json.dumps(request), file=process.stdin, flush=True)
    line = process.stdout.readline()
    reply = json.loads(line) if line else {"failure": f"it ended with status {process.wait()}"}
    if "failure" in reply:
        raise harness.FailedError(f"PyTorch failed: {reply['failure']}")
    return reply["answer"]
