"""Masks: their files against Pillow, and their moves against torchvision.transforms.v2."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from sklearn.utils.class_weight import compute_class_weight
from support import images
from support.fields import FORMATS, Fields, picture_file
from support.host import BUILD
from torchvision import tv_tensors
from torchvision.transforms import v2

pytestmark = pytest.mark.sanitized

HEIGHT, WIDTH = 21, 29
IGNORED = 255
PHOTO = picture_file(images.noise(HEIGHT, WIDTH, 3))
CLASSES = images.noise(HEIGHT, WIDTH, highest=3)


def stored(host, masks, field="mask.png", plugin="webdataset", photo=PHOTO):
    data = Fields(host, plugin, "segmentation")
    data.store([{"png": photo, field: mask} for mask in masks])
    data.settings["model.classes"] = 60_000
    return data


def with_palette(classes):
    picture = Image.fromarray(classes)
    picture.putpalette(images.noise(3 * (int(classes.max()) + 1)).tobytes())
    return picture


def test_files_give_the_numbers_that_pillow_gives(host):
    many = images.noise(HEIGHT, WIDTH, highest=200)
    pictures = [Image.fromarray(many), Image.fromarray(CLASSES > 1)]
    pictures += [with_palette(many % colours) for colours in (2, 4, 16, 200)]
    files = [picture_file(one, kind) for one in pictures for kind in ("PNG", "TIFF")]
    files += [picture_file(one, "GIF", optimize=False) for one in pictures[2:]]
    files += [picture_file(many.astype(np.uint16) * 257)]
    files += [picture_file(many.astype(kind), "TIFF") for kind in (np.uint16, np.int32, np.float32)]
    expected = [np.array(images.opened(file)).astype(np.int64) for file in files]
    files += [picture_file(Image.fromarray(many).convert(mode)) for mode in ("RGB", "LA")]
    data = stored(host, files)
    np.testing.assert_array_equal(data.batch()["targets"], [*expected, many, many], strict=True)
    data.assert_pack_keeps({"model__classes": 60_000})


@pytest.mark.parametrize("plugin", FORMATS)
@pytest.mark.parametrize(
    "mask",
    [picture_file(with_palette(CLASSES)), CLASSES, CLASSES[None].astype(np.float32)],
    ids=["file", "bytes", "reals"],
)
def test_each_format_holds_files_and_arrays(host, plugin, mask):
    in_tar = "mask.png" if isinstance(mask, bytes) else "mask.npy"
    data = stored(host, [mask], in_tar if plugin == "webdataset" else "mask", plugin)
    np.testing.assert_array_equal(data.batch()["targets"], [CLASSES])
    data.assert_pack_keeps({"model__classes": 4})


def test_pictures_of_mds_keep_their_numbers(host):
    pictures = [with_palette(CLASSES), Image.fromarray(CLASSES > 1)]
    kinds = np.uint8, np.uint16, np.int32, np.float32
    pictures += [Image.fromarray((CLASSES * 70).astype(kind)) for kind in kinds]
    data = stored(host, pictures, "mask", "mds")
    np.testing.assert_array_equal(data.batch()["targets"], [np.array(one) for one in pictures])


def test_raw_bytes_go_with_raw_pixels(host):
    pixels = images.noise(HEIGHT, WIDTH, 3).tobytes()
    data = stored(host, [CLASSES.tobytes()], "mask", "tfrecord", pixels)
    np.testing.assert_array_equal(data.batch(shape=f"{HEIGHT}, {WIDTH}, 3")["targets"], [CLASSES])


def test_a_mask_is_turned_upright_by_its_own_tag(host):
    photo = images.photo("JPEG", 6, (HEIGHT, WIDTH))
    tagged = picture_file(CLASSES.T.copy(), exif=images.exif_block(6))
    upright = np.array(ImageOps.exif_transpose(images.opened(tagged)))
    np.testing.assert_array_equal(stored(host, [tagged], photo=photo).batch()["targets"], [upright])
    data = stored(host, [picture_file(CLASSES.T.copy())], photo=photo)
    assert "set `exif = false`" in data.failure()
    np.testing.assert_array_equal(data.batch(exif="false")["targets"], [CLASSES.T])


@pytest.mark.parametrize(
    ("mask", "cause", "is_bad_sample"),
    [
        (PHOTO, "it holds colours, such as", True),
        (picture_file(CLASSES, "JPEG"), "a JPEG file, but a mask must be PNG, GIF or TIFF", True),
        (picture_file(CLASSES)[:80], "its mask: cannot read this PNG file", True),
        (picture_file(CLASSES.astype(np.uint16) * 100, "TIFF"), "other values than 0 to 255", True),
        (picture_file(CLASSES[1:]), "its mask has 20x29 pixels, but its image 21x29", False),
        (
            picture_file(CLASSES + 1),
            "its mask holds 4, but the model's classes run from 0 to 3",
            False,
        ),
    ],
    ids=["colours", "lossy", "cut", "large", "size", "class"],
)
def test_a_bad_mask_names_its_sample(host, mask, cause, is_bad_sample):
    """It comes after those that are checked at the start."""
    data = stored(host, [picture_file(CLASSES)] * 9 + [mask])
    message = data.failure(model__classes=4)
    assert 'a.tar: sample "s9": ' in message
    assert cause in message
    data.run("data", model__classes=4, max_bad_samples=1, status=0 if is_bad_sample else 1)


def test_what_is_not_scored_may_be_in_a_mask(host):
    mask = np.where(CLASSES == 3, IGNORED, CLASSES)
    data = stored(host, [picture_file(mask)])
    counts = ", ".join(f"{k} ({(mask == k).sum()})" for k in range(3))
    assert f"counts     {counts}\n" in data.run("data", model__classes=3).stdout
    assert "its mask holds 255" in data.failure(model__classes=3, task__ignore_index=-1)


def test_black_and_white_masks_are_not_silently_left_unscored(host):
    data = stored(host, [picture_file((CLASSES > 1).astype(np.uint8) * 255)])
    assert "set `mask_values = 0, 255`" in data.failure(status=2)
    np.testing.assert_array_equal(data.batch(mask_values="0, 255")["targets"], [CLASSES > 1])


def test_mask_values_number_the_classes(host):
    data = stored(host, [picture_file(np.uint8([7, 1, IGNORED, 30])[CLASSES])])
    expected = np.int64([2, 0, IGNORED, 1])[CLASSES]
    np.testing.assert_array_equal(data.batch(mask_values="1, 30, 7")["targets"], [expected])
    assert "holds 7, which is not among `mask_values`" in data.failure(mask_values="1, 30")
    assert "`mask_values = 1, 2, 3`" in data.failure(first_label=1, status=2)


def test_balanced_weights_count_the_pixels_of_the_classes(host):
    classes = np.minimum(CLASSES, 2)
    data = stored(host, [picture_file(with_palette(classes + 1))] * 2)
    data.settings |= {"model.plugin": "unet", "model.width": 2, "model.classes": 3}
    weights = compute_class_weight("balanced", classes=np.arange(3), y=classes.ravel())
    losses = {}
    for name, given in (
        ("counted", "balanced"),
        ("given", ", ".join(map(str, weights))),
        ("none", "1, 1, 1"),
    ):
        data.run(mask_values="1, 2, 3", task__class_weights=given, run__name=name, model__depth=1)
        losses[name] = host.output(name).metric("train/loss")[1]
    assert losses["counted"] == pytest.approx(losses["given"], rel=1e-6)
    assert losses["counted"] != pytest.approx(losses["none"], rel=1e-4)


def test_index_reads_the_targets_as_the_task_does(host):
    data = stored(host, [picture_file(CLASSES)] * 3)
    host.run("index", "data", settings={"task.plugin": "segmentation"})
    assert data.index("data")["shardlist"][0]["nsamples"] == 3
    np.testing.assert_array_equal(data.batch()["targets"], [CLASSES] * 3)


# Each pixel of this mask is a class of its own, and none is 255.
PLACES = (np.arange(HEIGHT * WIDTH, dtype=np.int32) + 256).reshape(HEIGHT, WIDTH)
FILL = {tv_tensors.Mask: IGNORED, "others": 0}


def moved(host, transforms, count=1, photo=PHOTO):
    batch = stored(host, [PLACES] * count, "mask.npy", photo=photo).batch(transforms=transforms)
    return torch.from_numpy(batch["inputs"]), torch.from_numpy(batch["targets"])


def as_torchvision(transform, photo=PHOTO):
    picture, mask = transform(images.opened(photo), tv_tensors.Mask(PLACES))
    return images.stack([picture])[0], mask.long()


def is_same(ours, theirs):
    return all(map(torch.equal, ours, theirs))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("resize(10)", v2.Resize(10)),
        ("resize([42, 29])", v2.Resize([42, 29])),
        ("resize([69, 82])", v2.Resize([69, 82])),
        ("resize([1, 46])", v2.Resize([1, 46])),
        ("center_crop([10, 12])", v2.CenterCrop([10, 12])),
        ("center_crop([24, 29])", v2.Pad([0, 1, 0, 2], FILL)),
        ("random_flip(1)", v2.RandomHorizontalFlip(1)),
        ("random_vflip(1)", v2.RandomVerticalFlip(1)),
        ("random_crop([27, 33], [1, 2, 3, 4])", v2.Pad([1, 2, 3, 4], FILL)),
        *(
            (f"random_crop([27, 35], 3, padding_mode={mode})", v2.Pad(3, padding_mode=mode))
            for mode in ("edge", "reflect", "symmetric")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_transform_moves_the_mask_as_torchvision(host, ours, theirs):
    inputs, masks = moved(host, ours)
    expected = as_torchvision(theirs)
    assert torch.equal(masks[0], expected[1])
    assert torch.equal(inputs[0], expected[0])


def test_random_moves_keep_each_pixel_with_its_class(host):
    inputs, masks = moved(host, "random_crop(12, 6), random_rot90, random_flip, random_vflip", 32)
    whole = images.stack([images.opened(PHOTO)])[0].flatten(1)
    expected = whole[:, (masks - 256).clamp(min=0)] * (masks != IGNORED)
    assert torch.equal(inputs, expected.movedim(0, 1))
    assert len(masks.unique(dim=0)) > 16


def test_a_rotation_keeps_each_pixel_with_its_class(host):
    inputs, masks = moved(host, "random_rotation(180), random_erasing(0)", 32)
    whole = images.stack([images.opened(PHOTO)])[0].flatten(1)
    expected = whole[:, (masks - 256).clamp(min=0)] * (masks != IGNORED)
    assert torch.equal(inputs, expected.movedim(0, 1))
    assert len(masks.unique(dim=0)) > 16


def test_a_policy_moves_the_mask_where_it_moves_the_pixels(host):
    inputs, masks = moved(host, "trivial_augment", 100)
    stays = (masks == torch.from_numpy(PLACES)).flatten(1).all(1)
    whole = images.stack([images.opened(PHOTO)])[0].flatten(1)
    expected = whole[:, (masks - 256).clamp(min=0)] * (masks != IGNORED)
    assert torch.equal(inputs[~stays], expected.movedim(0, 1)[~stays])
    assert 20 < (~stays).sum() < 50  # 5 of 14 operations move pixels


def test_a_resized_crop_of_a_partly_decoded_photo(host):
    """Enlarged, the mask has every pixel of the part, and so tells where that lay."""
    photo = picture_file(images.noise(HEIGHT, WIDTH, 3), "JPEG")
    inputs, masks = moved(host, "random_resized_crop([40, 50])", 16, photo)
    for image, mask in zip(inputs, masks, strict=True):
        (top, left), (bottom, right) = (divmod(int(at) - 256, WIDTH) for at in mask.aminmax())
        part = top, left, bottom - top + 1, right - left + 1, [40, 50]

        def crop(*both, part=part):
            return [v2.functional.resized_crop(one, *part) for one in both]

        assert is_same((image, mask), as_torchvision(crop, photo))
    assert len(masks.unique(dim=0)) == 16


def test_colours_change_and_the_mask_stays(host):
    masks = moved(host, "color_jitter(0.5, 0.5), random_brightness(0.2), normalize(0.5, 2)")[1]
    np.testing.assert_array_equal(masks, [PLACES])


def test_any_field_with_a_value_for_each_pixel_moves(host):
    depth = PLACES.astype(np.float32)
    data = Fields(host, "webdataset", "regression")
    data.store([{"png": PHOTO, "ids.npy": PLACES, "target.npy": np.stack([depth, -depth])}])
    batch = data.batch(input="png, ids.npy", transforms="random_flip(1), center_crop([23, 29])")
    expected = np.pad(PLACES[:, ::-1], [(1, 1), (0, 0)])
    np.testing.assert_array_equal(batch["inputs.1"], [expected])
    np.testing.assert_array_equal(batch["targets"], [[expected, -expected]])


def test_an_outside_transform_needs_the_users_word(host):
    host.env["TRAINHOST_PLUGIN_PATH"] = str(BUILD / "templates")
    data = stored(host, [PLACES], "mask.npy")
    assert "set `mask_safe = cutout`" in data.failure(transforms="cutout(4)", status=2)
    batch = data.batch(transforms="cutout(4)", mask_safe="cutout")
    np.testing.assert_array_equal(batch["targets"], [PLACES])


def test_a_preview_lays_the_mask_over_the_image_in_the_colours_of_pascal_voc(host):
    pixels, classes = images.noise(64, 70, 3), images.noise(64, 70, highest=4)
    mask = np.uint8([0, 1, 2, 15, IGNORED])[classes]
    colours = np.array([(0, 0, 0), (128, 0, 0), (0, 128, 0), (192, 128, 128), (224, 224, 192)])
    data = stored(host, [picture_file(mask)], photo=picture_file(pixels))
    data.run("data", "--preview", "sheet.png", transforms="random_flip(1)")
    sheet = np.array(Image.open(host.folder / "sheet.png"))
    np.testing.assert_array_equal(sheet[:, :70], pixels[:, ::-1])
    np.testing.assert_array_equal(sheet[:, 72:], ((pixels + 3 * colours[classes]) // 4)[:, ::-1])
