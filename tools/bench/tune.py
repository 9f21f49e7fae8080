"""Searches for PyTorch's best setting on this processor, and remembers it for `speed`."""

import argparse
import statistics
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import harness
import peer
from peer import Peer, Setting, Trial
from workloads import EPOCH, MODES, WORKLOADS, Images, parts_of

DUEL_ROUNDS = 2
LOADER = "loader"  # stands for the loader of the epoch from S3
NEEDED_FLAGS = {"bf16": "avx512_bf16", "avx2": "avx512f"}  # without that, fp32 is AVX2 already

Answer = TypeVar("Answer")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    everything = [*WORKLOADS, LOADER]
    parser.add_argument("--workload", nargs="+", choices=everything, default=everything)
    parser.add_argument("--mode", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--again", action="store_true", help="also where the result is known")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--eager", action="store_true", help="leave torch.compile for a later call")
    only.add_argument(
        "--compile-only",
        action="store_true",
        help="fill torch.compile's cache and time nothing, which a busy machine can do",
    )


def modes_of(name: str) -> list[str]:
    """Those in which a workload is measured on this processor."""
    lacking = [mode for mode, flag in NEEDED_FLAGS.items() if not harness.processor_has(flag)]
    return [mode for mode in parts_of(name) if mode not in lacking]


def path() -> Path:
    """{"WORKLOAD MODE": {"best": SETTING, "times": {SETTING: ms}, "compile": "tried"}}"""
    return harness.cache_folder() / f"pytorch-{version('torch')}.json"


def found_for(name: str, mode: str) -> dict[str, Any]:
    known: dict[str, Any] = harness.read_json(path()).get(f"{name} {mode}", {})
    return known


def best_trial(name: str, mode: str) -> Trial:
    """Without a search, the setting from which it starts."""
    known = found_for(name, mode)
    return Trial(name, mode, peer.parse(known["best"]) if known else all_eager_switches(name))


def left_undone(name: str, modes: list[str]) -> str:
    """What a table has to say of an unfinished search, or nothing."""
    searches = [found_for(name, mode) for mode in modes]
    if not all(searches):
        return "; not searched"
    if any("compile failed" in known for known in searches):
        return "; `torch.compile` fails"
    return "; `torch.compile` untried" * any("compile" not in known for known in searches)


def best_loader() -> tuple[Trial, int]:
    """The step's setting beside the loader, and the loader's workers."""
    known = harness.read_json(path()).get(LOADER)
    if not known:
        sys.exit(f"Find PyTorch's best loader first: tools/bench/run tune --workload {LOADER}")
    workers, _, switches = known["best"].partition(" workers, ")
    return Trial(EPOCH, "fp32", peer.parse(switches)), int(workers)


def all_eager_switches(name: str) -> Setting:
    layout = ["channels-last"] if isinstance(WORKLOADS[name].data, Images) else []
    return frozenset([*layout, "fused", "tcmalloc"])


def with_compiled(trial: Trial, use: Callable[[Trial], Answer]) -> Answer:
    """Uses the trial under torch.compile, or where that fails, with the loss left out of it.

    On a CPU torch.compile turns convolutions channels-last, so it gets its operands so.
    """
    layout = all_eager_switches(trial.workload) & {"channels-last"}
    setting = trial.setting | layout | {"compiled"}
    try:
        return use(trial._replace(setting=setting))
    except harness.FailedError as failure:
        harness.note(f"{trial.workload} {trial.mode}: compiling the model alone. {failure}")
        return use(trial._replace(setting=setting | {"eager-loss"}))


def search_eager(pytorch: Peer, name: str, mode: str) -> dict[Setting, float]:
    """From all switches on, turns each off in turn, and leaves it off where that is faster."""
    best = all_eager_switches(name)
    times = {best: pytorch.take_turn(Trial(name, mode, best))}
    for switch in sorted(best):
        setting = best - {switch}
        times[setting] = pytorch.take_turn(Trial(name, mode, setting))
        if times[setting] < times[best]:  # one turn may be luck, either way
            times |= duel(pytorch, Trial(name, mode, best), Trial(name, mode, setting))
            best = min(best, setting, key=times.__getitem__)
    return {best: times[best]} | times


def duel(pytorch: Peer, *trials: Trial) -> dict[Setting, float]:
    rounds = [[pytorch.take_turn(trial) for trial in trials] for _ in range(DUEL_ROUNDS)]
    medians = map(statistics.median, zip(*rounds, strict=True))
    return {trial.setting: ms for trial, ms in zip(trials, medians, strict=True)}


def remember(name: str, mode: str, times: dict[Setting, float], **facts: str) -> None:
    """The first of the times is the best. With facts, it adds to the search so far."""
    known = harness.read_json(path())
    described = {peer.describe(setting): round(ms, 2) for setting, ms in times.items()}
    earlier = known[f"{name} {mode}"]["times"] if facts else {}
    known[f"{name} {mode}"] = {"best": next(iter(described)), "times": earlier | described, **facts}
    harness.write_json(path(), known)
    harness.note(f"{name} {mode}: " + "; ".join(f"{key} {ms} ms" for key, ms in described.items()))


def tune(pytorch: Peer, name: str, mode: str, arguments: argparse.Namespace) -> None:
    if arguments.again or not found_for(name, mode):
        remember(name, mode, search_eager(pytorch, name, mode))
    if arguments.eager or "compile" in found_for(name, mode):
        return
    eager = best_trial(name, mode)
    try:
        times = with_compiled(eager, lambda compiled: duel(pytorch, compiled, eager))
    except harness.FailedError as failure:
        harness.note(f"{name} {mode}: torch.compile fails. {failure}")
        known = harness.read_json(path())
        known[f"{name} {mode}"]["compile failed"] = True
        harness.write_json(path(), known)
    else:
        remember(name, mode, dict(sorted(times.items(), key=lambda each: each[1])), compile="tried")


def tune_loader(pytorch: Peer) -> None:
    """Workers take cores from the step, whose threads may then do better not to spin."""
    shards = [str(shard) for shard in sorted(harness.real_data("cifar10").glob("train-*"))]
    spinning = best_trial(EPOCH, "fp32")
    passive = spinning._replace(setting=spinning.setting | {"passive"})
    times = {}
    for workers in sorted({0, 1, 2, min(harness.CORES // 2, len(shards))}):
        for trial in (spinning, passive) if workers else (spinning,):
            ms = pytorch.ask(trial, "loaded_step_ms", workers, shards)
            times[f"{workers} workers, {peer.describe(trial.setting)}"] = round(ms, 2)
    found = {"best": min(times, key=times.__getitem__), "times": times}
    harness.write_json(path(), harness.read_json(path()) | {LOADER: found})
    harness.note(f"{LOADER}: " + "; ".join(f"{key} {ms} ms" for key, ms in times.items()))


def run(arguments: argparse.Namespace) -> None:
    cases = [(name, mode) for mode in arguments.mode for name in arguments.workload]
    with Peer() as pytorch:
        for name, mode in cases:
            if name == LOADER or mode not in modes_of(name):
                continue
            if arguments.compile_only:
                eager = Trial(name, mode, all_eager_switches(name))
                with_compiled(eager, lambda compiled: pytorch.ask(compiled, "compile"))
                harness.note(f"{name} {mode}: compiled")
            else:
                tune(pytorch, name, mode, arguments)
            pytorch.forget()
        wanted = arguments.again or LOADER not in harness.read_json(path())
        if LOADER in arguments.workload and wanted and not arguments.compile_only:
            tune_loader(pytorch)
