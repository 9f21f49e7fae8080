"""mosaicml-streaming, which imports `transformers` only for tokenizing. That is slow, so it gets a
stand-in while it is imported; other tests need the real one."""

import sys
from unittest import mock

PARTS = (
    "",
    ".feature_extraction_utils",
    ".tokenization_utils_base",
    ".models.auto.tokenization_auto",
)
STAND_INS = {f"transformers{part}": mock.Mock() for part in PARTS}
REAL = {name: sys.modules[name] for name in STAND_INS if name in sys.modules}

sys.modules.update(STAND_INS)
from streaming import LocalDataset, MDSWriter  # noqa: E402
from streaming.base.hashing import get_hashes  # noqa: E402
from streaming.base.util import merge_index  # noqa: E402

for name in STAND_INS:
    del sys.modules[name]
sys.modules.update(REAL)

__all__ = ["LocalDataset", "MDSWriter", "get_hashes", "merge_index"]
