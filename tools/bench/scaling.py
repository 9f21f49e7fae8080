"""Streaming from MinIO: ten times the shards through one cache, and a start under latency."""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import harness
import servers

SHARD_SAMPLES = 5000
FEW = 10
CACHE = "50MB"  # a tenth of what the larger set takes in it
LATENCY = 0.05  # seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--part", choices=PARTS, help="by default both")
    parser.add_argument("--shards", type=int, default=1000, help="and three times as many images")


def config(url: str, endpoint: str, shards: int, folder: str) -> harness.Config:
    return {
        "run": {"duration": "1ep", "output": folder},
        "model": {"plugin": "mlp", "classes": 10},
        "train": {
            "plugin": "webdataset",
            "source": f"{url}/{{0..{shards - 1}}}.tar.gz",
            "shard_samples": SHARD_SAMPLES,
        },
        "cache": {"limit": CACHE},
        "store.s3": {"endpoint": endpoint},
    }


def measure(url: str, endpoint: str, shards: int) -> tuple[float, float, float]:
    """Microseconds a sample, peak MiB, and seconds for a run of one step."""
    with tempfile.TemporaryDirectory() as folder:
        path = harness.write_config(config(url, endpoint, shards, folder), Path(folder))
        epoch = harness.usage_of([harness.BINARY, "data", "-c", path])
        harness.output_of([harness.BINARY, "-c", path, "--set", "run.duration=1ba"])
        first = json.loads(Path(folder, path.stem, "summary.json").read_text())["seconds"]
    return 1e6 * epoch.seconds / (shards * SHARD_SAMPLES), epoch.peak_bytes / 2**20, first


def run_streaming(arguments: argparse.Namespace) -> None:
    results: dict[int, list[tuple[float, float, float]]] = {FEW: [], 10 * FEW: []}
    with servers.minio() as server:
        for index in range(10 * FEW):
            shard = harness.real_data("cifar10") / f"train-{index % FEW:06}.tar.gz"
            server.write(f"{server.url}/{index}.tar.gz", shard.read_bytes())
        for _ in range(arguments.rounds):
            for shards, rounds in results.items():
                rounds.append(measure(server.url, server.endpoint, shards))
    rows = []
    for shards, rounds in results.items():
        sample, peak, first = map(statistics.median, zip(*rounds, strict=True))
        rows.append([str(shards), f"{sample:.1f} µs", f"{peak:.0f} MiB", f"{first:.2f} s"])
    harness.print_table(["shards", "a sample", "peak memory", "a run of one step"], rows)


def lag(request: object, forward: Callable[[object], object]) -> object:
    time.sleep(LATENCY)
    return forward(request)


def seconds_to_first_step(path: Path) -> float:
    """Of a start that makes one step and stops."""
    start = time.perf_counter()
    with subprocess.Popen([harness.BINARY, "-c", path], stderr=subprocess.PIPE, text=True) as job:
        said = [(line, time.perf_counter() - start) for line in job.stderr or ()]
    for line, seconds in said:
        if re.search(r"step [\d,]+/", line):
            return seconds
    raise harness.FailedError("".join(line for line, _ in said[-5:]))


def measure_start(train: dict[str, str], endpoint: str) -> tuple[float, float]:
    """A first start and a resume."""
    with tempfile.TemporaryDirectory() as folder:
        settings: harness.Config = {
            "run": {"duration": "9ep", "stop_after": "1ba", "log_every": "1ba", "output": folder},
            "model": {"plugin": "mlp", "classes": 10},
            "train": train,
            "store.s3": {"endpoint": endpoint},
        }
        path = harness.write_config(settings, Path(folder))
        return seconds_to_first_step(path), seconds_to_first_step(path)


def upload_small_files(server: Any, shards: int) -> dict[str, dict[str, str]]:  # noqa: ANN401
    """Returns [train] for each way to read them."""
    tiny = servers.support("tiny_shards")
    files = {f"images/{n % 10}/{n}.ppm": tiny.image(n, 32) for n in range(3 * shards)}
    files |= {f"shards/{name}": data for name, data in tiny.make_shards([10] * shards, 32).items()}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(server.write, (f"{server.url}/{name}" for name in files), files.values()))
    sources = {
        f"{3 * shards:,} images in folders": ("imagefolder", "images"),
        f"{shards:,} shards, as a folder": ("webdataset", "shards/"),
        f"{shards:,} shards, as a pattern": ("webdataset", f"shards/{{000..{shards - 1:03}}}.tar"),
    }
    return {
        name: {"plugin": plugin, "source": f"{server.url}/{path}"}
        for name, (plugin, path) in sources.items()
    }


def run_latency(arguments: argparse.Namespace) -> None:
    rows = []
    with servers.minio() as server, servers.support("proxy").Proxy(server.endpoint) as proxy:
        proxy.rule(lag)
        for name, train in upload_small_files(server, arguments.shards).items():
            rounds = [measure_start(train, proxy.endpoint) for _ in range(arguments.rounds)]
            times = (f"{statistics.median(each):.1f} s" for each in zip(*rounds, strict=True))
            rows.append([name, *times])
    harness.print_table(["data", "to the first step", "on a resume"], rows)


PARTS = {"streaming": run_streaming, "latency": run_latency}


def run(arguments: argparse.Namespace) -> None:
    for name, part in PARTS.items():
        if arguments.part in (None, name):
            part(arguments)
