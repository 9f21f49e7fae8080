"""The time from launch to the end of the first step, and peak memory, in fresh processes."""

import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import alone
import harness
import peer
import tune
from results import Comparison
from workloads import WORKLOADS

STEPS = 4  # the optimizer's state exists from the second on
STEP = re.compile(r"\bstep (\d+)/")


def peak_mb(process: int) -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def watch(command: Sequence[object], environment: Mapping[str, str]) -> tuple[float, float]:
    """Seconds until it tells of its first step, and its peak resident memory in MB once it tells
    of the last but one: after the last, trainhost copies the model to save it."""
    start = time.perf_counter()
    lines, seconds, peak = [], 0.0, 0.0
    with subprocess.Popen(
        [str(part) for part in command],
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            step = int(found[1]) if (found := STEP.search(line)) else 0
            if step == 1:
                seconds = time.perf_counter() - start
            if step == STEPS - 1:
                peak = peak_mb(process.pid)
    if process.returncode != 0 or not seconds or not peak:
        raise harness.FailedError("".join(lines[-5:]))
    return seconds, peak


def compare(name: str) -> dict[str, Comparison]:
    """PyTorch does without torch.compile here, and gets its better allocator for each figure."""
    best = tune.best_trial(name, "fp32")
    eager = best.setting - {"compiled", "eager-loss", "tcmalloc"}
    script = Path(__file__).with_name("torch_steps.py")
    ours, theirs = [], {}
    for setting in (eager, eager | {"tcmalloc"}):
        with alone.prepared(WORKLOADS[name], "fp32", STEPS) as (command, _):
            ours.append(watch([*command, "--set", "run.log_every=1ba"], {}))
        trial = best._replace(setting=setting)
        command = [sys.executable, "-B", script, STEPS, *trial.words()]
        theirs[peer.describe(setting)] = watch(command, trial.environment())

    compared = {}
    for column, part in enumerate(("launch", "memory")):
        least, described = min((figures[column], key) for key, figures in theirs.items())
        our = statistics.median(figures[column] for figures in ours)
        compared[part] = Comparison(ours=[our], theirs=[least], setting=described)
        harness.note(f"{name} {part}: PyTorch {least:.2f}, trainhost {our:.2f}")
    return compared
