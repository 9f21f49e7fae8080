"""Exports models, runs a training step and an evaluation of each, and prints how they agree."""

import argparse
import collections
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import imported
import torch
from kinks import clear_the_kinks
from zoo_models import COLLECTIONS, Maker, TooLargeError

BINARY = Path(os.environ.get("TRAINHOST_BUILD", "build"), "bin/trainhost").resolve()
AGREES, ROUNDS, WRONG = "agrees", "as PyTorch's fp32", "WRONG"
REFUSED, UNEXPORTED = "refused", "PyTorch cannot export it"
UNTRIED = "too large to try"
ROUNDING_FACTOR = 10
FLIPPED = "only the median gradient is off"
SEEDS = 5


def describe(errors: imported.Errors) -> str:
    return ", ".join(f"{name} {error:.0e}" for name, error in errors.items())


def judge(trial: imported.Trial) -> tuple[str, str]:
    try:
        trial.export()
    except Exception as failure:
        return UNEXPORTED, str(failure).partition("\n")[0][:100]
    try:
        errors = trial.errors()
    except imported.RefusedError as refusal:
        return REFUSED, str(refusal).rpartition("error: ")[2][:240]
    except ChildProcessError as failure:
        return WRONG, str(failure)[-240:]
    if not imported.misses(errors):
        return AGREES, describe(errors)
    own = trial.errors_of_fp32()
    is_rounding = all(
        errors[each] <= ROUNDING_FACTOR * own[each] for each in imported.misses(errors)
    )
    verdict = FLIPPED if imported.misses(errors) == ["gradients"] else WRONG
    return ROUNDS if is_rounding else verdict, f"{describe(errors)}; PyTorch's: {describe(own)}"


def try_seed(make: Maker, threads: int, seed: int) -> tuple[str, str, str]:
    torch.manual_seed(seed)
    try:
        model, inputs = make()
    except TooLargeError as size:
        return "", UNTRIED, str(size)
    with tempfile.TemporaryDirectory() as folder:

        def run(*arguments: str) -> subprocess.CompletedProcess[str]:
            command = [str(BINARY), *arguments, f"--set=run.threads={threads}"]
            return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)

        model = imported.unsettled(imported.without_randomness(model))
        clear_the_kinks(model.train(), *inputs)
        trial = imported.Trial(model, inputs, Path(folder), run)
        return getattr(model, "variant", ""), *judge(trial)


def try_model(make: Maker, threads: int) -> tuple[str, str, str]:
    """Where rounding flips one ReLU or maximum, every earlier layer's gradient moves. As for the
    built-in models, the median of five seeds then decides."""
    variant, verdict, details = try_seed(make, threads, 0)
    if verdict != FLIPPED:
        return variant, verdict, details
    others = [try_seed(make, threads, seed)[1] for seed in range(1, SEEDS)]
    agreeing = others.count(AGREES)
    verdict = AGREES if agreeing > SEEDS // 2 and WRONG not in others else WRONG
    return variant, verdict, f"{agreeing} of {SEEDS} seeds agree; the first: {details}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/zoo/run", description=__doc__)
    parser.add_argument("collection", choices=COLLECTIONS)
    parser.add_argument(
        "names", nargs="*", help="of its models, or of timm's families (default: all)"
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    torch.set_num_threads(arguments.threads)
    makers = COLLECTIONS[arguments.collection]()
    if unknown := set(arguments.names) - makers.keys():
        parser.error(f"there is no {', '.join(sorted(unknown))}; there are {', '.join(makers)}")
    verdicts: collections.Counter[str] = collections.Counter()
    print("| model | result | errors against fp64, or the reason |\n|---|---|---|")
    for name in arguments.names or makers:
        variant, verdict, details = try_model(makers[name], arguments.threads)
        verdicts[verdict] += 1
        print(f"| {name}{variant and ': '}{variant} | {verdict} | {details} |", flush=True)
    print("\n" + ", ".join(f"{verdict}: {count}" for verdict, count in verdicts.items()))
    sys.exit(verdicts[WRONG] > 0)


if __name__ == "__main__":
    main()
