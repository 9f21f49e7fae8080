"""One module, exported and run by trainhost, against the live module in fp64."""

import collections
import copy
import io
import json
import math
import statistics
import subprocess
import tarfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

# Those of the built-in models. A ReLU that rounding flips may move a few gradients far.
TOLERANCES = {"loss": 1e-5, "statistics": 1e-5, "gradients": 1e-4, "worst": 2e-2, "outputs": 1e-4}
RATES = ("p", "dropout", "attention_dropout", "drop_rate", "drop_prob")

CONFIG = """\
[run]
duration = 1ba
loggers = jsonl
[model]
plugin = torch
file = model.pt2
[optimizer]
plugin = sgd
lr = 0
momentum = 0.9
[train]
plugin = webdataset
source = train.tar
target = target.npy
shuffle = false
"""

Errors = dict[str, float]
Step = tuple[float, Mapping[str, Tensor], Mapping[str, Tensor]]  # loss, state and gradients


class RefusedError(Exception):
    """With trainhost's message."""


def without_randomness(model: nn.Module) -> nn.Module:
    for module in model.modules():
        is_dropout = any(word in type(module).__name__ for word in ("Drop", "StochasticDepth"))
        for name in RATES[0 if is_dropout else 1 :]:
            if isinstance(getattr(module, name, None), float):
                setattr(module, name, 0.0)
    return model


@torch.no_grad()
def unsettled(model: nn.Module) -> nn.Module:
    """Zeros and tiny scales among the first weights would hide whole branches."""
    for parameter in model.parameters():
        if parameter.std(correction=0) < 1e-4:
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model


def exported(model: nn.Module, inputs: Sequence[Tensor]) -> torch.export.ExportedProgram:
    batch = {0: torch.export.Dim.DYNAMIC}
    return torch.export.export(model, tuple(inputs), dynamic_shapes=(batch,) * len(inputs))


def first_of(outputs: Any) -> Tensor:  # noqa: ANN401
    while not isinstance(outputs, Tensor):
        outputs = next(iter(outputs.values() if isinstance(outputs, Mapping) else outputs))
    return outputs


def write_shard(path: Path, inputs: Sequence[Tensor], targets: Tensor) -> None:
    fields = {f"in{i}.npy": each for i, each in enumerate(inputs)} | {"target.npy": targets}
    with tarfile.open(path, "w") as shard:
        for sample in range(len(targets)):
            for name, batch in fields.items():
                content = io.BytesIO()
                np.save(content, batch[sample].numpy())
                member = tarfile.TarInfo(f"{sample}.{name}")
                member.size = content.tell()
                shard.addfile(member, io.BytesIO(content.getvalue()))


def step_errors(ours: Step, theirs: Step) -> Errors:
    (loss, state, gradients), (their_loss, their_state, their_gradients) = ours, theirs
    whole = math.hypot(*(each.norm().item() for each in their_gradients.values()))
    of_gradients = []
    for name in gradients.keys() | their_gradients.keys():
        expected = their_gradients.get(name, torch.zeros(()))
        size = expected.norm().item()  # a bias before a norm has no gradient of its own
        off = (gradients.get(name, torch.zeros(())).double() - expected).norm().item()
        of_gradients.append(off / (size if size > 1e-9 * whole else whole))
    of_state = [
        ((state[name].double() - value.double()).abs() / (1 + value.double().abs())).nan_to_num(0)
        for name, value in their_state.items()
    ]
    return {
        "loss": abs(loss - their_loss) / max(1, their_loss),
        "statistics": max(each.max().item() for each in of_state),
        "gradients": statistics.median(of_gradients),
        "worst": max(of_gradients),
    }


def misses(errors: Errors) -> list[str]:
    return [name for name, error in errors.items() if not error <= TOLERANCES[name]]


@dataclass
class Trial:
    """The task is a regression of the first output, unless `has_loss`: the module then takes the
    last input as its target, and returns its loss."""

    model: nn.Module
    inputs: Sequence[Tensor]
    folder: Path
    run: Callable[..., subprocess.CompletedProcess[str]]  # trainhost, in that folder
    has_loss: bool = False

    def export(self) -> None:
        torch.export.save(exported(self.model.train(), self.inputs), self.folder / "model.pt2")

    def call(self, model: nn.Module, dtype: torch.dtype) -> Tensor:
        given = (each.to(dtype) if each.is_floating_point() else each for each in self.inputs)
        return first_of(model(*given))

    def their_step(self, dtype: torch.dtype) -> tuple[nn.Module, Tensor, Step]:
        model = copy.deepcopy(self.model).to(dtype).train()
        output = self.call(model, dtype)
        target = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
        loss = output if self.has_loss else nn.functional.mse_loss(output, target.to(dtype))
        torch.autograd.backward(loss)
        gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
        return model, target, (loss.item(), model.state_dict(), gradients)

    def trainhost(self, *arguments: str) -> str:
        data = self.inputs[:-1] if self.has_loss else self.inputs
        settings = [
            f"run.batch_size={len(data[0])}",
            "task.plugin=" + ("model_loss" if self.has_loss else "regression"),
            "train.input=" + ", ".join(f"in{i}.npy" for i in range(len(data))),
        ]
        done = self.run(*arguments, "-c", "run.ini", *(f"--set={each}" for each in settings))
        if done.returncode == 2:
            raise RefusedError(done.stderr.strip())
        if done.returncode:
            raise ChildProcessError(f"exit {done.returncode}: {done.stderr}")
        return done.stdout

    def write(self, name: str, target: Tensor) -> None:
        *data, own_target = self.inputs
        write_shard(
            self.folder / name, *((data, own_target) if self.has_loss else (self.inputs, target))
        )

    def our_step(self, target: Tensor) -> Step:
        (self.folder / "run.ini").write_text(CONFIG)
        self.write("train.tar", target)
        self.trainhost()
        run = self.folder / "runs/run"
        (optimizer,) = run.glob("checkpoints/*/optimizer.safetensors")
        momentum = load_file(optimizer)  # after one step, that is the gradient
        state = collections.OrderedDict(load_file(run / "model.safetensors"))
        # safetensors has no place for the modules' versions, without which MNASNet loads nothing.
        vars(state).update(vars(self.model.state_dict()))
        copy.deepcopy(self.model).load_state_dict(state, strict=True)
        return (
            json.loads((run / "summary.json").read_text())["train/loss"],
            state,
            {name.removesuffix(".momentum_buffer"): each for name, each in momentum.items()},
        )

    def output_error(self, expected: Tensor) -> float:
        """With PyTorch's outputs as the targets, an evaluation gives the distance from them."""
        self.write("eval.tar", expected.float())
        scores = json.loads(self.trainhost("eval", "--set=eval.source=eval.tar"))
        off = scores["eval/loss"] - expected.item() if self.has_loss else scores["eval/rmse"]
        return float(abs(off) / expected.square().mean().sqrt())

    def errors(self) -> Errors:
        """Of the file that is in the folder."""
        model, target, theirs = self.their_step(torch.float64)
        errors = step_errors(self.our_step(target), theirs)
        with torch.no_grad():
            return errors | {"outputs": self.output_error(self.call(model.eval(), torch.float64))}

    def errors_of_fp32(self) -> Errors:
        """PyTorch's own, which show where a model magnifies rounding."""
        (model, _, theirs), (narrow, _, step) = map(self.their_step, (torch.float64, torch.float32))
        with torch.no_grad():
            expected = self.call(model.eval(), torch.float64)
            off = self.call(narrow.eval(), torch.float32) - expected
        return step_errors(step, theirs) | {"outputs": (off.norm() / expected.norm()).item()}
