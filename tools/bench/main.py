"""Benchmarks of trainhost against PyTorch on this machine."""

import argparse
import sys

import alone
import checkpoints
import data
import finetuning
import harness
import imports
import learning
import pretrained
import ranks
import report
import scaling
import sharing
import speed
import text
import transfers
import tune
import xla

# Each has a docstring, `add_arguments(parser)` and `run(arguments)`.
BENCHMARKS = {
    "tune": tune,
    "speed": speed,
    "report": report,
    "alone": alone,
    "imports": imports,
    "xla": xla,
    "data": data,
    "text": text,
    "checkpoints": checkpoints,
    "transfers": transfers,
    "scaling": scaling,
    "ranks": ranks,
    "sharing": sharing,
    "learning": learning,
    "finetuning": finetuning,
    "pretrained": pretrained,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench/run", description=__doc__)
    choices = parser.add_subparsers(dest="benchmark", required=True)
    for name, module in BENCHMARKS.items():
        module.add_arguments(
            choices.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    arguments = parser.parse_args()
    try:
        BENCHMARKS[arguments.benchmark].run(arguments)
    except harness.FailedError as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    main()
