"""A pytest plugin that keeps the workers lean in time, memory and disk."""

import ctypes
import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

LIBC = ctypes.CDLL(None)
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imports make a million lasting objects, which the garbage collector need not visit."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def _share_the_cores():
    if torch := sys.modules.get("torch"):
        workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
        torch.set_num_threads(max(1, torch.get_num_threads() // workers))


@pytest.fixture(scope="module", autouse=True)
def _reuse_memory():
    """Otherwise each large tensor is mapped anew, and its page faults outlast its arithmetic."""
    LIBC.mallopt(M_MMAP_MAX, 0)
    LIBC.mallopt(M_TRIM_THRESHOLD, -1)
    yield
    LIBC.malloc_trim(0)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Removes the large files of a test that has passed. Together they take over 10 GB."""
    report = yield
    if report.when == "call" and report.passed and "tmp_path" in item.funcargs:
        for folder, _, names in os.walk(item.funcargs["tmp_path"]):
            for file in (Path(folder, name) for name in names):
                with suppress(OSError):
                    if file.lstat().st_size > 2**20:
                        file.unlink()
    return report
