"""An epoch of a Parquet file's text with `datasets` and `tokenizers`, as text.py describes it.

datasets_text.py FILE TOKENIZER END_TOKEN BLOCK BATCH_SIZE PROCESSES ROWS prints the seconds, the
number of samples and the first sample's ids, as JSON. `map` takes ROWS rows at a time.
"""

import itertools
import json
import sys
import time
from typing import Any

import datasets  # type: ignore[import-not-found]
import numpy
import pyarrow  # type: ignore[import-untyped]
import pyarrow.parquet  # type: ignore[import-untyped]
from tokenizers import Tokenizer

FILE, TOKENIZER = sys.argv[1], Tokenizer.from_file(sys.argv[2])
END = TOKENIZER.token_to_id(sys.argv[3])
BLOCK, BATCH_SIZE, PROCESSES, ROWS = map(int, sys.argv[4:])


def pack(texts: list[str]) -> Any:  # noqa: ANN401
    """It drops the ids after the last whole block, as transformers' own examples do."""
    rows = ([*each.ids, END] for each in TOKENIZER.encode_batch_fast(texts))
    ids = numpy.fromiter(itertools.chain.from_iterable(rows), numpy.int32)
    blocks = pyarrow.FixedSizeListArray.from_arrays(ids[: len(ids) // BLOCK * BLOCK], BLOCK)
    return pyarrow.table({"ids": blocks})


def main() -> None:
    datasets.disable_progress_bars()
    datasets.disable_caching()
    start = time.perf_counter()
    rows = datasets.Dataset(pyarrow.parquet.read_table(FILE), fingerprint="rows")
    blocks = rows.map(
        pack,
        input_columns="text",
        remove_columns="text",
        batched=True,
        batch_size=ROWS,
        num_proc=PROCESSES or None,
        keep_in_memory=True,
        new_fingerprint="blocks",
    )
    shuffled = blocks.shuffle(seed=0, keep_in_memory=True).with_format("numpy")
    samples = sum(len(batch["ids"]) for batch in shuffled.iter(BATCH_SIZE))
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "samples": samples, "first": blocks[0]["ids"]}))


if __name__ == "__main__":
    main()
