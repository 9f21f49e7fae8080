"""What the tests of `text` and `tokens` share."""

import numpy as np

RUN = """
[run]
duration = 8ba
batch_size = 4
backend = reference
loggers = jsonl
[model]
plugin = lstm_lm
embedding_dim = 4
hidden_dim = 4
[train]
block = 8
shard_tokens = 256
"""


def assert_blocks(found, ids, block):
    """`found` is what Reader.read gives."""
    ids = np.asarray(ids)
    count = (len(ids) - 1) // block
    assert found[0] == [str(row) for row in range(count)]
    np.testing.assert_array_equal(found[1], ids[: count * block].reshape(count, block))
    np.testing.assert_array_equal(found[2], ids[1 : count * block + 1].reshape(count, block))


def bytes_asked(server, name):
    """Of the file `name`, by ranges, since the last call."""
    ranges = [each.headers.get("Range") for each in server.requests if each.path.endswith(name)]
    server.requests.clear()
    ends = [each.removeprefix("bytes=").split("-") for each in ranges]
    return sum(int(last) + 1 - int(first) for first, last in ends)
