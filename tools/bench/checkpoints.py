"""What checkpoints of resnet18 with momentum cost training, against torch.save into memory."""

import argparse
import io
import statistics
import time
from collections.abc import Callable
from typing import Any

import harness
import servers

SLOW_SECONDS = 3  # for each request that writes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--steps", type=int, default=300, help="of a run whose rate is measured")


def torch_save_ms() -> float:
    import torch
    import torch_models

    model = torch_models.build("resnet18", 10, (3, 32, 32))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    model(torch.zeros(2, 3, 32, 32)).sum().backward()
    optimizer.step()
    times = []
    for _ in range(9):
        start = time.perf_counter()
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, io.BytesIO())
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def train(url: str, endpoint: str, steps: int, every: str) -> dict[str, Any]:
    return harness.train(
        {
            "run": {"duration": f"{steps}ba", "output": url},
            "model": {"plugin": "resnet18"},
            "optimizer": {"plugin": "sgd", "lr": 0.01, "momentum": 0.9},
            "train": {
                "plugin": "mnist",
                "source": harness.FASHION_MNIST,
                "channels": 3,
                "transforms": "resize(32)",
            },
            "checkpoint": {"every": every},
            "store.s3": {"endpoint": endpoint},
        }
    )


def slowly(request: object, forward: Callable[[object], object]) -> object:
    time.sleep(SLOW_SECONDS)
    return forward(request)


def run(arguments: argparse.Namespace) -> None:
    saves, stalls, slow_stalls, shares = [], [], [], []
    with servers.minio() as server, servers.support("proxy").Proxy(server.endpoint) as proxy:
        proxy.rule(slowly, "PUT", "checkpoints/.*partNumber=1&")
        for _ in range(arguments.rounds):
            saves.append(torch_save_ms())
            without = train(server.fresh_url(), server.endpoint, arguments.steps, "never")
            saving = train(server.fresh_url(), server.endpoint, arguments.steps, "100ba")
            behind = train(server.fresh_url(), proxy.endpoint, min(100, arguments.steps), "5ba")
            shares.append(without["seconds"] / saving["seconds"])
            stalls.append(saving["checkpoint/stall_ms_mean"])
            slow_stalls.append(behind["checkpoint/stall_ms_mean"])
    save = statistics.median(saves)
    rows = [["`torch.save` into memory", f"{save:.1f} ms", "1"]]
    for name, times in (("stall, MinIO", stalls), ("stall, a store that lags", slow_stalls)):
        stall = statistics.median(times)
        rows.append([name, f"{stall:.1f} ms", f"{stall / save:.2f}"])
    rows.append(["rate with one every 100 steps", "", f"{statistics.median(shares):.2f} of none"])
    harness.print_table(["what", "time", "ratio"], rows)
