"""`trainhost data --preview`."""

import numpy as np
import pytest
from PIL import Image
from support import batches, images

pytestmark = pytest.mark.sanitized

GAP = 2
LINE = 9  # of a caption


def preview(host, arrays, **train):
    files = [images.encode(Image.fromarray(array)) for array in arrays]
    images.run(host, files, "--preview", "sheet.png", **train)
    Image.open(host.folder / "sheet.png").verify()
    return np.array(Image.open(host.folder / "sheet.png"))


def caption_of_zero(tile):
    """One line under the tile, with the class that `preview` gives all images."""
    rows = ["", " ###", "#   #", "#  ##", "# # #", "##  #", "#   #", " ###", ""]
    line = np.zeros((LINE, *tile.shape[1:]), np.uint8)
    line[:, 1:6][np.array([list(row.ljust(5)) for row in rows]) == "#"] = 255
    return line


def sheet_of(arrays, columns, zoom=1):
    tiles = [array.repeat(zoom, 0).repeat(zoom, 1) for array in arrays]
    tiles = [np.concatenate([tile, caption_of_zero(tile)]) for tile in tiles]
    height, width = (side + GAP for side in tiles[0].shape[:2])
    rows = -(-len(tiles) // columns)
    sheet = np.full((rows * height - GAP, columns * width - GAP, *tiles[0].shape[2:]), 128)
    for number, tile in enumerate(tiles):
        top, left = number // columns * height, number % columns * width
        sheet[top : top + height - GAP, left : left + width - GAP] = tile
    return sheet


def test_the_images_stand_in_rows_after_their_transforms(host):
    arrays = images.noise(5, 40, 70, 3, highest=99) + 50  # dull, which must not be stretched
    sheet = preview(host, arrays, transforms="random_flip(1)")
    np.testing.assert_array_equal(sheet, sheet_of(arrays[:, :, ::-1], columns=3))


def test_small_grey_images_are_enlarged(host):
    arrays = images.noise(4, 28, 20)
    sheet = preview(host, arrays, channels=1)
    np.testing.assert_array_equal(sheet, sheet_of(arrays, columns=2, zoom=3))


def test_normalized_images_get_their_colours_back(host):
    arrays = images.noise(2, 64, 64, 3)
    sheet = preview(host, arrays, transforms="normalize([0.2, 0.5, 0.9], [0.1, 0.3, 2])")
    np.testing.assert_array_equal(sheet, sheet_of(arrays, columns=2))


def test_a_large_batch_shows_its_first_images(host):
    arrays = images.noise(300, 1, 64, 3)
    np.testing.assert_array_equal(preview(host, arrays), sheet_of(arrays[:256], columns=16))


def test_text_has_no_preview(host):
    host.write("text.txt", "some words to learn from\n" * 40)
    settings = {"train.plugin": "wikitext", "train.source": "text.txt", "model.plugin": "lstm_lm"}
    done = batches.read_data(host, "--preview", "sheet.png", settings=settings, status=2)
    assert "--preview shows images" in done.stderr
