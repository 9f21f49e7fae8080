"""WebDataset shards of small noise images, whose keys count up from 0."""

import itertools
import random

from support.formats import tar_file

CONFIG = """\
[run]
duration = 2ep
batch_size = 8
log_every = 1ba
loggers = jsonl
[model]
plugin = mlp
hidden = 8
classes = 10
[optimizer]
plugin = sgd
lr = 0.05
momentum = 0.9
[train]
plugin = webdataset
source = shards
"""


def image(number, side):
    return b"P6 %d %d 255\n" % (side, side) + random.Random(number).randbytes(3 * side * side)


def spoiling(*bad):
    """In place of `image`: the samples of these numbers cannot be decoded."""
    return lambda number, side: b"P6 no" if number in bad else image(number, side)


def make_shards(sizes, side=4, label=lambda number: number % 10, pixels=image):
    """Name to content."""
    numbers = itertools.count()
    return {
        f"{index:03}.tar": tar_file(
            member
            for n in itertools.islice(numbers, size)
            for member in ((f"{n}.ppm", pixels(n, side)), (f"{n}.cls", b"%d" % label(n)))
        )
        for index, size in enumerate(sizes)
    }


def write_shards(host, sizes, **options):
    """Also writes run.ini."""
    host.write("run.ini", CONFIG)
    (host.folder / "shards").mkdir(exist_ok=True)
    for name, content in make_shards(sizes, **options).items():
        (host.folder / "shards" / name).write_bytes(content)


def serve_shards(web, sizes, **options):
    """Returns their source."""
    for name, content in make_shards(sizes, **options).items():
        web.write(f"{web.url}/{name}", content)
    return f"{web.url}/{{000..{len(sizes) - 1:03}}}.tar"


def keys(host, settings=None, epoch=0):
    result = host.run("data", "-c", "run.ini", "--keys", "--epoch", epoch, settings=settings)
    return [int(line) for line in result.stdout.splitlines()]
