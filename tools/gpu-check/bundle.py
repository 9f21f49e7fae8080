"""Packs what the check needs for a machine that has no network and no development packages."""

import gzip
import lzma
import re
import shutil
import struct
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import peer
from machine import BUILD, PJRT_SUITE, PLUGINS, SUITE

MOST_BYTES = 30 * 2**20
SAMPLES = {"train": 12288, "t10k": 2500}  # of Fashion-MNIST; the first is whole batches of 2,048

# The first three are for a backend that has to be compiled there.
SOURCES = (
    *("sdk", "plugins/backends/cuda", "plugins/collectives/nccl", "configs/quickstart.ini"),
    *("tools/environment.sh", "tools/gpu-check.sh", "tools/gpu-check", "tools/bench/*.py"),
)
MODULES = (
    *("backend_*", "collective_nccl", "cuda/*", "model_*", "optimizer_*", "schedule_*"),
    *("dataset_mnist", "dataset_wikitext", "dataset_tokens", "dataset_webdataset", "transform_*"),
    *("logger_console", "logger_file", "logger_jsonl", "logger_tensorboard", "task_*"),
    "store_file",
)
# A machine with a compiler has these, and its own suit its glibc.
SYSTEM_LIBRARIES = r"lib(c|m|dl|pthread|rt|gcc_s|gomp|stdc\+\+)\.so"


def copy(paths: list[Path], base: Path, into: Path) -> None:
    for path in paths:
        target = into / path.relative_to(base)
        target.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            shutil.copytree(path, target, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(path, target, follow_symlinks=False)


def libraries_of(programs: list[Path]) -> dict[str, Path]:
    """With tcmalloc, which PyTorch needs to be at its best."""
    listed = harness.output_of(["ldd", *programs], {"LD_PRELOAD": peer.TCMALLOC or ""})
    paths = re.findall(r"=> (/\S+)", listed)
    return {Path(p).name: Path(p) for p in paths if not re.match(SYSTEM_LIBRARIES, Path(p).name)}


def pack_libraries(libraries: dict[str, Path], into: Path) -> None:
    """xz makes them half as large as the bundle's own gzip would."""
    into.mkdir()

    def pack(name: str) -> None:
        (into / f"{name}.xz").write_bytes(lzma.compress(libraries[name].read_bytes(), preset=3))

    with ThreadPoolExecutor(harness.CORES) as threads:
        list(threads.map(pack, libraries))


def write_first_samples(into: Path) -> None:
    into.mkdir()
    for split, count in SAMPLES.items():
        for kind, header_bytes, sample_bytes in (
            ("images-idx3", 16, 28 * 28),
            ("labels-idx1", 8, 1),
        ):
            name = f"{split}-{kind}-ubyte.gz"
            with gzip.open(harness.FASHION_MNIST / name) as file:
                header, samples = file.read(header_bytes), file.read(count * sample_bytes)
            header = header[:4] + struct.pack(">I", len(samples) // sample_bytes) + header[8:]
            (into / name).write_bytes(gzip.compress(header + samples, 6))


def make(file: Path) -> None:
    if not SUITE.exists():
        sys.exit(f"{BUILD} lacks the C tests: install libcmocka-dev, and build again")
    modules = sorted(path for pattern in MODULES for path in PLUGINS.glob(f"{pattern}.so"))
    programs = [harness.BINARY, SUITE, *modules, *[PJRT_SUITE] * PJRT_SUITE.exists()]
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch)
        copy(
            [path for pattern in SOURCES for path in harness.ROOT.glob(pattern)], harness.ROOT, top
        )
        copy(programs, BUILD, top / "build")
        own = [path for path in programs if path.parent.name != "cuda"]  # NVIDIA's stay behind
        pack_libraries(libraries_of(own), top / "libraries")
        write_first_samples(top / "data")
        top.chmod(0o755)
        with tarfile.open(file, "w:gz", compresslevel=6) as archive:
            archive.add(top, "gpu-check")
    size = file.stat().st_size
    print(f"Wrote {file} ({size / 2**20:.1f} MiB)")
    if size >= MOST_BYTES:
        sys.exit(f"That is not under {MOST_BYTES >> 20} MiB")
