import io
import struct

import pillow_heif
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

pillow_heif.register_heif_opener()

XMP = '<a tiff:Orientation="3"/>'


def exif(endian, orientation=6):
    block = Image.Exif()
    block.endian = endian
    block[ExifTags.Base.Make] = "maker"
    block[ExifTags.Base.Orientation] = orientation
    return block.tobytes()


def encoded(mode, kind, size=(9, 5), orientation=6, **options):
    file = io.BytesIO()
    picture = Image.radial_gradient("L").resize(size).convert(mode)
    picture.info.pop("icc_profile", None)  # LAB's holds the time of day
    picture.save(file, kind, exif=exif("<", orientation), **options)
    return file.getvalue()


def png_with_texts():
    file, texts = io.BytesIO(), PngImagePlugin.PngInfo()
    texts.add_itxt("XML:com.adobe.xmp", XMP)
    texts.add_text("Raw profile type exif", f"\nexif\n1\n{exif('<').hex()}\n")
    Image.new("L", (2, 2)).save(file, "PNG", pnginfo=texts)
    return file.getvalue()


def bmp(bits, compression, rest):
    header = struct.pack("<IiiHHI20x", 40, 4, 2, 1, bits, compression)
    return b"BM" + bytes(12) + header + rest


def tiff(shape, kind, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, shape=shape, dtype=kind, metadata=None, **options)
    return file.getvalue()


SEEDS = {
    "bmp": [
        *(encoded(mode, "BMP") for mode in ("1", "P", "RGB", "RGBA")),
        bmp(4, 2, bytes(64) + bytes([2, 18, 0, 2, 1, 1, 0, 3, 1, 2, 0, 0, 0, 1])),
        bmp(8, 1, bytes(1024) + bytes([4, 7, 0, 0, 0, 4, 1, 2, 3, 4, 0, 1])),
        bmp(16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F) + bytes(16)),
    ],
    "gif": [encoded("P", "GIF", transparency=1), encoded("L", "GIF", (16, 16), comment="a")],
    "tiff": [
        *(encoded(mode, "TIFF") for mode in ("1", "PA", "I;16", "F", "CMYK", "YCbCr", "LAB")),
        *(encoded("YCbCr", "TIFF", compression=way) for way in ("jpeg", "tiff_lzw")),
        encoded("1", "TIFF", compression="group4"),
        tiff((4, 3, 2), "u2", photometric="rgb", planarconfig="separate", extrasamples=[1]),
        tiff((17, 3, 3), "u1", photometric="rgb", tile=(16, 16)),
    ],
    "avif": [encoded(mode, "AVIF") for mode in ("L", "RGBA")],
    "heif": [encoded("RGBA", "HEIF"), encoded("L", "HEIF", xmp=b"x").replace(b"mime", b"tmap")],
    "exif": [exif("<"), exif(">"), exif(">").removeprefix(b"Exif\0\0"), XMP.encode()],
    "decode": [
        *(encoded(mode, "JPEG", optimize=True) for mode in ("L", "RGB", "CMYK")),
        encoded("RGB", "JPEG", progressive=True),
        encoded("RGB", "JPEG", size=(48, 40), orientation=7, xmp=XMP.encode()),
        *(encoded(mode, "PNG") for mode in ("1", "P", "LA", "RGB")),
        png_with_texts(),
        *(encoded("RGBA", "WEBP", lossless=lossless) for lossless in (False, True)),
        *(encoded(mode, "PPM") for mode in ("1", "L", "I", "RGB")),
        b"P1 2 2 01\n1 0",
        b"P2\n# a comment\n2 1 1000\n7 1000\n",
        b"P3 1 1 15 1 2 3",
        b"\xef\xbb\xbf <!DOCTYPE html>",
        b"GIF89a",
    ],
}
