#include "sniff.h"

#include <string.h>
#include <strings.h>

enum {
    SHOWN_BYTES = 8,
};

/* In a signature, '_' stands for any byte. */
#define SIGNATURE(text)                                                                            \
    {                                                                                              \
        (const uint8_t *)(text), sizeof(text) - 1                                                  \
    }

/* AVIF is a kind of HEIF, and may say so only among the further brands in the file's first box. */
static th_status decode_by_brand(decoding *job, th_error *error)
{
    size_t box_bytes = SMALLER(job->file.data[3], job->file.bytes);
    return (memmem(job->file.data, box_bytes, "avi", 3) ? decode_avif : decode_heif)(job, error);
}

static const struct {
    span signature;
    image_format format;
} known[] = {
    {SIGNATURE("\xFF\xD8\xFF"), {"JPEG", decode_jpeg}},
    {SIGNATURE("\x89PNG\r\n\x1A\n"), {"PNG", decode_png}},
    {SIGNATURE("RIFF____WEBP"), {"WebP", decode_webp}},
    {SIGNATURE("P1"), {"PBM", decode_pnm}},
    {SIGNATURE("P2"), {"PGM", decode_pnm}},
    {SIGNATURE("P3"), {"PPM", decode_pnm}},
    {SIGNATURE("P4"), {"PBM", decode_pnm}},
    {SIGNATURE("P5"), {"PGM", decode_pnm}},
    {SIGNATURE("P6"), {"PPM", decode_pnm}},
    {SIGNATURE("GIF8"), {"GIF", decode_gif}},
    {SIGNATURE("BM_____________\0\0\0"), {"BMP", decode_bmp}},
    {SIGNATURE("II*\0"), {"TIFF", decode_tiff}},
    {SIGNATURE("MM\0*"), {"TIFF", decode_tiff}},
    {SIGNATURE("II+\0"), {"TIFF", decode_tiff}},
    {SIGNATURE("MM\0+"), {"TIFF", decode_tiff}},
    {SIGNATURE("____ftypavi"), {"AVIF", decode_avif}},
    {SIGNATURE("____ftyphei"), {"HEIC", decode_heif}},
    {SIGNATURE("____ftyphev"), {"HEIC", decode_heif}},
    {SIGNATURE("____ftypm_f1"), {"HEIF", decode_by_brand}},
    {SIGNATURE("\0\0\0\fjP  "), {"JPEG 2000", NULL}},
    {SIGNATURE("\xFF\x4F\xFF\x51"), {"JPEG 2000", NULL}},
    {SIGNATURE("\0\0\0\fJXL "), {"JPEG XL", NULL}},
    {SIGNATURE("\xFF\n"), {"JPEG XL", NULL}},
    {SIGNATURE("\x93NUMPY"), {"NumPy", NULL}},
    {SIGNATURE("%PDF"), {"PDF", NULL}},
};

static bool has_signature(span file, span signature)
{
    if (file.bytes < signature.bytes)
        return false;
    for (size_t at = 0; at < signature.bytes; at++)
        if (signature.data[at] != '_' && signature.data[at] != file.data[at])
            return false;
    return true;
}

/* Whether the text starts so, in either case, after blanks and a byte order mark. */
static bool opens_with(span file, const char *start)
{
    static const char skipped[] = " \t\r\n\xEF\xBB\xBF";
    size_t at = 0, bytes = strlen(start);
    while (at < file.bytes && memchr(skipped, file.data[at], sizeof skipped - 1))
        at++;
    return file.bytes - at >= bytes && strncasecmp((const char *)file.data + at, start, bytes) == 0;
}

static th_status explain_unknown(span file, th_error *error)
{
    if (file.bytes == 0)
        return th_fail(error, TH_DAMAGED, "the image file is empty");
    if (opens_with(file, "<!doctype html") || opens_with(file, "<html") ||
        opens_with(file, "<head"))
        return th_fail(error, TH_DAMAGED,
                       "this is an HTML page, not an image; its download probably failed");
    if (opens_with(file, "<?xml") || opens_with(file, "<svg"))
        return th_fail(error, TH_DAMAGED, "this is an XML document, not an image of pixels");
    if (opens_with(file, "version https://git-lfs"))
        return th_fail(error, TH_DAMAGED,
                       "this is a Git LFS pointer, not an image; run `git lfs pull`");
    char shown[3 * SHOWN_BYTES + 1];
    for (size_t at = 0; at < SHOWN_BYTES && at < file.bytes; at++)
        snprintf(shown + 3 * at, sizeof shown - 3 * at, " %02x", file.data[at]);
    return th_fail(error, TH_DAMAGED,
                   "this is no image file of a known format: its %zu bytes begin with%s",
                   file.bytes, shown);
}

th_status sniff_format(span file, image_format *format, th_error *error)
{
    for (size_t row = 0; row < TH_COUNT(known); row++) {
        if (!has_signature(file, known[row].signature))
            continue;
        *format = known[row].format;
        if (!format->decode)
            return th_fail(error, TH_DAMAGED,
                           "the format %s is not supported; convert it to JPEG or PNG",
                           format->name);
        return TH_OK;
    }
    return explain_unknown(file, error);
}
