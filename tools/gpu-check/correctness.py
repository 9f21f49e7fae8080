"""The sections that judge results: against the reference, across a resume, under the sanitizers."""

import filecmp
import re
import shutil
from functools import partial

import harness
from machine import SUITE_NOT_RUN, Machine
from sections import FailedError, NotRunError, Section, Shell

PRECISIONS = ("fp32", "tf32", "bf16")
MODELS = (
    *("resnet50", "resnet50v2", "densenet121", "efficientnet_b0", "convnext_tiny"),
    *("inception_v3", "vgg11_bn", "alexnet", "squeezenet1_1"),
)
# Under racecheck, cuBLAS's bf16 products end in an internal error of the sanitizer.
SANITIZERS = ("memcheck/fp32", "memcheck/bf16", "racecheck/fp32", "synccheck/bf16")
QUICKSTART_STEPS = 938  # its two epochs; a bundle has fewer images, and so takes more epochs
KERNELS = harness.ROOT / "plugins/backends/cuda/kernels"


def conformance(machine: Machine, precision: str, shell: Shell) -> None:
    shell.run(machine.suite(precision), machine.environment())


def nccl(machine: Machine, shell: Shell) -> None:
    if not (machine.cuda_plugins / "collective_nccl.so").exists():
        raise NotRunError("it was built without NCCL")
    status = shell.status_of(machine.suite("nccl"), machine.environment())
    if status == SUITE_NOT_RUN:
        raise NotRunError("NCCL refuses two ranks on one GPU")
    if status:
        raise FailedError(f"a rank ended with status {status}")


def resumes(machine: Machine, stop: int, settings: dict[str, object], shell: Shell) -> str:
    return resumes_in(machine.environment(), stop, {"run.backend": "cuda"} | settings, shell)


def resumes_in(
    environment: dict[str, str], stop: int, settings: dict[str, object], shell: Shell
) -> str:
    """The quickstart with changes: a run that stops after that step must end as one that does not.

    Each start also compares the model's gradients with the CPU's.
    """

    def train(name: str, expected: int = 0, **keys: str) -> None:
        own = {"run.output": shell.folder, "run.name": name}
        own |= {f"run.{key}": value for key, value in keys.items()}
        command = [harness.BINARY, "-c", harness.ROOT / "configs/quickstart.ini"]
        shell.run([*command, *harness.set_flags(settings | own)], environment, expected)

    train("whole")
    train("resumed", 75, stop_after=f"{stop}ba")
    train("resumed")
    whole, resumed = shell.folder / "whole", shell.folder / "resumed"
    if not filecmp.cmp(whole / "model.safetensors", resumed / "model.safetensors", shallow=False):
        raise FailedError("the resumed run ends in other bytes")
    accuracy = harness.read_json(whole / "summary.json")["eval/accuracy"]
    for folder in (whole, resumed):
        shutil.rmtree(folder)
    return f"accuracy {accuracy:.4f}" if "run.target_accuracy" in settings else ""


def quickstart_settings(precision: str) -> dict[str, object]:
    duration = f"{QUICKSTART_STEPS}ba"
    return {"run.precision": precision, "run.duration": duration, "run.target_accuracy": 0.85}


def model_settings(model: str, precision: str) -> dict[str, object]:
    return {
        "model.plugin": model,
        "run.precision": precision,
        "run.duration": "6ba",
        "run.batch_size": 16,
        "run.threads": 2,
        "optimizer.plugin": "sgd",
        "optimizer.lr": 1e-3,
        "train.channels": 3,
        "train.transforms": "resize(76)",
        "eval.batches": 2,
    }


def own_kernels() -> list[str]:
    """A part of each one's mangled name. Its length keeps cuBLAS's longer names from matching."""
    source = "".join(path.read_text() for path in KERNELS.glob("*.cu*"))
    names = set(re.findall(r"(?:__global__|SWEEP_KERNEL)\s[^;{#]*?(\w+_kernel)\(", source))
    return sorted(f"_Z{len(name)}{name}" for name in names)


def sanitized(machine: Machine, case: str, shell: Shell) -> None:
    tool, precision = case.split("/")
    if not shutil.which("compute-sanitizer"):
        raise NotRunError("there is no compute-sanitizer")
    wrapper = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
    wrapper += ["--report-api-errors", "no"]
    wrapper += [word for name in own_kernels() for word in ("--kernel-name", f"kns={name}")]
    shell.run([*wrapper, *machine.suite(precision)], machine.environment())


def checks(machine: Machine) -> list[Section]:
    sections = [
        Section(f"conformance/{precision}", 120, partial(conformance, machine, precision))
        for precision in PRECISIONS
    ]
    sections.append(Section("conformance/nccl", 60, partial(nccl, machine)))
    for precision in PRECISIONS:
        work = partial(resumes, machine, 300, quickstart_settings(precision))
        sections.append(Section(f"quickstart/{precision}", 90, work))
    for model in MODELS:
        for precision in ("fp32", "bf16"):
            work = partial(resumes, machine, 3, model_settings(model, precision))
            sections.append(Section(f"models/{model}/{precision}", 90, work))
    return sections


def sanitizers(machine: Machine) -> list[Section]:
    return [
        Section(f"sanitizer/{each}", 240, partial(sanitized, machine, each)) for each in SANITIZERS
    ]
