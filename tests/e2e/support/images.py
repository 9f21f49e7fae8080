"""Feeds image files to `trainhost data` in a tar shard, and reads what the model would get."""

import io

import numpy as np
import pillow_heif
import torch
from PIL import ExifTags, Image
from torchvision.transforms import functional

from support import batches
from support.formats import tar_file

pillow_heif.register_heif_opener()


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


def photo(kind, orientation, size, endian="<", **options):
    """Noise with that EXIF orientation, which has `size` when it is upright."""
    stored = size[::-1] if 5 <= orientation <= 8 else size
    return encode(noise_picture(*stored), kind, exif=exif_block(orientation, endian), **options)


def exif_block(orientation, endian="<"):
    exif = Image.Exif()
    exif.endian = endian
    exif[ExifTags.Base.Make] = "a tag that comes first"
    if orientation is not None:
        exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()


def opened(file):
    return Image.open(io.BytesIO(file))


def patched(file, after, offset, content):
    at = file.index(after) + offset
    return file[:at] + content + file[at + len(content) :]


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


def assert_as_pillow(host, files, channels=3, references=None, levels=0, **train):
    """No value is further than `levels` from Pillow's."""
    pictures = references or map(opened, files)
    expected = stack(picture.convert({1: "L", 3: "RGB"}[channels]) for picture in pictures)
    actual = load(host, files, channels=channels, **train)
    assert actual.shape == expected.shape
    distances = (actual - expected).abs().amax((1, 2, 3)) * 255
    assert {at: int(x + 0.5) for at, x in enumerate(distances) if x > levels * 1.001} == {}


def run(host, files, *arguments, status=0, **train):
    """What `trainhost data` says on standard error."""
    settings = _settings(host, files, train)
    return batches.read_data(host, *arguments, settings=settings, status=status).stderr
