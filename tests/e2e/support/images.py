"""Feeds image files to `trainhost data` in a tar shard, and reads what the model would get."""

import io

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import functional

from support import batches
from support.formats import tar_file


def noise(*shape, highest=255):
    """In which any wrong pixel or weight shows."""
    values = np.random.default_rng(shape).integers(0, highest, shape, endpoint=True)
    return values.astype(np.uint8 if highest <= 255 else np.uint16)


def noise_picture(height, width, mode="RGB"):
    return Image.fromarray(noise(height, width, 3)).convert(mode)


def encode(picture, kind="PPM", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def stack(images):
    """Pictures or tensors as one batch."""
    return torch.stack(
        [functional.to_tensor(x) if isinstance(x, Image.Image) else x for x in images]
    )


def write_shard(host, files):
    """Every file is called a JPEG, for its name must not matter. Returns the settings."""
    members = (
        (f"image{number}.{field}", content)
        for number, file in enumerate(files)
        for field, content in (("cls", b"0"), ("jpg", file))
    )
    (host.folder / "images.tar").write_bytes(tar_file(members))
    return {
        "run.batch_size": len(files),
        "model.classes": 2,
        "train.plugin": "webdataset",
        "train.source": "images.tar",
    }


def _settings(host, files, train):
    return write_shard(host, files) | {f"train.{key}": value for key, value in train.items()}


def load(host, files, *arguments, **train):
    """The files as one batch [N, C, H, W]. `train` holds keys of [train]."""
    settings = _settings(host, files, train)
    return torch.from_numpy(batches.first_batch(host, *arguments, settings=settings)[0])


def run(host, files, *arguments, status=0, **train):
    """What `trainhost data` says on standard error."""
    settings = _settings(host, files, train)
    return batches.read_data(host, *arguments, settings=settings, status=status).stderr
