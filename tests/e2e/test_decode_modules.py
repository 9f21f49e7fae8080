"""The formats that have modules of their own, judged by Pillow and pillow-heif."""

import io
import itertools
import json
import re
import shutil
import struct
import subprocess
import tarfile

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from support import batches, images
from support.formats import Reader, assert_samples, tar_file
from support.host import BUILD, warnings_in
from support.images import assert_as_pillow, encode, noise, noise_picture, opened, patched, photo

pytestmark = pytest.mark.sanitized

HEIGHT, WIDTH = SIZE = (19, 27)
PICTURE = noise_picture(*SIZE)
KINDS = ("BMP", "GIF", "TIFF", "AVIF", "HEIF")
BMP, GIF, TIFF, AVIF, HEIF = (encode(PICTURE, kind, chroma=444) for kind in KINDS)
JPEG = encode(PICTURE, "JPEG")
TWO_FRAMES = {"save_all": True, "append_images": [ImageOps.flip(PICTURE)]}

each_channel_count = pytest.mark.parametrize("channels", [1, 3])


def bmp_file(bits, header=40, height=HEIGHT, masks=(), colours=0, runs=None, gap=0):
    """Of noise, unless there are `runs`."""
    pixels = runs or noise(HEIGHT, (WIDTH * bits + 31) // 32 * 4).tobytes()
    compression = 3 if masks else {8: 1, 4: 2}[bits] if runs else 0
    if header == 12:
        front = struct.pack("<I4H", header, WIDTH, height, 1, bits)
    else:
        numbers = (header, WIDTH, height, 1, bits, compression, len(pixels), colours, *masks)
        front = struct.pack(f"<IiiHHII8xI4x{len(masks)}I", *numbers).ljust(header, b"\0")
    entries = colours or (2**bits if bits <= 8 else 0)
    front += noise(entries, 3 if header == 12 else 4).tobytes() + bytes(gap)
    start = 14 + len(front)
    return b"BM" + struct.pack("<I4xI", start + len(pixels), start) + front + pixels


def rle_file(bits):
    """Each row has a run, pixels as they are, a leap and another run, and stops short."""
    rows = (
        bytes([5, row[0], 0, 8, *row[1 : 1 + bits], 0, 2, 3, 0, 6, row[9], 0, 0])
        for row in noise(HEIGHT, 10)
    )
    return bmp_file(bits, runs=b"".join(rows) + b"\0\1")


@each_channel_count
def test_every_kind_of_bmp(host, channels):
    files = [bmp_file(*kind) for kind in itertools.product((1, 4, 8, 24), (12, 40, 64, 108, 124))]
    files += [bmp_file(bits, height=h) for bits in (8, 16, 24, 32) for h in (HEIGHT, -HEIGHT)]
    for header, gap in itertools.product((40, 56, 124), (0, 10)):
        files += [
            bmp_file(16, header, masks=(0xF800, 0x7E0, 0x1F), gap=gap),
            bmp_file(16, header, masks=(0x7C00, 0x3E0, 0x1F), gap=gap),
            bmp_file(32, header, masks=(0xFF000000, 0xFF0000, 0xFF00), gap=gap),
        ]
    files += [
        bmp_file(32, 124, masks=(0xFF, 0xFF00, 0xFF0000, 0xFF000000)),
        bmp_file(8, colours=100),
        bmp_file(24, colours=300),
        rle_file(8),
        rle_file(4),
        BMP[:-3],  # without the last row's padding
        BMP + b"a colour profile",
        *(encode(PICTURE.convert(mode), "BMP") for mode in ("1", "L", "P", "RGBA")),
    ]
    assert_as_pillow(host, files, channels)


def gif_frame_inside(**options):
    """A smaller frame, at a corner of which the screen shows."""
    file = encode(noise_picture(10, 12, "P"), "GIF", **options)
    file = patched(file, b",\0\0\0\0\x0c\0", 1, struct.pack("<HH", 5, 3))
    return patched(file, b"GIF8", 6, struct.pack("<HH", WIDTH, HEIGHT))


@each_channel_count
@pytest.mark.filterwarnings("ignore:Palette images with Transparency")
def test_every_kind_of_gif(host, channels):
    pictures = [*(PICTURE.quantize(count) for count in (2, 5, 256)), PICTURE.convert("L")]
    files = [encode(each, "GIF", interlace=laced) for each in pictures for laced in (False, True)]
    files += [
        encode(PICTURE, "GIF", loop=0, comment="x" * 600, **TWO_FRAMES),
        encode(PICTURE, "GIF", include_color_table=True),
        encode(pictures[1], "GIF", transparency=3),
        gif_frame_inside(),
        gif_frame_inside(transparency=7, optimize=False),
        patched(GIF, b"GIF8", 6, struct.pack("<HH", 4, 4)),  # a screen that is too small
        GIF[:-1],
    ]
    assert_as_pillow(host, files, channels)


def tiff_file(values, photometric, **options):
    file = io.BytesIO()
    if options.get("planarconfig") == "separate":
        values = values.transpose(2, 0, 1)
    tifffile.imwrite(file, values, photometric=photometric, **options)
    return file.getvalue()


def with_tag(file, name, value):
    """A TIFF file in which a tag has another value."""
    changed = io.BytesIO(file)
    with tifffile.TiffFile(changed) as tiff:
        tiff.pages[0].tags[name].overwrite(value)
    return changed.getvalue()


def narrow_tiff(bits, photometric):
    """Of noise in samples of fewer than 8 bits."""
    values = noise(HEIGHT, (WIDTH * bits + 7) // 8)
    palette = noise(3, 256, highest=65535) if photometric == "palette" else None
    file = tiff_file(values, photometric, colormap=palette, bitspersample=8)
    file = with_tag(with_tag(file, "ImageWidth", WIDTH), "BitsPerSample", bits)
    return file if palette is None else with_tag(file, "ColorMap", palette[:, : 2**bits].ravel())


@each_channel_count
def test_every_mode_and_compression_of_tiff(host, channels):
    modes = ("1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK", "YCbCr", "I", "F")
    lossless = ("raw", "packbits", "tiff_lzw", "tiff_adobe_deflate", "lzma", "zstd")
    kinds = [
        *itertools.product(modes, lossless),
        *itertools.product(["1"], ("tiff_ccitt", "group3", "group4")),
        *itertools.product(("L", "RGB", "CMYK", "YCbCr"), ["jpeg"]),
    ]
    files = [encode(PICTURE.convert(mode), "TIFF", compression=way) for mode, way in kinds]
    files += [encode(PICTURE, "TIFF", **TWO_FRAMES), encode(PICTURE, "TIFF", big_tiff=True)]
    assert_as_pillow(host, files, channels)


@each_channel_count
def test_every_layout_of_tiff(host, channels):
    colours = [("rgb", 3, ()), ("separated", 4, ()), ("rgb", 4, (1,)), ("rgb", 4, (2,))]
    files = [
        tiff_file(
            noise(*SIZE, samples, highest=highest),
            photometric,
            extrasamples=extra,
            planarconfig=planes,
            byteorder=order,
            compression="zlib",
            predictor=True,
            **blocks,
        )
        for photometric, samples, extra in colours
        for highest in (255, 65535)
        for planes, order in itertools.product(("contig", "separate"), "<>")
        for blocks in ({"tile": (16, 16)}, {"rowsperstrip": 4})
    ]
    narrow = itertools.product((1, 2, 4), ("minisblack", "miniswhite", "palette"))
    files += [narrow_tiff(*kind) for kind in narrow]
    files.append(tiff_file(noise(*SIZE), "miniswhite"))
    assert_as_pillow(host, files, channels)


def test_deep_grey_is_scaled_as_in_a_png(host):
    deep = noise(*SIZE, highest=65535)
    files = [tiff_file(deep, "minisblack", byteorder=order) for order in "<>"]
    files.append(tiff_file(~deep, "miniswhite"))
    assert_as_pillow(host, files, references=[Image.fromarray((deep >> 8).astype("u1"))] * 3)


def test_numbers_in_a_tiff_are_cut_as_in_pillow_and_that_is_said_once(host):
    numbers = noise(*SIZE, highest=1000) / 3 - 20
    files = [tiff_file(numbers.astype(kind), "minisblack") for kind in ("i2", "i4", "f4")]
    assert_as_pillow(host, files)
    assert ["0 to 255" in line for line in warnings_in(images.run(host, files))] == [True]
    assert not warnings_in(images.run(host, [tiff_file(noise(*SIZE).astype("f4"), "minisblack")]))


def test_lab_is_near_what_pillow_interpolates(host):
    file = encode(PICTURE.convert("LAB"), "TIFF")
    distances = images.load(host, [file]) - images.stack([opened(file).convert("RGB")])
    assert distances.abs().mean() * 255 < 1


@each_channel_count
def test_every_kind_of_avif(host, channels):
    pictures = [PICTURE, Image.fromarray(noise(*SIZE, 4))]
    kinds = itertools.product(pictures, ("4:2:0", "4:2:2", "4:4:4"), ("full", "limited"))
    files = [encode(each, "AVIF", subsampling=way, range=span) for each, way, span in kinds]
    files += [
        encode(PICTURE, "AVIF", subsampling="4:0:0"),
        encode(PICTURE, "AVIF", **TWO_FRAMES),
    ]
    assert_as_pillow(host, files, channels)
    assert_as_pillow(host, [patched(AVIF, b"ftyp", 4, b"mif1")], channels, [opened(AVIF)])


@each_channel_count
def test_every_kind_of_heic(host, channels):
    pictures = [PICTURE, PICTURE.convert("L"), Image.fromarray(noise(*SIZE, 4))]
    files = [encode(each, "HEIF", chroma=chroma) for each in pictures for chroma in (422, 444)]
    files += [
        encode(PICTURE, "HEIF", chroma=444, quality=-1, matrix_coefficients=0),
        encode(PICTURE, "HEIF", chroma=444, matrix_coefficients=1, full_range_flag=0),
        encode(PICTURE, "HEIF", chroma=444, primary_index=1, **TWO_FRAMES),
        patched(HEIF, b"ftyp", 4, b"mif1"),
    ]
    assert_as_pillow(host, files, channels)
    usual = [encode(noise_picture(100, 150), "HEIF", tile_size=side) for side in (0, 64)]
    assert_as_pillow(host, usual, channels, levels=1)


def test_a_heic_may_share_its_metadata_with_a_tone_map_as_on_ios_18(host):
    """The XMP item turns into the tone map, and its reference makes room for a second target."""
    file = photo("HEIF", 6, SIZE, chroma=444, xmp=b"<x/>").replace(b"mime", b"tmap", 1)
    at = file.index(b"cdsc") - 4
    exif, image, tone_map = struct.unpack_from(">8xH2xH8xH", file, at)
    shared = struct.pack(">I4s4H", 16, b"cdsc", exif, 2, image, tone_map)
    file = file[:at] + shared + struct.pack(">I4s2H", 12, b"free", tone_map, 0) + file[at + 28 :]
    assert_as_pillow(host, [file], references=[opened(photo("HEIF", 6, SIZE, chroma=444))])


def test_many_threads_decode_at_once(host):
    files = [BMP, GIF, TIFF, AVIF, HEIF] * 20
    expected = images.stack(opened(file).convert("RGB") for file in files)
    assert images.load(host, files, "--set", "run.threads=8").equal(expected)


HUGE = "9000x9000 is more than the 67108864 pixels"
ENDS_EARLY = "file: it ends early"
TILED = tiff_file(noise(*SIZE, 3), "rgb", tile=(16, 16), compression="zlib")
BAD_FILES = {
    "bmp cut": (BMP[:-4], "BMP " + ENDS_EARLY),
    "bmp runs cut": (rle_file(8)[:-20], ENDS_EARLY),
    "bmp huge": (patched(BMP, b"BM", 18, struct.pack("<II", 9000, 9000)), HUGE),
    "bmp far pixels": (patched(BMP, b"BM", 10, b"\xff" * 4), ENDS_EARLY),
    "bmp of 7 bits": (bmp_file(7), "BMP file"),
    "bmp holding a jpeg": (patched(BMP, b"BM", 30, b"\4"), "compression 4 is not supported"),
    "gif cut": (GIF[:-100], "GIF " + ENDS_EARLY),
    "gif empty": (b"GIF89a\1\0\1\0\0\0\0;", "holds no image"),
    "gif huge": (patched(GIF, b"GIF8", 6, struct.pack("<HH", 9000, 9000)), HUGE),
    "tiff cut": (TIFF[:-100], "TIFF " + ENDS_EARLY),
    "tiff cut in its header": (TIFF[:30], ENDS_EARLY),
    "tiff changed": (TILED[:-40] + bytes(40), "TIFF file"),
    "tiff huge": (with_tag(with_tag(TILED, "ImageWidth", 9000), "ImageLength", 9000), HUGE),
    "tiff huge tiles": (with_tag(with_tag(TILED, "TileWidth", 9000), "TileLength", 9000), HUGE),
    "tiff bands": (tiff_file(noise(*SIZE, 13), "minisblack", planarconfig="contig"), "13 bands"),
    "tiff real colours": (tiff_file(np.ones((*SIZE, 3), "f4"), "rgb"), "32-bit samples"),
    "avif cut": (AVIF[:-100], "AVIF " + ENDS_EARLY),
    "avif stub": (b"\0\0\0\x10ftypavif\0\0\0\0", "AVIF file"),
    "avif huge": (patched(AVIF, b"ispe", 8, struct.pack(">II", 9000, 9000)), HUGE),
    "heic cut": (HEIF[:-100], "HEIC " + ENDS_EARLY),
    "heic stub": (b"\0\0\0\x10ftypheic\0\0\0\0", "HEIC file"),
    "heic huge": (patched(HEIF, b"ispe", 8, struct.pack(">II", 9000, 9000)), HUGE),
}


def test_bad_files_are_named_with_their_causes_and_the_libraries_print_nothing(host):
    bad = [file for file, _ in BAD_FILES.values()]
    said = images.run(host, [JPEG, *bad], max_bad_samples=len(bad))
    causes = dict(re.findall(r'sample "image(\d+)": (.*)', said))
    for number, (name, (_, cause)) in enumerate(BAD_FILES.items(), 1):
        assert cause in causes[str(number)], name
    assert len(said.splitlines()) == len(bad) + len(images.run(host, [JPEG]).splitlines())


def test_a_run_maps_only_the_libraries_of_its_formats(host):
    def libraries(file):
        settings = images.write_shard(host, [file])
        said = batches.read_data(host, settings=settings, env={"LD_DEBUG": "files"}).stderr
        return set(re.findall(r"file=lib(gdk_pixbuf|gif|tiff|avif|heif)\b", said))

    assert libraries(JPEG) == set()
    assert libraries(TIFF) == {"tiff"}


def test_a_missing_module_names_its_package_and_is_no_bad_sample(host):
    shutil.copytree(BUILD / "bin", host.folder / "bin")
    plugins = "lib/trainhost"
    shutil.copytree(BUILD / plugins, host.folder / plugins, True, shutil.ignore_patterns("tiff.so"))
    data = Reader(host, "imagefolder")
    data.write("a/0.jpg", JPEG)
    data.write("b/0.tif", TIFF)
    command = ["bin/trainhost", "data", "-c", "run.ini", "--set", "train.max_bad_samples=9"]
    result = subprocess.run(command, cwd=host.folder, env=host.env, capture_output=True, text=True)
    assert result.returncode == 2
    assert re.search("b/0.tif.*trainhost-image-formats, or install libtiff-dev", result.stderr)


NAMED = {"jfif": JPEG, "bmp": BMP, "GIF": GIF, "tiff": TIFF, "avif": AVIF, "HEIC": HEIF}
UPRIGHT = [opened(file).convert("RGB") for file in NAMED.values()]


def test_their_extensions_count_in_a_folder_and_for_predict(host):
    data = Reader(host, "imagefolder")
    files = NAMED | {"jpe": JPEG, "heif": HEIF}
    names = [f"{row % 2}/{row}.{extension}" for row, extension in enumerate(files)]
    for name, file in zip(names, files.values(), strict=True):
        data.write(name, file)
    names.sort()
    pictures = [opened((data.folder / name).read_bytes()).convert("RGB") for name in names]
    assert_samples(data.read(), names, pictures, [int(name[0]) for name in names])
    data.run()
    lines = data.run("predict", "data").stdout.splitlines()
    assert [json.loads(line)["file"] for line in lines] == [f"data/{name}" for name in names]


def test_their_extensions_count_in_a_tar_and_pack_gives_them(host):
    data = Reader(host, "webdataset")
    for name, extensions in (("named", NAMED), ("unnamed", ["image"] * len(NAMED))):
        rows = enumerate(zip(extensions, NAMED.values(), strict=True))
        pairs = (((f"{row}.{end}", file), (f"{row}.cls", b"0")) for row, (end, file) in rows)
        data.write(f"{name}.tar", tar_file(itertools.chain(*pairs)))
    assert_samples(data.read(source="data/named.tar"), "012345", UPRIGHT, [0] * 6)
    data.run("pack", "out", source="data/unnamed.tar", input="image")
    with tarfile.open(next(host.folder.glob("out/*.tar"))) as shard:
        packed = sorted(name for name in shard.getnames() if not name.endswith(".cls"))
    assert packed == ["0.jpg", "1.bmp", "2.gif", "3.tif", "4.avif", "5.heic"]
