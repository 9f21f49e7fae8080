#include "subject.h"

#include "base/checksum.h"
#include "config/url.h"

#include <internal/clock.h>

#define MOST_TRIES 60
#define PATTERN_BYTES (LARGE_BYTES + 1024)

static struct {
    storage *stores;
    const char *folder;
    instance *store;
    char *pattern;
} subject;

static _Thread_local th_error last_error;
static _Thread_local const char *last_name = "";
static _Thread_local bool last_was_repeated;

/* Sets `status` to the result of `attempt`, in which `table` and `request` are known. */
#define CALL_SLOT(status, name, attempt)                                                           \
    do {                                                                                           \
        call operation;                                                                            \
        const char *url = subject_url(name);                                                       \
        (status) = call_begin(&operation, subject.stores, url, false, &last_error);                \
        const th_store *table = operation.table;                                                   \
        const th_request *request = &operation.request;                                            \
        int tries = 0;                                                                             \
        if ((status) == TH_OK)                                                                     \
            do {                                                                                   \
                *last_error.message = 0;                                                           \
                (status) = (attempt);                                                              \
            } while (should_repeat(status, &tries));                                               \
        last_name = (name);                                                                        \
        last_was_repeated = tries > 0;                                                             \
        free((char *)request->path);                                                               \
    } while (0)

static bool should_repeat(th_status status, int *tries)
{
    if (status != TH_RETRY || *tries == MOST_TRIES)
        return false;
    clock_sleep(0.002 * ++*tries);
    return true;
}

th_status subject_open(storage *stores, const char *folder, th_error *error)
{
    subject.stores = stores;
    subject.folder = folder;
    subject.pattern = kept(memory_new(PATTERN_BYTES));
    for (size_t i = 0; i < PATTERN_BYTES; i++)
        subject.pattern[i] = (char)(i % 251);
    return instance_open(stores, folder, &subject.store, error);
}

void subject_enter(const char *folder)
{
    subject.folder = folder;
}

const char *subject_url(const char *name)
{
    return kept(url_join(subject.folder, name));
}

th_status subject_require_unused(th_error *error)
{
    listing entries = {0};
    th_status status = storage_list(subject.stores, subject.folder, false, &entries, error);
    for (size_t i = 0; i < entries.count && status == TH_OK; i++)
        if (!text_equal(entries.items[i].name, "given/"))
            status = th_fail(error, TH_INVALID, "%s: holds \"%s\"; --keep needs an empty folder",
                             subject.folder, entries.items[i].name);
    listing_free(&entries);
    return status;
}

const instance *subject_store(void)
{
    return subject.store;
}

static const char *status_name(th_status status)
{
    static const char *const names[] = {
        "TH_OK",       "TH_FAILED", "TH_INVALID", "TH_NOT_FOUND",   "TH_DENIED",
        "TH_CONFLICT", "TH_RETRY",  "TH_DAMAGED", "TH_UNSUPPORTED", "TH_NO_MEMORY"};
    return (uint32_t)status < TH_COUNT(names) ? names[status] : "an unknown code";
}

void expect(th_status wanted, th_status status)
{
    require(status == wanted, "\"%s\" gives %s, not %s%s%s", last_name, status_name(status),
            status_name(wanted), *last_error.message ? ": " : "", last_error.message);
    require(status == TH_OK || *last_error.message, "\"%s\" gives %s without a message", last_name,
            status_name(status));
}

th_status explained(th_status status, th_error *error)
{
    *error = last_error;
    return status;
}

th_status subject_fault(const char *message)
{
    return th_fail(&last_error, TH_FAILED, "%s", message);
}

const char *pattern(size_t offset)
{
    return subject.pattern + offset;
}

const char *name_of(const char *format, ...)
{
    va_list list;
    va_start(list, format);
    const char *name = kept(text_format_list(format, list));
    va_end(list);
    return name;
}

th_write write_of(const void *data, uint64_t bytes, uint32_t condition, const char *version)
{
    return (th_write){.size = sizeof(th_write),
                      .condition = condition,
                      .version = version,
                      .bytes = bytes,
                      .part_bytes = PART_BYTES,
                      .crc32c = checksum_crc32c(0, data, bytes)};
}

th_status subject_stat(const char *name, th_object *object)
{
    th_status status;
    *object = (th_object){.size = sizeof *object};
    CALL_SLOT(status, name, table->stat(subject.store->state, request, object, &last_error));
    return status;
}

th_status subject_read(const char *name, const char *version, uint64_t offset, uint64_t bytes,
                       void *into)
{
    th_status status;
    CALL_SLOT(
        status, name,
        table->read(subject.store->state, request, version, offset, bytes, into, &last_error));
    return status;
}

static bool holds(const char *name, const void *data, uint64_t bytes)
{
    th_object object;
    if (subject_stat(name, &object) != TH_OK || object.bytes != bytes)
        return false;
    if ((object.flags & TH_OBJECT_HAS_CRC32C) && object.crc32c != checksum_crc32c(0, data, bytes))
        return false;
    char *found = memory_new(bytes + 1);
    bool same = (bytes == 0 || subject_read(name, object.version, 0, bytes, found) == TH_OK) &&
                memcmp(found, data, bytes) == 0;
    free(found);
    return same;
}

th_status subject_put(const char *name, const char *text, uint32_t condition, const char *version)
{
    th_status status;
    th_write write = write_of(text, strlen(text), condition, version);
    CALL_SLOT(status, name, table->put(subject.store->state, request, &write, text, &last_error));
    /* Only an attempt that reported TH_RETRY may be the cause of its successor's conflict. */
    if (status != TH_CONFLICT || !last_was_repeated)
        return status;
    th_error conflict = last_error;
    status = holds(name, text, write.bytes) ? TH_OK : TH_CONFLICT;
    last_error = conflict;
    return status;
}

th_status subject_remove(const char *name)
{
    skip_without(remove);
    th_status status;
    CALL_SLOT(status, name, table->remove(subject.store->state, request, &last_error));
    return status;
}

th_status subject_append(const char *name, uint64_t offset, const char *text)
{
    th_status status;
    CALL_SLOT(
        status, name,
        table->append(subject.store->state, request, offset, text, strlen(text), &last_error));
    return status;
}

th_status subject_visit(const char *folder, bool recursive, th_visit visit, void *user)
{
    th_status status;
    CALL_SLOT(status, folder,
              table->list(subject.store->state, request, recursive, visit, user, &last_error));
    return status;
}

th_status subject_sweep(const char *folder, int32_t (*wanted)(void *user, const char *name),
                        void *user)
{
    th_status status;
    CALL_SLOT(status, folder,
              table->sweep(subject.store->state, request, wanted, user, &last_error));
    return status;
}

th_status subject_begin(subject_upload *upload, const char *name, const char *data, th_write write)
{
    th_status status;
    *upload = (subject_upload){name, data, write, NULL};
    write.crc32c = 0;
    CALL_SLOT(
        status, name,
        table->upload_begin(subject.store->state, request, &write, &upload->handle, &last_error));
    return status;
}

th_status subject_part(const subject_upload *upload, uint32_t index)
{
    th_status status;
    uint64_t offset = index * upload->write.part_bytes;
    uint64_t bytes = MIN(upload->write.part_bytes, upload->write.bytes - offset);
    /* A copy, so that the sanitizer sees a store that keeps the pointer. */
    char *part = memcpy(memory_new(bytes), upload->data + offset, bytes);
    CALL_SLOT(status, upload->name,
              table->upload_part(upload->handle, request, index, part, bytes, &last_error));
    free(part);
    return status;
}

th_status subject_finish(const subject_upload *upload)
{
    th_status status;
    CALL_SLOT(status, upload->name,
              table->upload_finish(upload->handle, request, &upload->write, &last_error));
    return status;
}

void subject_end(const subject_upload *upload)
{
    th_status status;
    th_error earlier = last_error;
    CALL_SLOT(status, upload->name, (table->upload_close(upload->handle, request), TH_OK));
    last_error = earlier;
}

void expect_content(const char *name, const void *data, uint64_t bytes)
{
    require(holds(name, data, bytes), "\"%s\" has other content or another checksum: %s", name,
            last_error.message);
}

void expect_text(const char *name, const char *text)
{
    expect_content(name, text, strlen(text));
}

void expect_absent(const char *name)
{
    expect(TH_NOT_FOUND, subject_stat(name, &(th_object){0}));
}

th_object stat_of(const char *name)
{
    th_object object;
    expect(TH_OK, subject_stat(name, &object));
    return object;
}

th_status subject_list(const char *folder, bool recursive, listing *entries)
{
    last_name = folder;
    return storage_list(subject.stores, subject_url(folder), recursive, entries, &last_error);
}

void expect_listing(const char *folder, bool recursive, const char *names)
{
    if (!subject.store->plugin->store.list)
        return;
    listing entries = {0};
    buffer joined = {0};
    expect(TH_OK, subject_list(folder, recursive, &entries));
    for (size_t i = 0; i < entries.count; i++)
        buffer_join(&joined, "|", entries.items[i].name);
    listing_free(&entries);
    const char *found = kept(buffer_take(&joined));
    require(text_equal(found, names), "\"%s\" lists \"%.300s\", not \"%.300s\"", folder, found,
            names);
}
