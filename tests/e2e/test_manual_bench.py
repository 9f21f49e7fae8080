"""The manual's `tools/bench/run` lines, each at its smallest.

No time is judged. The benchmarks run in a copy of the tools, since one writes into the manual.
"""

import gzip
import io
import os
import re
import shlex
import shutil
import sys

import pytest
from PIL import Image
from support import hub_models, idx
from support.formats import tar_file
from support.host import BUILD, ROOT
from support.manual import commands_of_the_manual
from support.real_data import pretrained
from support.s3_server import HAVE_MINIO, MINIO
from support.sdk import call

# For each benchmark, the options that shrink it, and a line of what it must then print.
SMALLEST = {
    "tune": ("--workload lstm --mode fp32 --eager", r"lstm fp32: .*\d ms"),
    "speed": ("--workload lstm --part fp32 --rounds 1", r"`lstm`.*\*\*\d"),
    "report": ("", ""),
    "alone": ("--steps 1 --set run.batch_size=2", r"\d ms, the median of 1 steps"),
    "ranks": ("--workload lstm --rounds 1", r"has [\d.]+ times the rate"),
    "imports": ("--workload resnet18-32 --rounds 1 --steps 1", r"\| resnet18-32 +\| \d+ ms"),
    "sharing": ("--workload lstm --rounds 1 --steps 2", r"\| lstm +\| [\d.]+ s.*\d%"),
    "data": (
        "--workload cifar10 --decoder pillow --rounds 1 --workers 0",
        r"\| cifar10 +\| \d+ +\| \d+",
    ),
    "scaling": ("--rounds 1 --shards 20", r"(?s)\| 100 +\| [\d.]+ µs.*a pattern +\| [\d.]+ s"),
    "checkpoints": ("--rounds 1 --steps 2", r"a store that lags +\| [\d.]+ ms"),
    "transfers": ("--rounds 1 --megabytes 9", r"\| download +\| [\d.]+ s"),
    "learning": ("--only wikitext", r"perplexity \d"),
    "finetuning": ("", r"\| scratch +\| \d"),
    "pretrained": ("--models base --steps 1 --block 8", r"\| base .*\| 1.000"),
}
ONE_AFTER_ANOTHER = ("tune", "speed", "report")
ON_MINIO = ("scaling", "checkpoints", "transfers")
BENCHMARKS = commands_of_the_manual("tools/bench/run ")


def name_of(command):
    return command.split()[1]


def write_cifar(folder, samples, side):
    folder.mkdir(parents=True)
    photo = io.BytesIO()
    Image.new("RGB", (side, side)).save(photo, "JPEG")
    fields = {"jpg": photo.getvalue(), "cls": b"1"}
    members = ((f"{key}.{name}", data) for key in range(samples) for name, data in fields.items())
    shard = gzip.compress(tar_file(members))
    for name in (*(f"train-{number:06}" for number in range(10)), "test-000000"):
        (folder / f"{name}.tar.gz").write_bytes(shard)


@pytest.fixture
def bench(host):
    """Runs a command of the manual on a few samples, and checks what it prints."""
    for part in ("tools", "docs", "configs", "tests/e2e/support"):
        shutil.copytree(ROOT / part, host.folder / part)
    for name in ("valid", "test"):
        host.write(f"data/wikitext-2/{name}.txt", "some words of a <unk> text\n" * 200)
    env = host.env | {
        "TRAINHOST_BUILD": str(BUILD),
        "TRAINHOST_VENV": sys.prefix,
        "TRAINHOST_MINIO": str(MINIO),
        "TRAINHOST_TEST_DATA": str(host.folder / "data"),
        "TRAINHOST_DATA": str(idx.write_fashion(host.folder / "fashion", 4, 4)),
    }

    def run(command, **more):
        options, expected = SMALLEST[name_of(command)]
        words = shlex.split(re.sub(r" --workers \d+", "", command), comments=True)
        assert re.search(expected, call(*words, *options.split(), cwd=host.folder, env=env | more))

    return run


def test_the_comparison_with_pytorch_reaches_the_page(host, bench):
    for command in BENCHMARKS:
        if name_of(command) in ONE_AFTER_ANOTHER:
            bench(command)
    assert "these 1 of the 5" in " ".join((host.folder / "docs/performance.md").read_text().split())


@pytest.mark.parametrize(
    "command",
    [each for each in BENCHMARKS if name_of(each) not in ONE_AFTER_ANOTHER]
    + ["tools/bench/run finetuning"],
)
def test_a_benchmark(host, bench, command):
    name, more = name_of(command), {}
    if name in ON_MINIO and not HAVE_MINIO:
        pytest.skip("it needs MinIO")
    if name == "ranks" and len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it needs two cores")
    if name == "finetuning":
        more["TRAINHOST_PRETRAINED"] = str(pretrained("resnet18.a1_in1k").parents[1])
    if name == "pretrained":
        hub_models.save_language_model(host.folder / "base", "gpt2", n_positions=64, vocab_size=300)
    # `scaling` states the count of CIFAR-10's shards.
    write_cifar(host.folder / "data/cifar10", *((5000, 1) if name == "scaling" else (16, 32)))
    bench(command, **more)
