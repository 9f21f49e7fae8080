"""Finds the real data sets and the pretrained weights, which are not part of the repository."""

import os
from pathlib import Path

import pytest

from support.host import ROOT


def _present(path, remedy):
    """Where the path is absent the test is skipped, or fails in CI."""
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{path} is absent; {remedy}")
    return path.resolve()


def real_data(name) -> Path:
    """The file or folder `name`."""
    folder = Path(os.environ.get("TRAINHOST_TEST_DATA", ROOT.parent / "shared" / "data"))
    return _present(folder / name, f"set TRAINHOST_TEST_DATA to the folder that holds {name}")


def pretrained(name, file="model.safetensors") -> Path:
    """A file of the model `name`."""
    folder = Path(os.environ.get("TRAINHOST_PRETRAINED", "~/.cache/trainhost/pretrained"))
    path = folder.expanduser() / name / file
    return _present(path, "tools/install-deps.sh fetches it")
