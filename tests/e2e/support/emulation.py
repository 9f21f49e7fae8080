"""The emulated GPU of tests/emulation."""

import ctypes

import pytest

from support.host import BUILD

EMULATED = BUILD / "emulated-gpu"
ENVIRONMENT = {
    "TRAINHOST_PLUGIN_PATH": str(EMULATED),
    "CUDA_VISIBLE_DEVICES": "0,1",
    "OPENBLAS_NUM_THREADS": "1",
}


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def skip_unless_built():
    if not (EMULATED / "backend_cuda.so").exists():
        pytest.skip("built without the CUDA toolkit")


needs_nccl = pytest.mark.skipif(
    not (EMULATED / "collective_nccl.so").exists(), reason="built without NCCL"
)
needs_no_driver = pytest.mark.skipif(
    not (BUILD / "lib/trainhost/backend_cuda.so").exists() or has_driver(),
    reason="needs the real plugin on a machine without a driver",
)
