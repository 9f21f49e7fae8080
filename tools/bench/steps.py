"""The time of one training step, with trainhost and PyTorch turn about."""

import statistics

import alone
import harness
import peer
import tune
from peer import Peer, Trial
from results import Bf16Comparison, Comparison
from workloads import WORKLOADS

# PyTorch's modes that stand against one of trainhost's; the faster counts.
RIVALS = {"fp32": ["fp32"], "bf16": ["bf16", "fp32"], "avx2": ["avx2"]}


def describe(trial: Trial, mode: str) -> str:
    precision = f"{trial.mode}, " * (len(RIVALS[mode]) > 1)
    return precision + peer.describe(trial.setting) + tune.left_undone(trial.workload, RIVALS[mode])


def compare(pytorch: Peer, name: str, modes: list[str], rounds: int) -> dict[str, Comparison]:
    """By mode. The modes share their rounds, so each side's fp32 serves two of them."""
    trials = {rival: tune.best_trial(name, rival) for mode in modes for rival in RIVALS[mode]}
    ours: dict[str, list[float]] = {mode: [] for mode in trials}
    theirs: dict[str, list[float]] = {mode: [] for mode in trials}
    for turn in range(rounds):
        for mode, trial in trials.items():
            theirs[mode].append(pytorch.take_turn(trial))
            ours[mode].append(alone.take_turn(WORKLOADS[name], mode))
            times = f"PyTorch {theirs[mode][-1]:.1f} ms, trainhost {ours[mode][-1]:.1f} ms"
            harness.note(f"{name} {mode}, round {turn + 1}: {times}")
    pytorch.forget()

    compared = {}
    for mode in modes:
        best = min(RIVALS[mode], key=lambda rival: statistics.median(theirs[rival]))
        setting = describe(trials[best], mode)
        compared[mode] = Comparison(ours=ours[mode], theirs=theirs[best], setting=setting)
    if "bf16" in compared:
        compared["bf16"] = Bf16Comparison(**compared["bf16"], our_fp32=ours["fp32"])
    return compared


def check_held_to_avx2(pytorch: Peer, name: str) -> dict[str, str]:
    """What PyTorch's three libraries say that they use. Fails where one has escaped."""
    said: dict[str, str] = pytorch.ask(tune.best_trial(name, "avx2"), "instruction_sets")
    if said["ATen"] != "AVX2" or "AVX2" not in said["oneDNN"] or "AVX-512" in said["MKL"]:
        raise harness.FailedError(f"PyTorch is not held to AVX2: {said}")
    return said
