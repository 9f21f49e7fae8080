"""What `data`, training and `eval` say of the classes."""

from collections import Counter

import pytest
from support import tiny_shards
from support.formats import PIXELS, Reader, image_file
from support.host import warnings_in
from torchvision.datasets import ImageFolder

pytestmark = pytest.mark.sanitized


def folders(host, counts):
    data = Reader(host, "imagefolder")
    for name, count in counts.items():
        for number in range(count):
            data.write(f"{name}/{number}.png", image_file(PIXELS[0]))
    return data


def test_the_classes_are_shown_with_their_counts(host):
    data = folders(host, {"dog": 70, "cat": 1, "ant": 3})
    theirs = ImageFolder(data.folder)
    shown = ", ".join(f"{theirs.classes[k]} ({n})" for k, n in Counter(theirs.targets).items())
    assert f"\nclasses    3\ncounts     {shown}\n" in data.run("data").stdout
    assert f"with their samples: {shown}\n" in data.run().stderr


def test_many_classes_are_shown_briefly(host):
    data = folders(host, {f"c{n:02}": {17: 1, 23: 5}.get(n, 2) for n in range(30)})
    shown = "c04 (2) and 25 more; the smallest is c17 (1), the largest c23 (5)\n"
    assert shown in data.run("data").stdout


def test_shards_are_counted_where_all_have_been_read(host):
    tiny_shards.write_shards(host, [4, 0, 4, 4], label=lambda number: 2 * (number < 5))
    shown = "0 (7), 1 (0), 2 (5)\n"
    assert shown in host.run("data", "-c", "run.ini").stdout
    assert shown in host.run("-c", "run.ini").stderr
    unread = {"train.source": "shards/00{0,2,3}.tar", "train.shard_samples": 4, "run.name": "b"}
    assert "the classes of" not in host.run("-c", "run.ini", settings=unread).stderr


def test_numbers_out_of_order_keep_torchvisions_numbering_and_are_warned_of(host):
    data = folders(host, dict.fromkeys(map(str, range(12)), 1))
    theirs = ImageFolder(data.folder)
    assert data.read()[2].tolist() == theirs.targets
    for command in ["data"], [], ["eval"]:
        (warning,) = warnings_in(data.run(*command, eval__source="data").stderr)
        assert f'not in numeric order: "10" is class {theirs.class_to_idx["10"]}' in warning


@pytest.mark.parametrize("names", [["1", "2", "9"], ["02", "10"], ["10", "2a"]])
def test_numbers_in_order_are_not(host, names):
    assert warnings_in(folders(host, dict.fromkeys(names, 1)).run("data").stderr) == []
