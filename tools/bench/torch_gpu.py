"""PyTorch's training step on a GPU, in each of the ways to run it, for tools/gpu-check.sh.

It obeys the lines of its input. It answers each, and its own start, with a line of JSON: the ms of
a step in each way that works, or the text of a failure.

    eager     lets cuDNN time its engines, and then times the step; it needs an idle GPU
    compile   runs torch.compile, which needs a core
    compiled  times that step
"""

import argparse
import itertools
import json
import math
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable

import torch
from torch_steps import Batch, model_and_batches, optimizer_of
from workloads import ON_GPU, Images

WARM_UP = 3  # steps before a capture
ROUNDS = 5
ROUND_MS = 400  # slow steps are timed fewer times

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class Trainer:
    def __init__(self, name: str, precision: str) -> None:
        workload = ON_GPU[name]
        self.model, self.batches = model_and_batches(workload)
        # Without tensor cores, cuDNN is at its best in PyTorch's own order.
        is_last = isinstance(workload.data, Images) and precision != "fp32"
        layout = torch.channels_last if is_last else torch.preserve_format
        self.model.to("cuda", memory_format=layout)  # type: ignore[call-overload]
        self.batches = [
            (x.to(memory_format=layout).pin_memory(), y.pin_memory()) for x, y in self.batches
        ]
        self.landings = [(self.batches[0][0].cuda(), self.batches[0][1].cuda()) for _ in range(2)]
        self.bf16 = precision == "bf16"
        capturable = {} if workload.optimizer == "sgd" else {"capturable": True}
        self.optimizer = optimizer_of(self.model, workload, fused=True, **capturable)
        self.losses: dict[str, Loss] = {}

    def loss(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16, self.bf16, cache_enabled=False):
            return torch.nn.functional.cross_entropy(self.model(inputs), targets)

    def step(self, loss: Loss, batch: Batch) -> None:
        self.optimizer.zero_grad()
        torch.autograd.backward(loss(*batch))
        self.optimizer.step()

    def prepare(self, way: str, loss: Loss) -> None:
        for _ in range(WARM_UP):
            self.step(loss, self.landings[0])
        torch.cuda.synchronize()
        self.losses[way] = loss

    def launched(self, loss: Loss) -> Callable[[int], None]:
        return lambda landing: self.step(loss, self.landings[landing])

    def captured(self, loss: Loss) -> Callable[[int], None]:
        """The whole step, with the optimizer, as one CUDA graph for each landing."""
        graphs = [torch.cuda.CUDAGraph() for _ in self.landings]
        for graph, landing in zip(graphs, self.landings, strict=True):
            with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
                self.step(loss, landing)
        return lambda landing: graphs[landing].replay()

    def run(self, step: Callable[[int], None], steps: int) -> float:
        """The mean ms. A batch travels on another stream while the one before it is in use."""
        copies = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        consumed = [torch.cuda.Event() for _ in self.landings]  # type: ignore[no-untyped-call]
        start = time.perf_counter()
        for number, batch in zip(range(steps), itertools.cycle(self.batches)):
            landing = number % len(self.landings)
            copies.wait_event(consumed[landing])
            with torch.cuda.stream(copies):
                for into, part in zip(self.landings[landing], batch, strict=True):
                    into.copy_(part, non_blocking=True)
            torch.cuda.current_stream().wait_stream(copies)
            step(landing)
            consumed[landing].record()  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - start) / steps

    def time(self, way: str, steps: int) -> dict[str, float]:
        if way not in self.losses:
            raise RuntimeError(f"the {way} step is not ready")
        times = {}
        for suffix, make in [("", self.launched), (", graph", self.captured)]:
            try:
                step = make(self.losses[way])
                enough = math.ceil(ROUND_MS / self.run(step, WARM_UP))
                count = max(min(steps // ROUNDS, enough), 1)
                times[way + suffix] = statistics.median(
                    self.run(step, count) for _ in range(ROUNDS)
                )
            except RuntimeError:
                traceback.print_exc()
        return times

    def obey(self, order: str, steps: int) -> dict[str, float]:
        if order == "compile":
            self.prepare("compiled", torch.compile(self.loss, dynamic=False))
            return {}
        if order == "eager":
            self.prepare("eager", self.loss)
        return self.time(order, steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=ON_GPU)
    parser.add_argument("precision")
    parser.add_argument("steps", type=int)
    arguments = parser.parse_args()
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = arguments.precision != "fp32"
    torch.backends.cuda.matmul.allow_tf32 = arguments.precision != "fp32"
    # The default stream cannot be captured.
    torch.cuda.set_stream(torch.cuda.Stream())  # type: ignore[no-untyped-call]
    trainer = Trainer(arguments.workload, arguments.precision)
    print("{}", file=replies, flush=True)
    for line in sys.stdin:
        try:
            answer: object = trainer.obey(line.strip(), arguments.steps)
        except RuntimeError as failure:  # such as a machine without Triton
            traceback.print_exc()
            answer = str(failure).partition("\n")[0]
        torch.cuda.empty_cache()  # other processes wait their turn on this GPU
        print(json.dumps(answer), file=replies, flush=True)


if __name__ == "__main__":
    main()
