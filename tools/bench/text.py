"""Tokens a second of `trainhost data` on a table of text, against `datasets` with `tokenizers`."""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import harness
from harness import CORES
from peer import TCMALLOC
from report import figure

END_TOKENS = {
    "distilgpt2": "<|endoftext|>",
    "SmolLM2-135M": "<|endoftext|>",
    "bert-base-uncased": "[SEP]",
}
BLOCK, BATCH_SIZE = 1024, 8
HEADER = ["tokenizer", "trainhost", "`datasets`", "ratio (by round)", "its setting"]


class Setting(NamedTuple):
    processes: int  # of `map`, with one thread each; with 0, `tokenizers` has a thread a core
    rows: int  # that `map` takes at a time
    tcmalloc: bool

    def __str__(self) -> str:
        workers = f"{self.processes} processes" if self.processes else "threads"
        return f"{workers}, {self.rows:,} rows" + ", tcmalloc" * self.tcmalloc


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tokenizer", nargs="+", choices=END_TOKENS, default=list(END_TOKENS))
    parser.add_argument("--copies", type=int, default=5, help="of the text, of 2.4 MB each")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")


def write_table(path: Path, copies: int) -> None:
    """WikiText-2, with a row for each paragraph."""
    import pyarrow  # type: ignore[import-untyped]
    import pyarrow.parquet  # type: ignore[import-untyped]

    files = sorted(harness.real_data("wikitext-2").glob("*.txt"))
    rows = [line for file in files for line in file.read_text().splitlines(True) if line.strip()]
    pyarrow.parquet.write_table(
        pyarrow.table({"text": rows * copies}), path, row_group_size=1000, use_dictionary=False
    )


class Contest(NamedTuple):
    name: str  # the tokenizer's
    table: Path
    python: Path  # that has `datasets`

    def tokenizer(self) -> Path:
        return Path(os.environ["TRAINHOST_PRETRAINED"], self.name, "tokenizer.json")

    def ours(self, *options: object) -> str:
        config: harness.Config = {
            "run": {"duration": "1ep", "batch_size": BATCH_SIZE, "threads": CORES},
            "model": {"plugin": "lstm_lm"},
            "train": {
                "plugin": "text",
                "source": self.table,
                "tokenizer": self.tokenizer(),
                "end_token": END_TOKENS[self.name],
                "block": BLOCK,
            },
        }
        file = harness.write_config(config, self.table.parent)
        return harness.output_of([harness.BINARY, "data", "-c", file, *options])

    def our_epoch(self) -> dict[str, Any]:
        """The whole process, which tokenizes twice: to count, and for the epoch."""
        start = time.perf_counter()
        report = self.ours().split()
        samples = int(report[report.index("samples") + 1])
        return {"seconds": time.perf_counter() - start, "samples": samples}

    def their_epoch(self, setting: Setting) -> dict[str, Any]:
        script = Path(__file__).with_name("datasets_text.py")
        command = [self.python, "-B", script, self.table, self.tokenizer(), END_TOKENS[self.name]]
        environment = {"TOKENIZERS_PARALLELISM": "false" if setting.processes else "true"}
        environment |= {"LD_PRELOAD": str(TCMALLOC)} if setting.tcmalloc else {}
        sizes = [BLOCK, BATCH_SIZE, setting.processes, setting.rows]
        epoch: dict[str, Any] = json.loads(harness.output_of([*command, *sizes], environment))
        return epoch

    def check_same_work(self, ours: dict[str, Any], theirs: dict[str, Any]) -> None:
        from safetensors.numpy import load_file

        dump = self.table.with_name(f"{self.name}.safetensors")
        self.ours("--set", "train.shuffle=false", "--dump", dump)
        if load_file(dump)["inputs"][0].tolist() != theirs["first"]:
            raise harness.FailedError(f"{self.name}: the two sides' first samples differ")
        if not 0.95 * ours["samples"] <= theirs["samples"] <= ours["samples"] + 1:
            counts = f"{ours['samples']} samples, and `datasets` {theirs['samples']}"
            raise harness.FailedError(f"{self.name}: trainhost has {counts}")


def rate(epoch: dict[str, Any]) -> float:
    """Millions of tokens a second."""
    return float(epoch["samples"] * BLOCK / epoch["seconds"] / 1e6)


def search(contest: Contest) -> Setting:
    """Changes one thing after another, and keeps what is faster."""
    rates: dict[Setting, float] = {}
    best = Setting(0, 1000, bool(TCMALLOC))
    changes: list[dict[str, Any]] = [{}, {"processes": CORES}, {"rows": 250}, {"tcmalloc": False}]
    for change in changes:
        setting = best._replace(**change)
        rates[setting] = rate(contest.their_epoch(setting))
        harness.note(f"{contest.name}: `datasets`, {setting}: {rates[setting]:.2f}")
        best = max(rates, key=rates.__getitem__)
    return best


def compare(contest: Contest, rounds: int) -> list[str]:
    setting = search(contest)
    epochs = [(contest.our_epoch(), contest.their_epoch(setting)) for _ in range(rounds)]
    contest.check_same_work(*epochs[0])
    ours, theirs = (statistics.median(map(rate, side)) for side in zip(*epochs, strict=True))
    ratios = [rate(our) / rate(their) for our, their in epochs]
    ratio = f"**{ours / theirs:.2f}** ({min(ratios):.2f} to {max(ratios):.2f})"
    return [contest.name, figure(ours), figure(theirs), ratio, str(setting)]


def run(arguments: argparse.Namespace) -> None:
    python = harness.python_with("datasets")
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "text.parquet")
        write_table(table, arguments.copies)
        rows = [
            compare(Contest(name, table, python), arguments.rounds) for name in arguments.tokenizer
        ]
    print(f"Millions of tokens a second, on {CORES} cores of {harness.processor_name()}\n")
    harness.print_table(HEADER, rows)
