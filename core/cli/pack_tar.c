#include "pack_tar.h"

#include <inttypes.h>

#define BLOCK_BYTES 512
#define PATH_RECORD " path=\n"

typedef struct tar_header {
    char name[100];
    char mode[8];
    char owner[8];
    char group[8];
    char size[12];
    char time[12];
    char checksum[8];
    char type;
    char link[100];
    char magic[6];
    char version[2];
    char rest[247];
} tar_header;

_Static_assert(sizeof(tar_header) == BLOCK_BYTES, "a header is one block");

static uint64_t member_bytes(uint64_t bytes)
{
    return BLOCK_BYTES + (uint64_t)round_up((int64_t)bytes, BLOCK_BYTES);
}

/* The length of the PAX record for the name, its own digits included; 0 where none is needed. */
static size_t record_bytes(const char *name)
{
    if (strlen(name) <= sizeof((tar_header *)NULL)->name)
        return 0;
    size_t rest = strlen(name) + strlen(PATH_RECORD), digits = 1;
    while ((size_t)snprintf(NULL, 0, "%zu", rest + digits) > digits)
        digits++;
    return rest + digits;
}

uint64_t tar_file_bytes(const char *name, uint64_t bytes)
{
    size_t record = record_bytes(name);
    return (record ? member_bytes(record) : 0) + member_bytes(bytes);
}

static char *put_member(char *at, char type, const char *name, const void *content, uint64_t bytes)
{
    tar_header header = {.mode = "0000644",
                         .owner = "0000000",
                         .group = "0000000",
                         .time = "00000000000",
                         .type = type,
                         .magic = "ustar",
                         .version = {'0', '0'}};
    memcpy(header.name, name, MIN(strlen(name), sizeof header.name));
    snprintf(header.size, sizeof header.size, "%011" PRIo64, bytes % (8 * GIB));
    memset(header.checksum, ' ', sizeof header.checksum);
    unsigned sum = 0;
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const uint8_t *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%06o", sum);

    memcpy(at, &header, sizeof header);
    memcpy(at + BLOCK_BYTES, content, bytes);
    memset(at + BLOCK_BYTES + bytes, 0, member_bytes(bytes) - BLOCK_BYTES - bytes);
    return at + member_bytes(bytes);
}

char *tar_put_file(char *at, const char *name, const void *content, uint64_t bytes)
{
    size_t length = record_bytes(name);
    if (length) {
        char *record = text_format("%zu path=%s\n", length, name);
        at = put_member(at, 'x', "PaxHeader", record, length);
        free(record);
    }
    return put_member(at, '0', name, content, bytes);
}

char *tar_put_end(char *at)
{
    memset(at, 0, TAR_END_BYTES);
    return at + TAR_END_BYTES;
}
