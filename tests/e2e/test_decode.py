"""Decoding of image files, judged by Pillow."""

import itertools
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps, PngImagePlugin
from support import images
from support.images import (
    assert_as_pillow,
    encode,
    exif_block,
    noise,
    noise_picture,
    opened,
    patched,
    photo,
)

pytestmark = pytest.mark.sanitized

SIZE = (19, 27)  # no multiple of a JPEG's blocks, nor of the bits in a byte
PICTURE = noise_picture(*SIZE)
JPEG, PNG, WEBP, PPM = (encode(PICTURE, kind) for kind in ("JPEG", "PNG", "WEBP", "PPM"))

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
PNG_CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
# Of each pass: the first row and column, and the steps between rows and between columns.
ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]

each_channel_count = pytest.mark.parametrize("channels", [1, 3])


def chunk(kind, content):
    checked = kind + content
    return struct.pack(">I", len(content)) + checked + struct.pack(">I", zlib.crc32(checked))


def png_file(size, depth, colour, rows, interlaced=False, extra=b""):
    header = struct.pack(">IIBBBBB", size[1], size[0], depth, colour, 0, 0, interlaced)
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return PNG[:8] + chunk(b"IHDR", header) + extra + pixels + chunk(b"IEND", b"")


def png_row(values, depth):
    bits = np.unpackbits(values.astype(">u2").reshape(-1, 1).view(np.uint8), axis=1)
    return np.packbits(bits[:, -depth:]).tobytes()


def noise_png(colour, depth, interlaced=False, extra=b""):
    values = noise(*SIZE, PNG_CHANNELS[colour], highest=2**depth - 1)
    passes = ADAM7 if interlaced else [(0, 0, 1, 1)]
    rows = [png_row(row, depth) for y, x, dy, dx in passes for row in values[y::dy, x::dx]]
    if colour == PALETTE:
        extra = chunk(b"PLTE", noise(2**depth, 3).tobytes()) + extra
    return png_file(SIZE, depth, colour, rows, interlaced, extra)


def pnm_file(kind, white=1):
    values = noise(*SIZE, 3 if kind in (3, 6) else 1, highest=white)
    header = f"P{kind}\n# a comment\n{SIZE[1]}\t{SIZE[0]}" + ("" if kind in (1, 4) else f" {white}")
    if kind <= 3:
        body = ("" if kind == 1 else " ").join(map(str, values.flat)).encode()
    elif kind == 4:
        body = np.packbits(values, axis=1).tobytes()
    else:
        body = values.astype(">u2" if white > 255 else "u1").tobytes()
    return header.encode() + b"\n" + body


def without_segments(jpeg, marker):
    while (at := jpeg.find(marker, 0, jpeg.index(b"\xff\xda"))) >= 0:
        jpeg = jpeg[:at] + jpeg[at + 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big") :]
    return jpeg


@each_channel_count
def test_every_kind_of_jpeg(host, channels):
    cmyk = encode(Image.frombytes("CMYK", SIZE[::-1], noise(*SIZE, 4).tobytes()), "JPEG")
    files = [
        encode(PICTURE, "JPEG", subsampling=subsampling, progressive=progressive, quality=quality)
        for subsampling, progressive, quality in itertools.product((0, 1, 2), (0, 1), (20, 100))
    ]
    files += [
        encode(PICTURE.convert("L"), "JPEG"),
        encode(PICTURE, "JPEG", keep_rgb=True),
        encode(PICTURE, "JPEG", restart_marker_blocks=1),
        cmyk,
        patched(cmyk, b"Adobe", 11, b"\2"),  # the same numbers as YCCK
        encode(PICTURE, "JPEG", optimize=True),
        without_segments(JPEG, b"\xff\xc4"),  # a video's frame, with the standard's tables implied
        JPEG + b"what a camera appends",
    ]
    assert_as_pillow(host, files, channels)


@each_channel_count
@pytest.mark.filterwarnings("ignore:Palette images with Transparency")
def test_every_kind_of_png(host, channels):
    kinds = [
        *itertools.product((GREY, PALETTE), (1, 2, 4, 8)),
        *itertools.product((RGB, GREY_ALPHA, RGBA), (8, 16)),
    ]
    files = [noise_png(*kind, interlaced) for kind in kinds for interlaced in (False, True)]
    files += [
        noise_png(PALETTE, 4, extra=chunk(b"tRNS", bytes(range(16)))),
        noise_png(GREY, 2, extra=chunk(b"tRNS", b"\0\1")),
        noise_png(RGB, 8, extra=chunk(b"gAMA", struct.pack(">I", 30000))),
        noise_png(RGB, 8, extra=chunk(b"sBIT", b"\5\6\5")),
        encode(PICTURE, "PNG", save_all=True, append_images=[ImageOps.flip(PICTURE)]),
    ]
    assert_as_pillow(host, files, channels)


@each_channel_count
def test_every_kind_of_webp(host, channels):
    pictures = [PICTURE, PICTURE.convert("L"), Image.fromarray(noise(*SIZE, 4))]
    files = [encode(each, "WEBP", lossless=exact) for each in pictures for exact in (False, True)]
    files.append(encode(PICTURE, "WEBP", save_all=True, append_images=[ImageOps.flip(PICTURE)]))
    assert_as_pillow(host, files, channels)


@each_channel_count
def test_every_kind_of_netpbm(host, channels):
    files = [pnm_file(1), pnm_file(4)]
    files += [pnm_file(kind, white) for kind in (2, 3, 5, 6) for white in (1, 6, 100, 255)]
    files += [pnm_file(kind, white) for kind in (3, 6) for white in (256, 1023, 65535)]
    assert_as_pillow(host, files, channels)


@each_channel_count
def test_deep_grey_is_scaled_where_pillow_clips_it(host, channels):
    deep, ten_bits = (noise(*SIZE, 1, highest=white)[..., 0] for white in (65535, 1023))
    files = [noise_png(GREY, 16), pnm_file(5, 65535), pnm_file(2, 1023)]
    scaled = [deep >> 8, np.rint(deep / 65535 * 255), np.rint(ten_bits / 1023 * 255)]
    assert_as_pillow(host, files, channels, [Image.fromarray(x.astype(np.uint8)) for x in scaled])


def assert_upright(host, files):
    upright = [ImageOps.exif_transpose(opened(file)) for file in files]
    assert_as_pillow(host, files, references=upright, exif="true")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "HEIF"])
def test_photos_are_turned_as_pillow_turns_them(host, kind):
    """Pillow opens TIFF and HEIF upright, and turns the others when it is asked to."""
    options = {"chroma": 444} if kind == "HEIF" else {}
    tags = range(10) if kind in ("JPEG", "PNG", "WEBP") else range(1, 9)
    assert_upright(host, [photo(kind, tag, SIZE, end, **options) for tag in tags for end in "<>"])
    assert_as_pillow(host, [photo(kind, 6, SIZE, **options)], exif="false")


def png_with_text(key, text, **options):
    texts = PngImagePlugin.PngInfo()
    (texts.add_itxt if "xmp" in key else texts.add_text)(key, text, zip=True)
    return encode(PICTURE, "PNG", pnginfo=texts, **options)


def test_xmp_counts_where_exif_has_no_orientation(host):
    files = []
    for xmp in (b'<a tiff:Orientation="3"/>', b"<tiff:Orientation>2</tiff:Orientation>"):
        files.append(encode(PICTURE, "TIFF", tiffinfo={700: xmp}))
        for exif in (b"", exif_block(None), exif_block(1), exif_block(4)):
            files += [
                encode(PICTURE, kind, xmp=xmp, exif=exif) for kind in ("JPEG", "WEBP", "AVIF")
            ]
            files.append(png_with_text("XML:com.adobe.xmp", xmp.decode(), exif=exif))
    assert_upright(host, files)


def test_exif_is_found_wherever_a_png_has_it(host):
    block = exif_block(3)
    profile = f"\nexif\n{len(block):8}\n{block[:36].hex()}\n{block[36:].hex()}\n"
    files = [PNG[:-12] + chunk(b"eXIf", each) + PNG[-12:] for each in (block, block[6:])]
    assert_upright(host, [*files, png_with_text("Raw profile type exif", profile)])


@each_channel_count
def test_decoding_only_the_cropped_part_changes_no_pixel(host, channels):
    """A PPM file is decoded whole, and the same place in a shard draws the same part."""
    picture, square = noise_picture(75, 117), noise_picture(96, 96)
    files = [encode(picture, "JPEG", subsampling=subsampling) for subsampling in (0, 1, 2)]
    files += [
        patched(encode(square, "JPEG", subsampling=1), b"\xff\xc0", 11, b"\x12"),  # as 4:4:0
        patched(encode(square, "JPEG", subsampling=2), b"\xff\xc0", 11, b"\x41"),  # as 4:1:1
        encode(picture.convert("L"), "JPEG"),
        encode(picture.convert("CMYK"), "JPEG"),
        encode(picture, "JPEG", progressive=True),
        encode(picture, "JPEG", restart_marker_blocks=3),
        encode(noise_picture(40, 3), "JPEG"),
        *(photo("JPEG", orientation, (75, 117)) for orientation in range(2, 9)),
    ]
    upright = (ImageOps.exif_transpose(opened(file)) for file in files)
    whole = [encode(each.convert("RGB")) for each in upright]
    for scale in ([0.08, 1], [0.0001, 0.02]):
        keys = {"transforms": f"random_resized_crop(24, {scale})", "channels": channels}
        actual = images.load(host, files * 100, exif="true", **keys)
        assert torch.equal(actual, images.load(host, whole * 100, **keys))


@pytest.mark.parametrize("orientation", [None, 3, 6])
def test_a_cropped_jpeg_is_read_down_to_its_part_unless_it_is_truncated(host, orientation):
    cut = encode(noise_picture(400, 16), "JPEG", exif=exif_block(orientation))[:-20]
    middle = "random_resized_crop(4, scale=[2, 2])"
    assert "it ends early" in images.run(host, [cut], transforms=middle, status=1)
    images.run(host, [cut + JPEG[-2:]], transforms=middle, exif="true")


def with_scans(count):
    file = encode(PICTURE, "JPEG", progressive=True)
    first = file.index(b"\xff\xda")
    end = file.index(b"\xff\xc4", first)
    return file[:first] + file[first:end] * count + file[end:]


def huge_webp():
    file = encode(PICTURE, "WEBP", save_all=True, append_images=[ImageOps.flip(PICTURE)])
    return patched(file, b"VP8X", 12, (8999).to_bytes(3, "little") * 2)


TOO_LARGE = "9000x9000 is more than the 67108864 pixels"
BAD_FILES = {
    "empty": (b"", "empty"),
    "html": (b"\xef\xbb\xbf\n<!DOCTYPE HTML><html>404</html>", "an HTML page"),
    "xml": (b"<?xml version='1.0'?><Error/>", "an XML document"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "jpeg 2000": (encode(PICTURE, "JPEG2000"), "JPEG 2000 is not supported"),
    "unknown": (b"\1\2\3", "3 bytes begin with 01 02 03"),
    "jpeg cut in its header": (JPEG[:100], "JPEG file: it ends early"),
    "jpeg cut": (JPEG[:-100], "JPEG file: it ends early"),
    "jpeg cut and closed": (JPEG[:-100] + JPEG[-2:], "a part of its pixels is missing"),
    "jpeg without tables": (without_segments(JPEG, b"\xff\xdb"), "Quantization table"),
    "jpeg of 12 bits": (patched(JPEG, b"\xff\xc0", 4, b"\x0c"), "precision 12"),
    "jpeg of many scans": (with_scans(500), "too many scans"),
    "jpeg huge": (patched(JPEG, b"\xff\xc0", 5, struct.pack(">HH", 9000, 9000)), TOO_LARGE),
    "png cut": (PNG[:-100], "PNG file: it ends early"),
    "png changed": (patched(PNG, b"IDAT", 40, b"other"), "PNG file"),
    "png huge": (png_file((9000, 9000), 8, RGB, []), TOO_LARGE),
    "webp cut": (WEBP[:-100], "WebP file: it ends early"),
    "webp changed": (patched(WEBP, b"VP8 ", 11, b"???"), "malformed"),
    "webp huge": (huge_webp(), TOO_LARGE),
    "ppm cut": (PPM[:-1], "PPM file: it ends early"),
    "ppm text cut": (b"P3 1 1 255 10 20", "it ends early"),
    "ppm too bright": (b"P3 1 1 15 1 2 16", "above the largest"),
    "ppm without pixels": (b"P6 0 5 255 ", "no pixels"),
    "ppm without a white": (b"P6 1 1 0 abc", "not from 1 to 65535"),
    "ppm negative": (b"P6 -1 1 255 abc", "malformed"),
    "ppm huge": (b"P6 9000 9000 255 ", TOO_LARGE),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause(host, name):
    file, cause = BAD_FILES[name]
    said = images.run(host, [JPEG, file], status=1)
    assert all(part in said for part in ("images.tar", "image1", cause)), said


def test_bad_files_can_be_passed_over(host):
    bad = [file for file, _ in BAD_FILES.values()]
    said = images.run(host, [JPEG, *bad, PNG], max_bad_samples=len(bad))
    assert all(f"image{number}" in said for number in range(1, len(bad) + 1))


def test_the_libraries_print_nothing(host):
    stray_bytes = JPEG.replace(b"\xff\xda", b"stray\xff\xda")
    bad_profile = noise_png(RGB, 8, extra=chunk(b"iCCP", b"name\0\0not compressed"))
    assert images.run(host, [stray_bytes, bad_profile]) == images.run(host, [JPEG, PNG])
