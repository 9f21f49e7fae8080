/* trainhost store cp with "-": an object to standard output, or standard input to an object. */
#include "base/checksum.h"
#include "base/machine.h"
#include "commands.h"

#include <errno.h>

#define PIECE_BYTES (64 * MIB) /* several parts, which come at once */

/* Sets `*wanted` to false where the reader has left, as `head` does. */
static th_status write_output(const void *data, uint64_t bytes, bool *wanted, th_error *error)
{
    *wanted = fwrite(data, 1, bytes, stdout) == bytes && fflush(stdout) == 0;
    if (!*wanted && errno != EPIPE)
        return th_fail(error, TH_FAILED, "standard output: %s", strerror(errno));
    clearerr(stdout);
    return TH_OK;
}

/* What is written cannot be taken back, so a wrong checksum is only an error. */
static th_status write_pieces(storage *stores, const char *url, const th_object *object,
                              void *piece, th_error *error)
{
    uint32_t crc32c = 0;
    bool wanted = true;
    for (uint64_t offset = 0; offset < object->bytes && wanted; offset += PIECE_BYTES) {
        uint64_t bytes = MIN(object->bytes - offset, PIECE_BYTES);
        TH_TRY(storage_read(stores, url, object, offset, bytes, piece, error));
        crc32c = checksum_crc32c(crc32c, piece, bytes);
        if (offset + bytes == object->bytes && (object->flags & TH_OBJECT_HAS_CRC32C) &&
            crc32c != object->crc32c)
            return th_fail(error, TH_DAMAGED,
                           "%s: is damaged: its checksum does not match; discard what was written",
                           url);
        TH_TRY(write_output(piece, bytes, &wanted, error));
    }
    return TH_OK;
}

th_status store_to_output(storage *stores, const char *url, const th_object *object,
                          th_error *error)
{
    blob content = {0};
    bool whole = object->bytes <= PIECE_BYTES;
    th_status status = whole ? storage_fetch(stores, url, PIECE_BYTES, NULL, &content, error)
                             : memory_large(PIECE_BYTES, url, (void **)&content.data, error);
    if (status == TH_OK)
        status = whole ? write_output(content.data, content.object.bytes, &(bool){true}, error)
                       : write_pieces(stores, url, object, content.data, error);
    free(content.data);
    return status;
}

/* A store must know an object's length before its first byte, and there may be no disk. */
static th_status read_input(blob *content, th_error *error)
{
    uint64_t most = machine_memory() / 2;
    uint64_t *bytes = &content->object.bytes;
    while (!feof(stdin)) {
        char *larger = *bytes <= most ? realloc(content->data, *bytes + PIECE_BYTES) : NULL;
        if (!larger)
            return th_fail(error, TH_NO_MEMORY,
                           "standard input: it waits in memory, and there is none for more than "
                           "%s; write it to a file, and copy that",
                           text_bytes(*bytes).text);
        content->data = larger;
        *bytes += fread(larger + *bytes, 1, PIECE_BYTES, stdin);
        if (ferror(stdin))
            return th_fail(error, TH_FAILED, "standard input: %s", strerror(errno));
    }
    return TH_OK;
}

th_status store_from_input(storage *stores, const char *url, th_error *error)
{
    TH_TRY(storage_check_writable(stores, url, error));
    blob content = {0};
    th_status status = read_input(&content, error);
    if (status == TH_OK)
        status = storage_put(stores, url, content.data, content.object.bytes, TH_WRITE_ALWAYS, NULL,
                             error);
    free(content.data);
    return status;
}
