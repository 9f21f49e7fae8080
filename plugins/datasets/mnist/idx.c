#include "idx.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

#include "dataset/gzip.h"

enum {
    TYPE_UNSIGNED_BYTE = 8,
    DEFLATE_BEST_RATIO = 1032,
};

static const char *kind_name(int kind)
{
    return kind == IDX_IMAGES ? "images" : "labels";
}

static th_status read_header_bytes(byte_stream *stream, const idx_file *file, void *buffer,
                                   uint64_t bytes, th_error *error)
{
    uint64_t got;
    TH_TRY(stream_read(stream, buffer, bytes, &got, error));
    if (got < bytes)
        return th_fail(error, TH_DAMAGED, "%s: is %s; download it again", file->url,
                       file->stored_bytes ? "truncated inside its IDX header" : "empty");
    return TH_OK;
}

static th_status check_magic(const idx_file *file, const uint8_t magic[4], th_error *error)
{
    int type = magic[2], rank = magic[3];
    if (magic[0] != 0 || magic[1] != 0)
        return th_fail(error, TH_DAMAGED,
                       "%s: is not an IDX file: it starts with %02x %02x %02x %02x%s", file->url,
                       magic[0], magic[1], type, rank,
                       magic[0] == '<' ? ", like a web page; download it again" : "");
    if (type != TYPE_UNSIGNED_BYTE)
        return th_fail(error, TH_DAMAGED,
                       "%s: holds IDX type %d, but only unsigned bytes (type 8) can be read",
                       file->url, type);
    if (rank == (int)file->kind)
        return TH_OK;
    if (rank == IDX_IMAGES || rank == IDX_LABELS)
        return th_fail(error, TH_DAMAGED, "%s: holds %s, not %s; are the two files swapped?",
                       file->url, kind_name(rank), kind_name(file->kind));
    return th_fail(error, TH_DAMAGED, "%s: has %d dimensions, but %s have %d", file->url, rank,
                   kind_name(file->kind), file->kind);
}

static th_status read_header(byte_stream *stream, const idx_file *file, idx_array *array,
                             th_error *error)
{
    uint8_t magic[4];
    TH_TRY(read_header_bytes(stream, file, magic, sizeof magic, error));
    TH_TRY(check_magic(file, magic, error));
    uint32_t dims[] = {0, htobe32(1), htobe32(1)};
    TH_TRY(read_header_bytes(stream, file, dims, file->kind * sizeof dims[0], error));
    array->count = be32toh(dims[0]);
    array->height = be32toh(dims[1]);
    array->width = be32toh(dims[2]);

    uint64_t pixels = (uint64_t)array->height * array->width;
    if (array->count == 0)
        return th_fail(error, TH_DAMAGED, "%s: holds no %s", file->url, kind_name(file->kind));
    if (pixels == 0 || pixels > TH_MAX_PIXELS)
        return th_fail(error, TH_DAMAGED,
                       "%s: declares images of %" PRIu32 "x%" PRIu32
                       " pixels, but an image has from 1 to %" PRId64,
                       file->url, array->height, array->width, TH_MAX_PIXELS);
    array->bytes = array->count * pixels;
    return TH_OK;
}

static th_status fail_length(const idx_file *file, const idx_array *array, const char *fault,
                             th_error *error)
{
    return th_fail(error, TH_DAMAGED,
                   "%s: %s the %" PRIu32 " %s (%" PRIu64
                   " bytes) that its header declares; download it again",
                   file->url, fault, array->count, kind_name(file->kind), array->bytes);
}

static th_status read_values(byte_stream *stream, const idx_file *file, uint64_t memory_limit,
                             idx_array *array, th_error *error)
{
    const char *truncated = "is truncated: it ends before";
    bool is_packed = stream->below != NULL;
    if (array->bytes / (is_packed ? DEFLATE_BEST_RATIO : 1) > file->stored_bytes)
        return fail_length(file, array, truncated, error);
    if (array->bytes > memory_limit)
        return th_fail(error, TH_INVALID,
                       "%s: its %s take %" PRIu64 " bytes, but [cache] limit is %" PRIu64
                       "; raise the limit",
                       file->url, kind_name(file->kind), array->bytes, memory_limit);

    /* Asking for one byte more finds a surplus, and makes gzip reach its checksum. */
    array->values = malloc(array->bytes + 1);
    if (!array->values)
        return th_fail(error, TH_NO_MEMORY, "%s: no memory for its %" PRIu64 " bytes", file->url,
                       array->bytes);
    uint64_t got;
    TH_TRY(stream_read(stream, array->values, array->bytes + 1, &got, error));
    if (got != array->bytes)
        return fail_length(file, array, got < array->bytes ? truncated : "is longer than", error);
    return TH_OK;
}

th_status idx_read(const th_io *io, const idx_file *file, uint64_t memory_limit, idx_array *array,
                   th_error *error)
{
    byte_stream *stream;
    th_status status = stream_open(io, file->url, NULL, NULL, &stream, error);
    if (status == TH_OK)
        status = gzip_unpack(&stream, error);
    if (status == TH_OK)
        status = read_header(stream, file, array, error);
    if (status == TH_OK)
        status = read_values(stream, file, memory_limit, array, error);
    stream_close(stream);
    return status;
}
