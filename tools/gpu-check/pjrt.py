"""The pjrt backend on JAX's CUDA plugin, or on the library that TPU_LIBRARY_PATH names."""

import importlib.util
import os
from functools import partial
from pathlib import Path

import correctness
from machine import PJRT_SUITE, PLUGINS, Machine
from sections import NotRunError, Section, Shell

PART = "pjrt"
MODULE = PLUGINS / "backend_pjrt.so"
# Else XLA picks its kernels on a GPU by timing them, and some of them add in any order.
SAME_BITS = "--xla_gpu_deterministic_ops=true --xla_gpu_autotune_level=0"


def environment(machine: Machine) -> dict[str, str]:
    if not (MODULE.exists() and PJRT_SUITE.exists()):
        raise NotRunError("it was built without PJRT's header")
    plugins = importlib.util.find_spec("jax_plugins")
    tops = plugins.submodule_search_locations or [] if plugins else []
    found = (str(path) for top in tops for path in Path(top).glob("*/xla_cuda_plugin.so"))
    library = os.environ.get("TPU_LIBRARY_PATH") or max(found, default="")
    if not library:
        raise NotRunError("JAX's CUDA plugin is not installed, and TPU_LIBRARY_PATH is not set")
    flags = f"{SAME_BITS} {os.environ.get('XLA_FLAGS', '')}"
    return machine.environment() | {"TPU_LIBRARY_PATH": library, "XLA_FLAGS": flags}


def conformance(machine: Machine, shell: Shell) -> None:
    shell.run([PJRT_SUITE, MODULE, PLUGINS / "backend_reference.so"], environment(machine))


def resumes(machine: Machine, stop: int, settings: dict[str, object], shell: Shell) -> str:
    own = settings | {"run.backend": PART}
    return correctness.resumes_in(environment(machine), stop, own, shell)


def checks(machine: Machine) -> list[Section]:
    """One at a time: the plugin takes most of the GPU's memory."""
    sections = [Section(f"{PART}/conformance", 120, partial(conformance, machine))]
    for precision in ("fp32", "bf16"):
        work = partial(resumes, machine, 300, correctness.quickstart_settings(precision))
        sections.append(Section(f"{PART}/quickstart/{precision}", 120, work))
    return sections
