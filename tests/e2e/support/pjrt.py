"""XLA's CPU plugin, on which the pjrt backend is tested."""

import os
from pathlib import Path

import pytest

from support.host import BUILD

FOLDER = Path(os.environ.get("TRAINHOST_PJRT", Path.home() / ".cache/trainhost/pjrt"))
LIBRARY = FOLDER / "xla_cpu_pjrt.so"

needs_pjrt = pytest.mark.skipif(
    not (LIBRARY.exists() and (BUILD / "lib/trainhost/backend_pjrt.so").exists()),
    reason="run tools/install-deps.sh pjrt, and build again",
)


def on_devices(count=1):
    return {"run.backend": "pjrt", "backend.pjrt.library": LIBRARY, "backend.pjrt.devices": count}
