"""trainhost's samples for a workload: Fashion-MNIST, or generated files. It needs no package."""

import io
import random
import struct
import tarfile
import zlib
from array import array
from pathlib import Path

import harness
from workloads import DATA_SIDE, Images, Scenes, Text, Tokens, Workload

MOST_SCENES = 1024  # a longer run repeats them

Section = dict[str, object]


def fashion(images: Images) -> Section:
    resize = {} if images.side == DATA_SIDE else {"transforms": f"resize({images.side})"}
    source = harness.FASHION_MNIST
    return {"plugin": "mnist", "source": source, "channels": images.channels, **resize}


def png(pixels: bytes, side: int) -> bytes:
    """A square of grey or RGB pixels."""

    def chunk(content: bytes) -> bytes:
        return struct.pack(f">I{len(content)}sI", len(content) - 4, content, zlib.crc32(content))

    width = len(pixels) // side
    rows = b"".join(b"\0" + pixels[at : at + width] for at in range(0, len(pixels), width))
    header = struct.pack(">4sII5B", b"IHDR", side, side, 8, 0 if width == side else 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, (header, b"IDAT" + zlib.compress(rows), b"IEND"))
    )


def scenes(data: Scenes, count: int, classes: int, folder: Path) -> Section:
    chance, path = random.Random(0), folder / "scenes.tar"
    with tarfile.open(path, "w") as shard:
        for key in range(min(count, MOST_SCENES)):
            image = chance.randbytes(data.channels * data.side**2)
            mask = bytes(level % classes for level in image[:: data.channels])
            for name, pixels in (("png", image), ("mask.png", mask)):
                member, file = tarfile.TarInfo(f"{key}.{name}"), png(pixels, data.side)
                member.size = len(file)
                shard.addfile(member, io.BytesIO(file))
    return {"plugin": "webdataset", "source": path, "channels": data.channels}


def tokens(data: Tokens, count: int, folder: Path) -> Section:
    path = folder / "tokens.bin"
    path.write_bytes(array("H", data.ids(count)).tobytes())
    return {"plugin": "tokens", "source": path, "vocabulary": data.vocabulary, "block": data.block}


def words(data: Text, count: int, folder: Path) -> Section:
    spelling = {0: "<unk>", 1: "\n"}  # the end of a line is the word <eos>
    path = folder / "words.txt"
    path.write_text(" ".join(spelling.get(word, f"w{word}") for word in data.ids(count)))
    return {"plugin": "wikitext", "source": path, "block": data.block, "shuffle": "false"}


def sections(workload: Workload, steps: int, folder: Path) -> harness.Config:
    """[train], and [task] where it is not the model's own. Any file is written into `folder`."""
    data, count = workload.data, steps * workload.batch_size
    if isinstance(data, Scenes):
        train = scenes(data, count, workload.classes, folder)
        return {"train": train, "task": {"plugin": "segmentation"}}
    if isinstance(data, Images):
        return {"train": fashion(data)}
    if isinstance(data, Tokens):
        return {"train": tokens(data, count, folder)}
    return {"train": words(data, count, folder)}
