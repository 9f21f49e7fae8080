"""mosaicml-streaming, which imports `transformers` only for tokenizing: no test uses that."""

import sys
from unittest import mock

for unused in (
    "",
    ".feature_extraction_utils",
    ".tokenization_utils_base",
    ".models.auto.tokenization_auto",
):
    sys.modules["transformers" + unused] = mock.Mock()
from streaming import LocalDataset, MDSWriter  # noqa: E402
from streaming.base.hashing import get_hashes  # noqa: E402
from streaming.base.util import merge_index  # noqa: E402

__all__ = ["LocalDataset", "MDSWriter", "get_hashes", "merge_index"]
