#include "zip.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>
#include <string.h>

#define MOST_MEMBERS 200000
/* PyTorch compresses nothing, but bytes and halves grow as they become fp32. */
#define GROWTH 6
#define LEAST_SPARE_BYTES (UINT64_C(64) << 20)

th_status zip_allocate(zip_file *zip, uint64_t bytes, void **memory, th_error *error)
{
    if (bytes > zip->spare_bytes)
        return th_fail(error, TH_DAMAGED, "it unpacks to more than %d times its size", GROWTH);
    zip->spare_bytes -= bytes;
    *memory = calloc(1, bytes + 1);
    return *memory ? TH_OK : th_fail(error, TH_NO_MEMORY, "no memory to read it");
}

static th_status fail_reading(struct archive *reader, th_error *error)
{
    const char *reason = archive_error_string(reader);
    return th_fail(error, TH_DAMAGED, "it is no whole zip file, as a .pt2 is (%s)",
                   reason ? reason : "it ends early");
}

static th_status read_member(zip_file *zip, struct archive *reader, struct archive_entry *entry,
                             th_error *error)
{
    const char *path = archive_entry_pathname(entry), *slash = path ? strchr(path, '/') : NULL;
    if (archive_entry_filetype(entry) != AE_IFREG || (slash && strstr(slash, "/sample_inputs/")))
        return TH_OK;
    if (zip->count == MOST_MEMBERS)
        return th_fail(error, TH_DAMAGED, "it has more than %d members", MOST_MEMBERS);
    zip_member *added = &zip->members[zip->count++];
    added->name = strdup(slash ? slash + 1 : path ? path : "");
    added->bytes = (uint64_t)archive_entry_size(entry);
    if (!added->name)
        return th_fail(error, TH_NO_MEMORY, "no memory to read it");
    TH_TRY(zip_allocate(zip, added->bytes, (void **)&added->data, error));
    char beyond; /* reading to the end verifies the checksum */
    if (archive_read_data(reader, added->data, added->bytes) != (la_ssize_t)added->bytes ||
        archive_read_data(reader, &beyond, 1) != 0)
        return fail_reading(reader, error);
    return TH_OK;
}

static th_status read_members(zip_file *zip, struct archive *reader, th_error *error)
{
    for (;;) {
        struct archive_entry *entry;
        const int result = archive_read_next_header(reader, &entry);
        if (result == ARCHIVE_EOF)
            return TH_OK;
        if (result < ARCHIVE_WARN)
            return fail_reading(reader, error);
        TH_TRY(read_member(zip, reader, entry, error));
    }
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const zip_member *)a)->name, ((const zip_member *)b)->name);
}

th_status zip_open(zip_file *zip, const void *data, uint64_t bytes, th_error *error)
{
    *zip = (zip_file){.members = calloc(MOST_MEMBERS, sizeof(zip_member)),
                      .spare_bytes = GROWTH * bytes + LEAST_SPARE_BYTES};
    struct archive *reader = zip->members ? archive_read_new() : NULL;
    if (!reader)
        return th_fail(error, TH_NO_MEMORY, "no memory to read it");
    archive_read_support_format_zip_seekable(reader);
    const th_status status = archive_read_open_memory(reader, data, bytes) == ARCHIVE_OK
                                 ? read_members(zip, reader, error)
                                 : fail_reading(reader, error);
    archive_read_free(reader);
    if (status == TH_OK)
        qsort(zip->members, zip->count, sizeof *zip->members, by_name);
    return status;
}

void zip_close(zip_file *zip)
{
    for (size_t i = 0; i < zip->count; i++) {
        free(zip->members[i].name);
        free(zip->members[i].data);
    }
    free(zip->members);
    *zip = (zip_file){0};
}

zip_member *zip_find(const zip_file *zip, const char *format, ...)
{
    char name[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    return bsearch(&(zip_member){.name = name}, zip->members, zip->count, sizeof *zip->members,
                   by_name);
}
