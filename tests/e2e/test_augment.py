"""The random transforms, judged by torchvision: each result, given what was drawn, and how the
draws are distributed. What was drawn is read from the results themselves."""

import itertools

import numpy as np
import pytest
import torch
from PIL import Image
from support import batches, images
from support.images import encode, noise_picture, stack
from torchvision import transforms
from torchvision.transforms import autoaugment, functional

pytestmark = pytest.mark.sanitized

MANY = 4000

on_bytes_and_floats = pytest.mark.parametrize("floats", [False, True], ids=["bytes", "floats"])
in_grey_and_colour = pytest.mark.parametrize("mode", ["L", "RGB"])


def augment(host, picture, count, call, *arguments, floats=False):
    """`count` results for the one picture. `call` has the same place in the list, and so the same
    draws, on bytes and on floats."""
    calls = f"{'normalize(0, 1)' if floats else 'random_flip(0)'}, {call}"
    channels = len(picture.getbands())
    files = [encode(picture)] * count
    return images.load(host, files, *arguments, transforms=calls, channels=channels)


def subject(picture, floats):
    return functional.to_tensor(picture) if floats else picture


def assert_matches(results, expected, floats):
    """Bytes exactly; floats within their rounding."""
    torch.testing.assert_close(results, expected, **({} if floats else {"rtol": 0, "atol": 0}))


def choices(results, candidates):
    """For each result, the first candidate that it equals."""
    distances = torch.cdist(results.flatten(1), stack(candidates).flatten(1), p=float("inf"))
    nearest = distances.min(1)
    assert nearest.values.max() == 0
    return nearest.indices.numpy()


def assert_alike(ours, theirs):
    """Kolmogorov and Smirnov's test, which equal distributions fail once in a million."""
    ours, theirs = np.sort(ours), np.sort(theirs)
    points = np.concatenate([ours, theirs])
    shares = [np.searchsorted(each, points, "right") / len(each) for each in (ours, theirs)]
    limit = np.sqrt(np.log(2e6) / 2 * (1 / len(ours) + 1 / len(theirs)))
    assert np.abs(shares[0] - shares[1]).max() < limit


def assert_uniform(values, low, high):
    margin = (high - low) / 100
    assert (values.min(), values.max()) == pytest.approx((low, high), abs=margin)
    assert_alike(values, np.linspace(low, high, 100 * MANY))


def assert_equally_likely(chosen, count):
    assert set(chosen) == set(range(count))
    assert_alike(chosen, np.arange(100 * MANY) % count)


def all_crops(image, height, width):
    _, rows, columns = functional.get_dimensions(image)
    corners = itertools.product(range(rows - height + 1), range(columns - width + 1))
    return [functional.crop(image, top, left, height, width) for top, left in corners]


def test_random_crop_takes_every_place_equally_often(host):
    picture = noise_picture(8, 8)
    candidates = all_crops(functional.pad(picture, 4), 8, 8)
    results = augment(host, picture, MANY, "random_crop(8, padding=4)")
    assert_equally_likely(choices(results, candidates), 81)


@on_bytes_and_floats
@in_grey_and_colour
@pytest.mark.parametrize("padding_mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("padding", [[2, 1], [3, 0, 1, 2]], ids=str)
def test_random_crop_pads_as_torchvision(host, padding, padding_mode, mode, floats):
    picture = noise_picture(5, 6, mode)
    fill = -0.25 if floats else 9
    call = f"random_crop([9, 7], {padding}, true, {fill}, {padding_mode})"
    padded = functional.pad(subject(picture, floats), padding, fill, padding_mode)
    padded = functional.pad(padded, [0, 2], fill, padding_mode)  # what the height still lacks
    candidates = all_crops(padded, 9, 7)
    results = augment(host, picture, 250, call, floats=floats)
    assert_equally_likely(choices(results, candidates), len(candidates))


@pytest.mark.parametrize("padding_mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("size", [(3, 4), (1, 1)], ids=str)
def test_padding_may_be_wider_than_the_image(host, size, padding_mode):
    picture = noise_picture(*size)
    padded = functional.pad(picture, 11, (10, 20, 30), padding_mode)
    options = f"padding=11, fill=[10, 20, 30], padding_mode={padding_mode}"
    whole = f"random_crop([{padded.height}, {padded.width}], {options})"
    assert torch.equal(augment(host, picture, 1, whole), stack([padded]))
    choices(augment(host, picture, 100, f"random_crop(5, {options})"), all_crops(padded, 5, 5))


@on_bytes_and_floats
@in_grey_and_colour
@pytest.mark.parametrize(
    ("call", "flip", "probability"),
    [
        ("random_flip", functional.hflip, 0.5),
        ("random_flip(0.2)", functional.hflip, 0.2),
        ("random_vflip", functional.vflip, 0.5),
        ("random_vflip(p=1)", functional.vflip, 1),
    ],
)
def test_flips(host, call, flip, probability, mode, floats):
    picture = noise_picture(5, 7, mode)
    results = augment(host, picture, 1000, call, floats=floats)
    assert_alike(choices(results, [picture, flip(picture)]), np.arange(MANY) < probability * MANY)


@on_bytes_and_floats
def test_quarter_turns(host, floats):
    picture = noise_picture(5, 7)
    turned = (torch.rot90(functional.to_tensor(picture), turns, (1, 2)) for turns in range(4))
    results = augment(host, picture, 1000, "random_rot90, center_crop(7)", floats=floats)
    assert_equally_likely(choices(results, [functional.center_crop(x, 7) for x in turned]), 4)


def test_transforms_in_a_list_draw_independently(host):
    picture = noise_picture(3, 3)
    flipped = [picture, functional.hflip(picture)]
    candidates = flipped + [functional.vflip(each) for each in flipped]
    results = augment(host, picture, 1000, "random_flip, random_vflip")
    assert_equally_likely(choices(results, candidates), 4)


def drawn_parts(host, height, width, count, options):
    """[count, 4]: top, left, height and width. Each pixel holds its own place, and an enlargement
    keeps the corners. The draws do not depend on the pixels or on the result's size."""
    places = np.dstack([*np.indices((height, width)), np.zeros((height, width))])
    call = f"random_resized_crop([{height}, {width}]{options})"
    results = augment(host, Image.fromarray(places.astype(np.uint8)), count, call)
    first, last = ((255 * results[:, :2, at, at]).round().int().numpy() for at in (0, -1))
    return np.hstack([first, last - first + 1])


@on_bytes_and_floats
@in_grey_and_colour
@pytest.mark.parametrize("size", [[24, 24], [7, 50], [40, 3]], ids=str)
def test_random_resized_crop_scales_the_part_that_it_drew(host, size, mode, floats):
    picture = noise_picture(40, 50, mode)
    image = functional.to_tensor(picture).double() if floats else picture
    parts = drawn_parts(host, 40, 50, 200, "").tolist()
    expected = stack(functional.resized_crop(image, *part, size) for part in parts).float()
    results = augment(host, picture, 200, f"random_resized_crop({size})", floats=floats)
    assert_matches(results, expected, floats)


@pytest.mark.parametrize(
    ("size", "scale", "ratio"),
    [((24, 32), None, None), ((30, 12), [0.3, 0.9], [0.5, 2]), ((4, 40), None, None)],
    ids=str,
)
def test_random_resized_crop_draws_as_torchvision(host, size, scale, ratio):
    ours = drawn_parts(host, *size, MANY, f", {scale}, {ratio}" if scale else "")
    peer = transforms.RandomResizedCrop(1, *([scale, ratio] if scale else []))
    torch.manual_seed(0)
    image = torch.empty(1, *size)
    theirs = np.array([peer.get_params(image, peer.scale, peer.ratio) for _ in range(MANY)])

    def measures(parts):
        top, left, height, width = parts.T
        return top, left, height, width, top + height, left + width, height * width, width / height

    for our, their in zip(measures(ours), measures(theirs), strict=True):
        assert_alike(our, their)


@pytest.mark.parametrize("size", [(11, 40), (40, 11), (20, 21)], ids=str)
def test_random_resized_crop_falls_back_on_the_middle(host, size):
    part = transforms.RandomResizedCrop.get_params(torch.empty(1, *size), [2, 3], [3 / 4, 4 / 3])
    assert drawn_parts(host, *size, 1, ", scale=[2, 3]").tolist() == [list(part)]


ADJUSTMENTS = {
    "brightness": functional.adjust_brightness,
    "contrast": functional.adjust_contrast,
    "saturation": functional.adjust_saturation,
    "hue": functional.adjust_hue,
}


def many_colours():
    """Noise, beside the greys and the colours whose channels tie."""
    levels = [0, 1, 2, 64, 127, 128, 200, 255]
    ties = np.array(list(itertools.product(levels, repeat=3)), np.uint8).reshape(2, 256, 3)
    return Image.fromarray(np.vstack([images.noise(254, 256, 3), ties]))


@on_bytes_and_floats
@in_grey_and_colour
@pytest.mark.parametrize(
    ("name", "amount"),
    [
        *itertools.product(["brightness", "contrast", "saturation"], [0, 0.37, 1.6]),
        *itertools.product(["hue"], [-0.5, -0.13, 0.001, 0.31]),
    ],
)
def test_each_change_of_colour(host, name, amount, mode, floats):
    picture = many_colours().convert(mode)
    expected = stack([ADJUSTMENTS[name](subject(picture, floats), amount)])
    result = augment(host, picture, 1, f"color_jitter({name}={[amount] * 2})", floats=floats)
    assert_matches(result, expected, floats)


def test_color_jitter_takes_every_order_equally_often(host):
    picture = noise_picture(6, 6)
    amounts = {"brightness": 1.3, "contrast": 0.6, "saturation": 1.7, "hue": 0.2}

    def adjusted(order):
        image = picture
        for name in order:
            image = ADJUSTMENTS[name](image, amounts[name])
        return image

    call = f"color_jitter({', '.join(str([amount] * 2) for amount in amounts.values())})"
    candidates = [adjusted(order) for order in itertools.permutations(amounts)]
    assert_equally_likely(choices(augment(host, picture, MANY, call), candidates), 24)


def test_color_jitter_without_arguments_changes_nothing(host):
    picture = many_colours()
    assert torch.equal(augment(host, picture, 1, "color_jitter"), stack([picture]))


@pytest.mark.parametrize(
    ("argument", "low", "high"),
    [
        ("brightness=0.4", 0.6, 1.4),
        ("brightness=[0.2, 0.5]", 0.2, 0.5),
        ("contrast=1.5", 0, 2.5),
        ("saturation=0.1", 0.9, 1.1),
    ],
)
def test_the_factors_of_color_jitter_are_uniform(host, argument, low, high):
    """Each of the three multiplies the difference between two channels by its factor."""
    picture = Image.new("RGB", (1, 1), (120, 100, 100))
    results = augment(host, picture, MANY, f"color_jitter({argument})", floats=True).flatten(1)
    assert_uniform(((results[:, 0] - results[:, 1]) * 255 / 20).numpy(), low, high)


def test_the_shift_of_hue_is_uniform(host):
    """Red gains green when it is turned forward, and blue when it is turned back."""
    red = Image.new("RGB", (1, 1), (255, 0, 0))
    results = augment(host, red, MANY, "color_jitter(hue=0.15)", floats=True).flatten(1)
    assert_uniform(((results[:, 1] - results[:, 2]) / 6).numpy(), -0.15, 0.15)


def test_random_brightness_adds_as_tensorflow(host):
    picture = Image.fromarray(np.arange(256, dtype=np.uint8).reshape(1, 256))
    image = functional.to_tensor(picture)
    call = "random_brightness(0.5)"
    floats = augment(host, picture, MANY, call, floats=True)
    deltas = floats[..., :1]  # what black became
    assert_uniform(deltas.flatten().numpy(), -0.5, 0.5)
    assert torch.equal(floats, image + deltas)

    # TensorFlow's convert_image_dtype, there and back.
    converted = torch.arange(256.0) * torch.tensor(1 / 255)
    expected = ((converted + deltas) * 255.5).clamp(0, 255).floor() / 255
    assert torch.equal(augment(host, picture, MANY, call), expected)


def dull_picture(height, width, mode="RGB"):
    """Its values are few and uneven, so that stretching and equalizing change them."""
    values = 30 + images.noise(height, width, 3).astype(int) ** 2 // 400
    return Image.fromarray(values.astype(np.uint8)).convert(mode)


def all_operations(peer, picture, bins):
    """What the policy may make of the picture in one step, each as often as it is likely."""
    size = [picture.size[::-1]] if isinstance(peer, transforms.RandAugment) else []
    space = peer._augmentation_space(peer.num_magnitude_bins, *size)
    for (name, (amounts, signed)), at, sign in itertools.product(space.items(), bins, (1, -1)):
        amount = float(amounts[at]) * (sign if signed else 1) if amounts.ndim else 0.0
        yield autoaugment._apply_op(picture, name, amount, peer.interpolation, peer.fill)


def assert_drawn_from(results, candidates):
    rows = {each.numpy().tobytes(): at for at, each in enumerate(stack(candidates))}
    ours = [rows[each.numpy().tobytes()] for each in results]
    theirs = [rows[each.numpy().tobytes()] for each in stack(candidates)]
    assert_alike(ours, theirs * 1000)
    return len(set(ours)) / len(rows)


@pytest.mark.parametrize(
    ("mode", "magnitude", "interpolation", "fill"),
    [("RGB", 9, "nearest", 0), ("L", 30, "nearest", 7), ("RGB", 22, "bilinear", [9, 200, 30])],
)
def test_each_operation_of_rand_augment(host, mode, magnitude, interpolation, fill):
    picture = dull_picture(23, 31, mode)
    peer = transforms.RandAugment(
        1, magnitude, 31, transforms.InterpolationMode(interpolation), fill
    )
    results = augment(
        host, picture, 600, f"rand_augment(1, {magnitude}, 31, {interpolation}, {fill})"
    )
    assert assert_drawn_from(results, list(all_operations(peer, picture, [magnitude]))) == 1


def test_rand_augment_makes_two_independent_steps(host):
    picture, peer = dull_picture(9, 12), transforms.RandAugment()
    once = all_operations(peer, picture, [peer.magnitude])
    twice = [last for each in once for last in all_operations(peer, each, [peer.magnitude])]
    assert assert_drawn_from(augment(host, picture, MANY, "rand_augment"), twice) > 0.95


def test_trivial_augment_takes_every_operation_and_magnitude(host):
    picture = dull_picture(18, 35)
    candidates = list(all_operations(transforms.TrivialAugmentWide(), picture, range(31)))
    assert assert_drawn_from(augment(host, picture, MANY, "trivial_augment"), candidates) > 0.95


@on_bytes_and_floats
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize(("degrees", "mode"), [(-21.7, "RGB"), (90, "L"), (133.3, "RGB")])
def test_a_rotation(host, degrees, mode, interpolation, floats):
    picture = noise_picture(13, 21, mode)
    how = {"interpolation": transforms.InterpolationMode(interpolation), "fill": 3}
    image = functional.to_tensor(picture).double() if floats else picture
    expected = stack([functional.rotate(image, degrees, **how)]).float()
    call = f"random_rotation({[degrees] * 2}, {interpolation}, 3)"
    assert_matches(augment(host, picture, 1, call, floats=floats), expected, floats)


def test_the_angle_of_a_rotation_is_uniform(host):
    """Red and green hold the row and the column, so a pixel right of the middle tells the angle."""
    places = Image.fromarray(np.dstack([*np.indices((9, 9)), np.zeros((9, 9))]).astype(np.uint8))
    results = augment(host, places, MANY, "random_rotation(40, bilinear)", floats=True)
    down, right = (255 * results[:, :2, 4, 7] - 4).T
    assert_uniform(torch.atan2(down, right).rad2deg().numpy(), -40, 40)


@pytest.mark.parametrize(
    ("options", "floats"),
    [({}, False), ({"p": 0.9, "scale": [0.3, 1], "ratio": [1, 4], "value": [-1, 0, 2]}, True)],
)
def test_random_erasing_draws_as_torchvision(host, options, floats):
    picture = Image.new("RGB", (14, 11), (9, 99, 199))
    image = functional.to_tensor(picture)
    call = f"random_erasing({', '.join(f'{key}={value}' for key, value in options.items())})"
    ours = augment(host, picture, MANY, call, floats=floats)
    torch.manual_seed(0)
    peer = transforms.RandomErasing(**options)
    theirs = stack(peer(image) for _ in range(MANY))
    assert torch.equal(
        *(x.movedim(1, -1).flatten(0, 2).unique(dim=0) for x in (ours[:99], theirs[:99]))
    )

    def measures(results):
        erased = (results != image).all(1)
        rows, columns = erased.any(2).int(), erased.any(1).int()
        assert torch.equal(erased.sum((1, 2)), rows.sum(1) * columns.sum(1))
        return rows.argmax(1), columns.argmax(1), rows.sum(1), columns.sum(1), erased.sum((1, 2))

    for our, their in zip(measures(ours), measures(theirs), strict=True):
        assert_alike(our, their)


def test_random_erasing_with_noise(host):
    call = "random_erasing(1, value=random)"
    results = augment(host, Image.new("RGB", (20, 20)), 100, call, floats=True)
    assert_alike(results[results != 0], np.random.default_rng(0).normal(size=100 * MANY))


RANDOM_CALLS = [
    "rand_augment",
    "trivial_augment",
    "random_rotation(30)",
    "random_erasing",
    "random_crop(8, 2)",
    "random_resized_crop(8)",
    "random_flip",
    "random_vflip",
    "random_rot90",
    "color_jitter(0.5)",
    "random_brightness(0.5)",
]


@pytest.mark.parametrize("call", RANDOM_CALLS)
def test_draws_depend_on_the_seed_and_the_epoch_but_not_on_threads(host, call):
    def results(*arguments):
        return augment(host, noise_picture(8, 8), 64, call, *arguments)

    first = results("--set", "run.threads=1")
    assert torch.equal(results("--set", "run.threads=4"), first)
    assert not torch.equal(results("--set", "run.seed=1"), first)
    assert not torch.equal(results("--epoch", "1"), first)


def test_evaluation_inherits_no_random_transform(host):
    picture = noise_picture(8, 8)
    settings = images.write_shard(host, [encode(picture)] * 64) | {
        "train.transforms": ", ".join(
            [*(c for c in RANDOM_CALLS if "crop" not in c), "center_crop(4)"]
        ),
        "eval.source": "images.tar",
    }
    inputs, _ = batches.first_batch(host, "--split", "eval", settings=settings)
    assert torch.equal(torch.from_numpy(inputs), stack([functional.center_crop(picture, 4)] * 64))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("random_crop(7, padding=1)", "cannot cut 7x7 from 6x10 pixels"),
        ("random_crop(4, padding=[1, 2, 3])", "give 1, 2 or 4"),
        ("random_crop(4, fill=0.5)", "a whole number from 0 to 255"),
        ("random_crop(4, fill=256)", "a whole number from 0 to 255"),
        ("random_crop(4, fill=[1, 2])", "values for 2 channels, but the image has 3"),
        ("random_crop(4, padding_mode=wrap)", "padding_mode"),
        ("random_crop(9000)", "9000x9000 is more than"),
        ("random_resized_crop(4, scale=[1, 0.5])", "the lower bound goes first"),
        ("random_resized_crop(4, ratio=[0, 1])", "ratio"),
        ("random_flip(2)", "at most 1"),
        ("color_jitter(hue=0.6)", "hue"),
        ("color_jitter(hue=-0.1)", "hue is negative"),
        ("color_jitter(contrast=[2, 1])", "the lower bound goes first"),
        ("random_brightness", "max_delta"),
        ("rand_augment(magnitude=31)", "below num_magnitude_bins, 31"),
        ("normalize(0, 1), trivial_augment", "must come before `normalize`"),
        ("random_rotation(-5)", "degrees is negative"),
        ("random_erasing(value=random)", "put this after `normalize`"),
        ("random_erasing(value=grey)", "expected numbers, or `random`"),
    ],
)
def test_a_mistake_is_named(host, call, cause):
    assert cause in images.run(host, [encode(noise_picture(4, 8))], transforms=call, status=2)
