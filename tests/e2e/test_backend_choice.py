"""What `backend = auto` takes, and when it refuses to train on the CPU."""

import re
import shutil
import subprocess

import pytest
from support import emulation
from support.emulation import EMULATED, needs_no_driver
from support.pjrt import LIBRARY, needs_pjrt

REFUSAL = "this machine has an NVIDIA GPU, but it cannot be used"
WAY_ROUND = "[run] backend = cpu"
H100, NVSWITCH, INTEL_GPU = ("0x10de", "0x030200"), ("0x10de", "0x068000"), ("0x8086", "0x030000")
TPU_V5E, GOOGLES_NETWORK_CARD = ("0x1ae0", "0x0063"), ("0x1ae0", "0x0042")


def with_pci(run, *devices):
    """Options for a start on a machine that has these devices and no others: each a vendor, and
    a class or a device id."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("no mount namespaces")
    for number, (vendor, kind) in enumerate(devices):
        run.host.write(f"pci/0000:00:0{number}.0/vendor", f"{vendor}\n")
        run.host.write(
            f"pci/0000:00:0{number}.0/{'class' if len(kind) > 6 else 'device'}", f"{kind}\n"
        )
    run.host.env.pop("CUDA_VISIBLE_DEVICES", None)
    script = 'mount --bind pci /sys/bus/pci/devices && exec "$@"'
    return {"wrapper": ["unshare", "--mount", "sh", "-c", script, "sh"]}


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        ({"EMULATED_CAPABILITY": "70"}, "has compute capability 7.0, and this build needs"),
        ({"EMULATED_DRIVER": "11080"}, "the NVIDIA driver is too old for CUDA"),
    ],
)
def test_a_gpu_that_cannot_work_stops_training(gpu, machine, reason):
    assert reason in gpu.refusal({"run.backend": "cuda"}, env=machine)
    for said in (gpu.refusal(env=machine), gpu.command("check", env=machine, status=2).stderr):
        assert REFUSAL in said
        assert reason in said
        assert WAY_ROUND in said
    gpu.train({"run.backend": "cpu"}, env=machine)
    said = gpu.command("eval", env=machine).stderr
    assert "warning: using the CPU, since the GPU cannot be used" in said


def test_a_gpu_whose_libraries_are_missing_stops_training(gpu):
    (gpu.folder / "front").mkdir()
    shutil.copy(EMULATED / "backend_cuda.so", gpu.folder / "front")
    said = gpu.refusal(env={"TRAINHOST_PLUGIN_PATH": "front"})
    assert REFUSAL in said
    assert "cannot open shared object file" in said


def test_a_gpu_that_its_driver_does_not_see_stops_training(gpu):
    blind = {"EMULATED_GPUS": "0", "CUDA_VISIBLE_DEVICES": "3"}
    said = gpu.refusal(env=blind, **with_pci(gpu, INTEL_GPU, H100))
    assert "the NVIDIA driver sees no GPU; CUDA_VISIBLE_DEVICES is 3" in said


@pytest.mark.skipif(emulation.has_driver(), reason="needs a machine without a driver")
class TestWithoutADriver:
    def test_a_gpu_stops_training(self, run):
        """Also where trainhost was built without the backend."""
        said = run.refusal(**with_pci(run, H100))
        assert re.search(f"{REFUSAL}: (there is no NVIDIA driver|the backend cuda is not)", said)

    @pytest.mark.parametrize(
        "told",
        [
            {"CUDA_VISIBLE_DEVICES": ""},
            {"CUDA_VISIBLE_DEVICES": "-1"},
            {"NVIDIA_VISIBLE_DEVICES": "void"},
        ],
    )
    def test_a_hidden_gpu_does_not(self, run, told):
        assert "backend = auto chose cpu" in run.train(env=told, **with_pci(run, H100)).stderr

    def test_other_devices_do_not(self, run):
        said = run.train(**with_pci(run, INTEL_GPU, NVSWITCH, GOOGLES_NETWORK_CARD)).stderr
        assert "backend = auto chose cpu: this machine has no NVIDIA GPU" in said


def test_a_working_gpu_that_is_hidden_is_left_alone(gpu):
    said = gpu.train(env={"CUDA_VISIBLE_DEVICES": ""}).stderr
    assert "backend = auto chose cpu: CUDA_VISIBLE_DEVICES hides any GPU" in said


@needs_no_driver
def test_without_a_driver_auto_maps_none_of_nvidias_libraries(run):
    assert "there is no NVIDIA driver" in run.refusal({"run.backend": "cuda"})
    trace = {"LD_DEBUG": "files"}
    said = run.train(env=trace, **with_pci(run, INTEL_GPU)).stderr
    for loaded in (said, run.host.run("plugins", env=trace).stderr):
        assert "backend_cuda.so" in loaded
        assert not any(name in loaded for name in ("libcudart", "libcublas", "libcudnn", "libnccl"))


@needs_pjrt
def test_a_tpu_is_taken_with_the_library_that_pip_has_installed(run):
    """XLA's CPU plugin stands in for libtpu."""
    machine = with_pci(run, GOOGLES_NETWORK_CARD, TPU_V5E)
    settings = {"model.plugin": "mlp", "run.duration": "1ba", "eval.batches": 1}
    said = run.refusal(settings, **machine)
    assert "pip install libtpu" in said
    assert WAY_ROUND in said
    installed = run.folder / ".local/lib/python3.11/site-packages/libtpu/libtpu.so"
    installed.parent.mkdir(parents=True)
    installed.symlink_to(LIBRARY)
    said = run.train(settings, **machine).stderr
    assert "backend = auto chose pjrt: a TPU was found" in said
    assert "4 devices" in said
