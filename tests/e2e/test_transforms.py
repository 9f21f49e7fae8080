"""`resize`, `center_crop` and `normalize`, judged by Pillow and torchvision."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import idx
from support.batches import first_batch, read_data
from support.images import encode, load, noise_picture, stack
from torchvision.transforms import functional

pytestmark = pytest.mark.sanitized

MEAN = [0.485, 0.456, 0.406]
STD = [0.229, 0.224, 0.225]
NORMALIZE = f"normalize(mean={MEAN}, std={STD})"

SIZES = [
    ((28, 28), [224, 224]),
    ((28, 28), 28),
    ((37, 53), 20),
    ((53, 37), 64),
    ((97, 61), [13, 17]),
    ((97, 61), [90, 7]),
    ((40, 20), [20, 10]),  # the last shape at which Pillow starts with the width
    ((41, 20), [20, 10]),
    ((9, 500), [31, 700]),
    ((300, 11), [7, 400]),
    ((30, 20), [30, 9]),
    ((30, 20), [45, 20]),
    ((1, 1), [5, 3]),
    ((211, 199), [1, 1]),
]


def write_images(host, shape):
    """Noise, in which any wrong weight shows, and white, which must not overflow."""
    images = np.random.default_rng(shape).integers(0, 256, (3, *shape), dtype=np.uint8)
    images[-1] = 255
    idx.write_split(host.folder / "data", "train", images, np.zeros(len(images)))
    return images


def transformed(host, transforms, channels):
    settings = {"train.transforms": transforms, "train.channels": channels}
    return torch.from_numpy(first_batch(host, settings=settings)[0])


def to_tensor(images, channels, size=None):
    pictures = [Image.fromarray(image).convert("RGB" if channels == 3 else "L") for image in images]
    if size:
        pictures = [functional.resize(picture, size) for picture in pictures]
    return stack(pictures)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("shape", "size"), SIZES, ids=str)
def test_resizing_bytes_equals_pillow(host, shape, size, channels):
    expected = to_tensor(write_images(host, shape), channels, size)
    assert torch.equal(transformed(host, f"resize({size})", channels), expected)


@pytest.mark.parametrize(("shape", "size"), SIZES, ids=str)
def test_resizing_colours_equals_pillow(host, shape, size):
    picture = noise_picture(*shape)
    actual = load(host, [encode(picture)], transforms=f"resize({size})")
    assert torch.equal(actual, stack([functional.resize(picture, size)]))


@pytest.mark.parametrize(("shape", "size"), SIZES, ids=str)
def test_bicubic_resizing_equals_pillow(host, shape, size):
    picture = noise_picture(*shape)
    actual = load(host, [encode(picture)], transforms=f"resize({size}, bicubic)")
    assert torch.equal(actual, stack([functional.resize(picture, size, Image.BICUBIC)]))


@pytest.mark.parametrize("before", ["", f"{NORMALIZE}, "], ids=["bytes", "floats"])
@pytest.mark.parametrize("size", [6, [5, 8]], ids=str)
def test_center_crop_equals_torchvision(host, size, before):
    """The sides lack or spare an even number of pixels, or an odd one that rounds up or down."""
    pictures = [noise_picture(height, width) for height in range(1, 13) for width in range(1, 13)]
    tensors = map(functional.to_tensor, pictures)
    subjects = [functional.normalize(x, MEAN, STD) for x in tensors] if before else pictures
    actual = load(host, [*map(encode, pictures)], transforms=f"{before}center_crop({size})")
    assert torch.equal(actual, stack(functional.center_crop(each, size) for each in subjects))


@pytest.mark.parametrize(("shape", "size"), SIZES, ids=str)
def test_resizing_floats_matches_torch(host, shape, size):
    normalized = functional.normalize(to_tensor(write_images(host, shape), 3), MEAN, STD)
    expected = functional.resize(normalized.double(), size, antialias=True)
    actual = transformed(host, f"{NORMALIZE}, resize({size})", 3)
    torch.testing.assert_close(actual, expected.float())


@pytest.mark.parametrize(
    ("channels", "mean", "std"),
    [(3, MEAN, STD), (1, 0.286, 0.353), (3, [0.5], [0.25]), (3, MEAN, 2), (3, -1, STD)],
    ids=str,
)
def test_normalize_equals_torchvision(host, channels, mean, std):
    once = functional.normalize(to_tensor(write_images(host, (23, 31)), channels), mean, std)
    call = f"normalize(mean={mean}, std={std})"
    assert torch.equal(transformed(host, call, channels), once)
    twice = functional.normalize(once, mean, std)
    assert torch.equal(transformed(host, f"{call}, {call}", channels), twice)


def test_fashion_as_resnet_takes_it(host):
    idx.write_fashion(host.folder / "data", train=8, test=1)
    expected = functional.normalize(to_tensor(idx.fashion("train")[0][:8], 3, 224), MEAN, STD)
    assert torch.equal(transformed(host, f"resize(224), {NORMALIZE}", 3), expected)


@pytest.mark.parametrize(
    ("transforms", "cause"),
    [
        ("resize()", "size"),
        ("resize(0)", "size"),
        ("resize([1, 2, 3])", "size"),
        ("resize([9000, 9000])", "9000x9000 is more than the 67108864 pixels"),
        ("resize(8000)", "8000x16000 is more than the 67108864 pixels"),
        ("normalize(mean=0.5)", "std"),
        ("normalize(mean=0.5, std=0)", "std"),
        ("normalize(mean=[0, 0], std=[1, 1, 1])", "mean has 2 values and std has 3"),
        (NORMALIZE, "values for 3 channels, but the image has 1"),
    ],
)
def test_a_mistake_is_named(host, transforms, cause):
    write_images(host, (4, 8))
    assert cause in read_data(host, settings={"train.transforms": transforms}, status=2).stderr
