/* PNG through libspng. Of 16 bits the upper 8 count; transparency and gamma are ignored. */
#include <ctype.h>
#include <endian.h>
#include <spng.h>

#include "exif.h"

enum {
    MAX_METADATA_BYTES = 64 << 20, /* texts and colour profiles, unpacked */
    SIGNATURE_BYTES = 8,
    CHUNK_HEAD_BYTES = 8, /* a length and a name */
    CHECKSUM_BYTES = 4,
};

static th_status translate(int code, th_error *error)
{
    if (code == SPNG_OK)
        return TH_OK;
    return th_fail(error, code == SPNG_EMEM ? TH_NO_MEMORY : TH_DAMAGED, "%s",
                   code == SPNG_IO_EOF ? TRUNCATED : spng_strerror(code));
}

/* Not through the library, which drops a chunk that starts with "Exif", as some programs' do. */
static span find_exif_chunk(span file)
{
    for (size_t at = SIGNATURE_BYTES; at + CHUNK_HEAD_BYTES <= file.bytes;) {
        uint32_t length;
        memcpy(&length, file.data + at, sizeof length);
        const uint8_t *name = file.data + at + sizeof length;
        at += CHUNK_HEAD_BYTES;
        if (memcmp(name, "eXIf", 4) == 0)
            return (span){file.data + at, SMALLER(be32toh(length), file.bytes - at)};
        at += (size_t)be32toh(length) + CHECKSUM_BYTES;
    }
    return (span){0};
}

/* ImageMagick's EXIF: three lines of heading, then lines of hexadecimal. Overwrites the text. */
static span unpack_profile(char *text)
{
    uint8_t *block = (uint8_t *)text;
    size_t bytes = 0;
    for (int lines = 0; *text && lines < 3; text++)
        lines += *text == '\n';
    for (; *text; text++)
        if (isxdigit((uint8_t)text[0]) && isxdigit((uint8_t)text[1])) {
            block[bytes++] = (uint8_t)strtoul((char[]){text[0], text[1], 0}, NULL, 16);
            text++;
        }
    return (span){block, bytes};
}

static th_status read_orientation(spng_ctx *library, decoding *job, th_error *error)
{
    span exif = find_exif_chunk(job->file), xmp = {0};
    uint32_t count = 0;
    struct spng_text *texts = NULL;
    if (spng_get_text(library, NULL, &count) == SPNG_OK && count > 0) {
        texts = calloc(count, sizeof *texts);
        if (!texts)
            return translate(SPNG_EMEM, error);
        spng_get_text(library, texts, &count);
    }
    for (uint32_t at = 0; texts && at < count; at++) {
        char *text = texts[at].text;
        if (text && strcmp(texts[at].keyword, "XML:com.adobe.xmp") == 0)
            xmp = (span){(const uint8_t *)text, strlen(text)};
        if (text && !exif.data && strcmp(texts[at].keyword, "Raw profile type exif") == 0)
            exif = unpack_profile(text);
    }
    free(texts);
    job->orientation = orientation_of(exif_tag(exif), xmp_tag(xmp));
    return TH_OK;
}

/* In place, so from the end. The rows come packed, and each starts with a new byte. */
static void unpack_bits(uint8_t *numbers, th_extent size, int bits)
{
    int64_t stride = (size.width * bits + 7) / 8;
    for (int64_t row = size.height; row-- > 0;)
        for (int64_t column = size.width; column-- > 0;) {
            uint8_t packed = numbers[row * stride + column * bits / 8];
            numbers[row * size.width + column] =
                packed >> (8 - bits - column * bits % 8) & ((1 << bits) - 1);
        }
}

/* Of grey or a palette. */
static th_status read_numbers(spng_ctx *library, th_extent size, int bits, th_sample *sample,
                              th_error *error)
{
    void *numbers;
    TH_TRY(image_replace(sample, TH_UINT8, size, bits == 16 ? 2 : 1, &numbers, error));
    size_t bytes = th_shape_bytes(&sample->input.shape);
    memset(numbers, 0, bytes); /* an interlaced file's bits are added to what is there */
    TH_TRY(translate(spng_decode_image(library, numbers, bytes, SPNG_FMT_RAW, 0), error));
    if (bits < 8)
        unpack_bits(numbers, size, bits);
    return TH_OK;
}

static th_status read_colours(spng_ctx *library, th_extent size, bool grey, th_sample *sample,
                              th_error *error)
{
    void *pixels;
    TH_TRY(image_replace(sample, TH_UINT8, size, grey ? 1 : 3, &pixels, error));
    size_t bytes = th_shape_bytes(&sample->input.shape);
    int format = grey ? SPNG_FMT_G8 : SPNG_FMT_RGB8;
    return translate(spng_decode_image(library, pixels, bytes, format, 0), error);
}

static th_status read_image(spng_ctx *library, decoding *job, th_error *error)
{
    struct spng_ihdr header;
    TH_TRY(
        translate(spng_set_chunk_limits(library, MAX_METADATA_BYTES, MAX_METADATA_BYTES), error));
    TH_TRY(translate(spng_set_png_buffer(library, job->file.data, job->file.bytes), error));
    TH_TRY(translate(spng_get_ihdr(library, &header), error));
    th_extent size = {header.height, header.width};
    TH_TRY(extent_check(size, TH_DAMAGED, error));

    bool grey = header.color_type == SPNG_COLOR_TYPE_GRAYSCALE;
    if (job->wants_numbers && (grey || header.color_type == SPNG_COLOR_TYPE_INDEXED))
        TH_TRY(read_numbers(library, size, header.bit_depth, job->sample, error));
    else if (job->wants_numbers && header.bit_depth == 16)
        return th_fail(error, TH_DAMAGED, "a mask of 16 bits must be grey, without alpha");
    else
        TH_TRY(read_colours(library, size, grey && header.bit_depth <= 8, job->sample, error));
    return job->reads_exif ? read_orientation(library, job, error) : TH_OK;
}

th_status decode_png(decoding *job, th_error *error)
{
    spng_ctx *library = spng_ctx_new(0);
    if (!library)
        return translate(SPNG_EMEM, error);
    th_status status = read_image(library, job, error);
    spng_ctx_free(library);
    return status;
}
