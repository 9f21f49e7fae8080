"""PyTorch's training step on batches that are already in memory.

torch_steps.py STEPS WORKLOAD MODE SWITCH... makes so many steps, and tells of each as it ends.
It imports only what a user's script would.
"""

import itertools
import os
import sys
import time

import torch
import torch_models
from workloads import OPTIMIZERS, WORKLOADS, Images, Scenes, Text, Tokens, Workload

Batch = tuple[torch.Tensor, torch.Tensor]


def on_images(workload: Workload, images: Images) -> tuple[torch.nn.Module, list[Batch]]:
    shape = (images.channels, images.side, images.side)
    if workload.model in ("mnist_cnn", "resnet18"):
        model = torch_models.build(workload.model, workload.classes, shape)
    else:
        import torch_zoo

        model = torch_zoo.build(workload.model, workload.classes)
    pixels = shape[1:] if isinstance(images, Scenes) else ()
    targets = torch.randint(workload.classes, (workload.batch_size, *pixels))
    return model, [(torch.rand(workload.batch_size, *shape), targets)]


def on_text(workload: Workload, text: Text) -> tuple[torch.nn.Module, list[Batch]]:
    ids = torch.tensor(text.ids((workload.warm_up + workload.steps) * workload.batch_size))
    shape = (-1, workload.batch_size, text.block)
    if isinstance(text, Tokens):
        from torch_language import LanguageModel

        batches = zip(ids[:-1].view(shape), ids[1:].view(shape).flatten(1), strict=True)
        return LanguageModel(workload, text.vocabulary), list(batches)
    batches = zip(ids[:-1].view(shape), ids[1:].float().view(shape), strict=True)
    return torch_models.TEXT_MODELS[workload.model](text.vocabulary), list(batches)


def model_and_batches(workload: Workload) -> tuple[torch.nn.Module, list[Batch]]:
    data = workload.data
    return on_images(workload, data) if isinstance(data, Images) else on_text(workload, data)


def optimizer_of(model: torch.nn.Module, workload: Workload, **how: bool) -> torch.optim.Optimizer:
    trained = [each for each in model.parameters() if each.requires_grad]
    kind = getattr(torch.optim, OPTIMIZERS[workload.optimizer])
    optimizer: torch.optim.Optimizer = kind(trained, **how, **workload.options)
    return optimizer


class Trainer:
    def __init__(self, name: str, mode: str, *switches: str) -> None:
        torch.manual_seed(0)
        torch.set_num_threads(len(os.sched_getaffinity(0)))
        self.workload = workload = WORKLOADS[name]
        self.model, batches = model_and_batches(workload)
        self.layout = torch.channels_last if "channels-last" in switches else torch.preserve_format
        self.model.to(memory_format=self.layout)  # type: ignore[call-overload]
        self.batches = itertools.cycle([(self.laid_out(x), targets) for x, targets in batches])
        self.optimizer = optimizer_of(self.model, workload, fused="fused" in switches)
        self.bf16 = mode == "bf16"
        if "eager-loss" in switches:
            self.model.compile(dynamic=False)
        compiled = "compiled" in switches and "eager-loss" not in switches
        self.whole_loss = torch.compile(self.loss, dynamic=False) if compiled else self.loss

    def laid_out(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs.to(memory_format=self.layout)

    def loss(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.bf16):
            return torch.nn.functional.cross_entropy(self.model(inputs), targets)

    def step(self, inputs: torch.Tensor, targets: torch.Tensor) -> None:
        """An epoch's smaller last batch is not worth compiling for."""
        loss = self.whole_loss if len(inputs) == self.workload.batch_size else self.loss
        self.optimizer.zero_grad()
        torch.autograd.backward(loss(inputs, targets))
        self.optimizer.step()

    def time_steps(self, count: int) -> list[float]:
        """In ms."""
        times = []
        for batch in itertools.islice(self.batches, count):
            start = time.perf_counter()
            self.step(*batch)
            times.append(1000 * (time.perf_counter() - start))
        return times


def main() -> None:
    trainer = Trainer(*sys.argv[2:])
    for step in range(int(sys.argv[1])):
        trainer.time_steps(1)
        print(f"step {step + 1}/{sys.argv[1]}", flush=True)


if __name__ == "__main__":
    main()
