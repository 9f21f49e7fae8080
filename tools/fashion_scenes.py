#!/usr/bin/env python3
"""Makes a segmentation data set of Fashion-MNIST, for configs/fashion-unet.ini.

A scene is a few garments, which may overlap, on a noisy ground. Its mask is a palette PNG: 0 for
the ground, and a garment's class plus 1. The shards are WebDataset's. Needs NumPy and Pillow.
"""

import argparse
import gzip
import io
import tarfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Bytes = NDArray[np.uint8]

SIDE = 64
GARMENT = 28
GARMENTS_A_SCENE = 3
DARKEST = 24  # of a garment's pixels; the rest of its square is ground
SCENES_A_SHARD = 1000
PALETTE = [level for k in range(11) for level in (k * 97 % 256, k * 57 % 256, k * 163 % 256)]


def read_garments(folder: Path, split: str) -> tuple[Bytes, Bytes]:
    def read(name: str, header: int) -> Bytes:
        plain = folder / f"{split}-{name}-ubyte"
        packed = plain.with_suffix(".gz")
        content = plain.read_bytes() if plain.exists() else gzip.decompress(packed.read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, GARMENT, GARMENT), read("labels-idx1", 8)


def make_scene(
    images: Bytes, labels: Bytes, random: np.random.Generator
) -> tuple[Image.Image, Image.Image]:
    scene = random.integers(0, 2 * DARKEST, (SIDE, SIDE), np.uint8)
    mask = np.zeros_like(scene)
    for image, label in zip(images, labels, strict=True):
        top, left = random.integers(0, SIDE - GARMENT, 2, endpoint=True)
        place = np.s_[top : top + GARMENT, left : left + GARMENT]
        covered = image >= DARKEST
        scene[place][covered] = image[covered]
        mask[place][covered] = label + 1
    classes = Image.fromarray(mask)
    classes.putpalette(PALETTE)
    return Image.fromarray(scene), classes


def add_picture(tar: tarfile.TarFile, name: str, picture: Image.Image) -> None:
    file = io.BytesIO()
    picture.save(file, "PNG")
    header = tarfile.TarInfo(name)
    header.size = file.tell()
    file.seek(0)
    tar.addfile(header, file)


def write_split(folder: Path, name: str, images: Bytes, labels: Bytes) -> None:
    random = np.random.default_rng(list(name.encode()))
    count = len(images) // GARMENTS_A_SCENE
    for shard, first in enumerate(range(0, count, SCENES_A_SHARD)):
        with tarfile.open(folder / f"{name}-{shard:03}.tar", "w") as tar:
            for number in range(first, min(first + SCENES_A_SHARD, count)):
                own = np.s_[number * GARMENTS_A_SCENE : (number + 1) * GARMENTS_A_SCENE]
                scene, mask = make_scene(images[own], labels[own], random)
                add_picture(tar, f"{number:05}.png", scene)
                add_picture(tar, f"{number:05}.mask.png", mask)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the shards")
    parser.add_argument("--source", type=Path, default="/usr/share/datasets/fashion-mnist")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for name, split in ("train", "train"), ("test", "t10k"):
        write_split(given.folder, name, *read_garments(given.source, split))


if __name__ == "__main__":
    main()
