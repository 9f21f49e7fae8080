"""Runs of several ranks: their launchers, their processes, and what they trained on."""

import json
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from support import tiny_shards
from support.host import BINARY, wait_until

LIMIT = 200  # seconds for one start; a hang would last for rank_timeout's 30 minutes
ENDLESS = {"run.duration": "1000000ep", "run.loggers": "console", "run.log_every": "1000ep"}
RARELY = {"checkpoint.every": "10min"}
ROOT_MAY = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
ON_THIS_MACHINE = {
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


def train(host, ranks, settings=None, **options):
    settings = {"run.threads": 1} | (settings or {})
    host.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # Open MPI leaks, in modules that it unloads
    return host.run("-c", "run.ini", "-n", ranks, settings=settings, timeout=LIMIT, **options)


def evaluate(host, settings):
    return json.loads(host.run("eval", "-c", "run.ini", settings=settings).stdout)


def command_line(settings=None):
    pairs = ({"run.threads": 1} | (settings or {})).items()
    overrides = [word for key, value in pairs for word in ("--set", f"{key}={value}")]
    return [BINARY, "-c", "run.ini", *overrides]


class Job:
    """A command in the background, whose two streams go into one file."""

    def __init__(self, host, words, env=None):
        self.log = host.folder / f"job-{len(host.processes)}.log"
        scratch = {"TMPDIR": str(host.folder)}  # launchers side by side would share a folder
        with self.log.open("w") as output:
            self.process = subprocess.Popen(
                [str(word) for word in words],
                cwd=host.folder,
                env=host.env | ROOT_MAY | scratch | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        host.processes.append(self.process)

    def text(self):
        return self.log.read_text(errors="replace")

    def once_it_trains(self):
        wait_until(lambda: "train:" in self.text() or self.process.poll() is not None, LIMIT)
        assert self.process.poll() is None, self.text()
        return self

    def ranks(self):
        """Rank to process id, among the command's descendants."""
        found = {}
        for process in descendants(self.process.pid):
            with suppress(OSError):
                environment = Path(f"/proc/{process}/environ").read_bytes()
                if rank := re.search(rb"OMPI_COMM_WORLD_RANK=(\d+)", environment):
                    found[int(rank[1])] = process
        return found

    def end(self, status):
        """All that it said; `status` None allows any."""
        self.process.wait(LIMIT)
        assert status in (None, self.process.returncode), f"{self.process}\n{self.text()}"
        return self.text()


def supervised(host, ranks, settings=None, env=None):
    return Job(host, [*command_line(settings), "-n", ranks], env)


def mpirun(host, *words):
    return Job(host, ["mpirun", *words], ON_THIS_MACHINE)


def process_state(process):
    """Its letter, and its parent; nothing once it is gone."""
    with suppress(OSError):
        state, parent, *_ = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
        return state, int(parent)
    return None, None


def descendants(ancestor):
    parents = {int(p.name): process_state(p.name)[1] for p in Path("/proc").glob("[0-9]*")}
    found = [ancestor]
    for process in found:
        found += [child for child, parent in parents.items() if parent == process]
    return found[1:]


def send(process, number):
    with suppress(ProcessLookupError):  # an earlier signal may have ended it
        os.kill(process, number)


def wait_for_end(processes):
    wait_until(lambda: all(process_state(each)[0] in (None, "Z") for each in processes), LIMIT)


class Census:
    """A run whose weights count how often each sample was trained on.

    Each sample is a class of its own, and the model starts at zero with a rate so small that its
    prediction stays uniform. A sample then adds rate / batch to its class's bias.
    """

    RATE = 1e-9

    def __init__(self, host, sizes, batch_size, side=4, **options):
        self.host, self.count, self.batch_size = host, sum(sizes), batch_size
        tiny_shards.write_shards(host, sizes, side=side, label=lambda number: number, **options)
        shapes = {"fc1.weight": (self.count, 3 * side * side), "fc1.bias": (self.count,)}
        zeros = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        save_file(zeros, host.folder / "zeros.safetensors")
        self.settings = {
            "run.duration": "1ep",
            "run.batch_size": batch_size,
            "model.hidden": "[]",
            "model.classes": self.count,
            "model.weights": "zeros.safetensors",
            "optimizer.lr": self.RATE,
            "optimizer.momentum": 0,
        }

    def check(self, keys, path=None):
        """The run has trained on the batches that `keys` make, in which None is a bad sample."""
        expected = np.zeros(self.count)
        for start in range(0, len(keys), self.batch_size):
            batch = [key for key in keys[start : start + self.batch_size] if key is not None]
            expected -= bool(batch) / self.count
            expected[batch] += 1 / max(len(batch), 1)
        bias = load_file(path or self.host.output().path / "model.safetensors")["fc1.bias"]
        np.testing.assert_allclose(bias / self.RATE, expected, atol=0.01 / self.batch_size)
