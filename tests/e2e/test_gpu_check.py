"""tools/gpu-check.sh, on the emulated GPU and without one."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import correctness
import gpu_speed
import pytest
from machine import toolkit_folders
from support import emulation
from support.emulation import EMULATED, needs_nccl, needs_no_driver
from support.host import BUILD, ROOT, wait_until
from support.pjrt import needs_pjrt

SCRIPT = ROOT / "tools/gpu-check.sh"

# Answers as PyTorch would on a GPU, with made-up times.
STAND_IN = """\
import json, sys
if "-c" not in sys.argv:
    print("{}", flush=True)
    for order in map(str.strip, sys.stdin):
        ms = {"eager": 9000, "compiled": 7000}.get(order)
        print(json.dumps({order: ms + 1000, f"{order}, graph": ms} if ms else {}), flush=True)
"""


class Check:
    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | emulation.ENVIRONMENT | {"TMPDIR": str(folder), "MARK": str(folder)}
        self.script = SCRIPT

    def run(self, *words, status, env=None):
        """Returns each section's verdict."""
        done = subprocess.run(
            [self.script, "run", "report.md", *map(str, words)],
            cwd=self.folder,
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
        )
        self.said = done.stdout + done.stderr
        assert done.returncode == status, self.said
        wait_until(lambda: not self.survivors())
        return dict(re.findall(r"^([\w/, -]+): (passed|failed|timed out|not run)", self.said, re.M))

    def survivors(self):
        def is_ours(path):
            try:
                return f"MARK={self.folder}\0".encode() in path.read_bytes()
            except OSError:
                return False

        return list(filter(is_ours, Path("/proc").glob("[0-9]*/environ")))

    def read(self, name):
        return (self.folder / name).read_text()

    def program(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)
        return self.folder / name


@pytest.fixture
def check(tmp_path):
    emulation.skip_unless_built()
    return Check(tmp_path)


@needs_nccl
def test_a_section_that_hangs_times_out_and_the_rest_run(check):
    check.program("compute-sanitizer", '#!/bin/sh\necho "sanitizing with $*"\n')
    machine = {"EMULATED_HANG": "1", "PATH": f"{check.folder}:{os.environ['PATH']}"}
    parts = ("sanitizer/memcheck/bf16", "conformance/nccl")
    verdicts = check.run(*parts, "--limit", 5, status=1, env=machine)
    assert list(verdicts.items()) == [
        ("backend", "passed"),
        ("conformance/nccl", "timed out"),
        ("sanitizer/memcheck/bf16", "passed"),
    ]
    assert "built beforehand" in check.said
    assert "FAILED: 2 passed, 1 timed out" in check.read("report.md")
    assert "sanitizing with --tool memcheck" in check.read("report.md.log")


@needs_nccl
def test_the_deadline_ends_all_and_a_second_call_goes_on(check):
    parts = ("conformance/nccl", "cores/lstm", "--at-once", 1)
    verdicts = check.run(*parts, "--deadline", 6, status=75, env={"EMULATED_HANG": "1"})
    assert verdicts.pop("backend") == "passed"
    assert verdicts.pop("conformance/nccl") == "timed out"
    assert set(verdicts.values()) == {"not run"}
    following = shlex.split(re.search("To go on: (.*)", check.said)[1])
    assert following == [str(SCRIPT), "run", "report-rest.md", "conformance/nccl", "cores/lstm"]


def test_wrong_arithmetic_fails_with_its_log(check):
    verdicts = check.run("quickstart/bf16", status=1, env={"EMULATED_FAULT": "1"})
    assert verdicts["quickstart/bf16"] == "failed"
    assert "it does not compute this model as the processor does" in check.read("report.md")


def test_timings_come_in_order_and_are_compared(check):
    python = check.program("python", f"#!{sys.executable}\n{STAND_IN}")
    verdicts = check.run("speed/lstm/bf16", "--steps", 5, "--python", python, status=0)
    assert [title.partition(", ")[2] for title in verdicts] == [
        *("", "trainhost", "PyTorch starts", "PyTorch", "PyTorch compiles", "PyTorch compiled")
    ]
    row = next(line for line in check.read("report.md").splitlines() if line.startswith("| lstm"))
    ours, _, *theirs, ratio = map(float, row.strip("| ").split("|")[2:])
    assert theirs == [10000, 9000, 8000, 7000]
    assert ratio == pytest.approx(7000 / ours, abs=0.01)


def test_a_model_that_cannot_be_exported_is_not_timed(check):
    python = check.program("python", "#!/bin/sh\nexit 1\n")
    verdicts = check.run("speed/unet", "--python", python, status=0)
    assert (
        verdicts["speed/unet/bf16, export"] == verdicts["speed/unet/bf16, trainhost"] == "not run"
    )


def test_a_stretch_of_steps_is_weighed_across_an_epochs_edge():
    def row(step, ms):
        return {"step": step, "train/samples_per_second": 8000 / ms, "train/data_wait_ms": ms / 10}

    rows = [row(4, 900), *(r for end in (8, 12, 16) for r in (row(end - 3, 10), row(end, 2)))]
    rows += [row(20, 1), row(24, 50)]
    assert gpu_speed.means_by_window(rows, 8, 4) == pytest.approx([4, 0.4])


def test_the_sanitizers_filter_takes_every_kernel_of_ours(check):
    module = (EMULATED / "cuda/backend.so").read_bytes()
    kernels = {name.decode() for name in re.findall(rb"\0_ZL?(\d+[a-z_]+_kernel)", module)}
    assert len(kernels) > 20
    assert {f"_Z{name}" for name in kernels} == set(correctness.own_kernels())


def test_a_backend_that_does_not_load_is_compiled_for_the_gpu_at_hand(check):
    """A script stands in for the compiling, which takes a minute."""
    (check.folder / "front").mkdir()
    shutil.copy(EMULATED / "backend_cuda.so", check.folder / "front")
    check.program("nvidia-smi", "#!/bin/sh\necho 8.9\n")
    building = f'mkdir -p "$2/lib" && ln -s {EMULATED} "$2/lib/trainhost"'
    check.program("cmake", f'#!/bin/sh\n[ "$1" != --build ] || {{ {building}; }}\n')
    machine = {"TRAINHOST_PLUGIN_PATH": "front", "PATH": f"{check.folder}:{os.environ['PATH']}"}
    assert check.run("conformance/tf32", status=0, env=machine)["conformance/tf32"] == "passed"
    assert "compiled here" in check.said
    assert "-DCMAKE_CUDA_ARCHITECTURES=89" in check.read("report.md.log")


@pytest.fixture
def toolkit():
    cache = (BUILD / "CMakeCache.txt").read_text()
    return Path(re.search("CUDAToolkit_BIN_DIR:PATH=(.*)", cache)[1]).resolve().parent


def test_the_toolkit_is_found_behind_a_script(check, toolkit, monkeypatch):
    check.program("nvcc", f'#!/bin/sh\nexec {toolkit}/bin/nvcc "$@"\n')
    monkeypatch.setenv("PATH", f"{check.folder}:{os.environ['PATH']}")
    assert toolkit_folders() == [toolkit]


def test_the_plugins_configure_alone_and_by_default_have_code_for_blackwell(check, toolkit):
    folders = ["-S", ROOT / "tools/gpu-check", "-B", check.folder]
    subprocess.run(["cmake", *folders, f"-DCUDAToolkit_ROOT={toolkit}"], check=True)
    offered = subprocess.check_output([toolkit / "bin/nvcc", "--list-gpu-code"], text=True)
    chosen = re.search("CMAKE_CUDA_ARCHITECTURES:STRING=(.*)", check.read("CMakeCache.txt"))[1]
    assert ("100-real;120-real" in chosen) == ("sm_120" in offered)


@needs_pjrt
def test_the_pjrt_part_finds_jaxs_plugin_and_needs_no_cuda_backend(tmp_path):
    check = Check(tmp_path)
    part = "pjrt/quickstart/fp32"
    assert check.run(part, status=0) == {part: "not run"}
    plugin = tmp_path / "jax_plugins/xla_cuda12/xla_cuda_plugin.so"
    plugin.parent.mkdir(parents=True)
    plugin.touch()
    assert check.run(part, status=1, env={"PYTHONPATH": str(tmp_path)}) == {part: "failed"}
    assert f"{plugin}: file too short" in check.read("report.md")


def test_a_misspelt_part_is_refused(check):
    assert not check.run("modles", status=2)
    assert "models/resnet50/fp32" in check.said


@needs_no_driver
def test_the_bundle_is_small_and_works_and_says_when_there_is_no_gpu(check):
    bundle = check.folder / "gpu-check.tar.gz"
    subprocess.run([SCRIPT, "bundle", bundle], check=True)
    assert bundle.stat().st_size < 30 * 2**20
    with tarfile.open(bundle) as archive:
        assert "gpu-check/build/lib/trainhost/cuda/backend.so" in archive.getnames()
    subprocess.run(["tar", "xzf", bundle], cwd=check.folder, check=True)
    check.script = check.folder / "gpu-check/tools/gpu-check.sh"

    verdicts = check.run(status=1, env={"TRAINHOST_PLUGIN_PATH": ""})
    assert verdicts.pop("backend") == "failed"
    assert set(verdicts.values()) == {"not run"}
    assert "this machine has no GPU that works: there is no NVIDIA driver" in check.said

    check.run("cores/lstm/1", "--python", sys.executable, status=0)
    assert re.search(r"\| lstm +\| 1 +\| [\d.]+ +\| [\d.]+ +\| fused, tcmalloc", check.said)
    assert str(BUILD / "bin") not in check.read("report.md.log")
