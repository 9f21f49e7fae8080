/* Reads in parallel ranges, and verifies whole objects. */
#include "base/checksum.h"
#include "base/thread.h"
#include "storage/instance.h"

typedef struct download {
    call operation;
    const char *version;
    uint64_t offset;
    uint64_t bytes;
    char *into;
} download;

static th_status read_range(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    const download *job = user;
    const call *operation = &job->operation;
    uint64_t start = (uint64_t)index * PART_BYTES;
    th_status status;
    CALL_WITH_RETRIES(operation, status,
                      operation->table->read(operation->store->state, &operation->request,
                                             job->version, job->offset + start,
                                             MIN(PART_BYTES, job->bytes - start), job->into + start,
                                             error),
                      error);
    return status;
}

th_status storage_read(storage *stores, const char *url, const th_object *object, uint64_t offset,
                       uint64_t bytes, void *into, th_error *error)
{
    download job = {.version = object->version, .offset = offset, .bytes = bytes, .into = into};
    th_status status = call_begin(&job.operation, stores, url, false, error);
    job.operation.request.verify_whole = bytes == object->bytes && bytes <= PART_BYTES &&
                                         *object->version &&
                                         !(object->flags & TH_OBJECT_HAS_CRC32C);
    if (status == TH_OK)
        status = thread_run_tasks((int)job.operation.store->traits.parallel_reads,
                                  divide_up((int64_t)bytes, PART_BYTES), read_range, &job, error);
    return call_end(&job.operation, status, error);
}

static th_status verify(const char *url, const uint32_t *crc32c, const blob *whole, th_error *error)
{
    const th_object *object = &whole->object;
    bool stored = object->flags & TH_OBJECT_HAS_CRC32C;
    uint32_t found = crc32c || stored ? checksum_crc32c(0, whole->data, object->bytes) : 0;
    if ((crc32c && found != *crc32c) || (stored && found != object->crc32c))
        return th_fail(error, TH_DAMAGED, "%s: is damaged: its checksum does not match", url);
    return TH_OK;
}

th_status storage_fetch_version(storage *stores, const char *url, const uint32_t *crc32c,
                                blob *into, th_error *error)
{
    const th_object *object = &into->object;
    TH_TRY(memory_large(object->bytes + 1, url, (void **)&into->data, error));
    into->data[object->bytes] = 0;
    th_status status = storage_read(stores, url, object, 0, object->bytes, into->data, error);
    if (status == TH_OK)
        status = verify(url, crc32c, into, error);
    if (status != TH_OK) {
        free(into->data);
        into->data = NULL;
    }
    return status;
}

th_status storage_fetch(storage *stores, const char *url, uint64_t limit, const uint32_t *crc32c,
                        blob *into, th_error *error)
{
    th_status status = TH_CONFLICT;
    for (int start = 0; start < FRESH_STARTS && storage_may_refetch(status); start++) {
        *into = (blob){0};
        TH_TRY(storage_stat(stores, url, &into->object, error));
        if (into->object.bytes > limit)
            return th_fail(error, TH_DAMAGED, "%s: has %s bytes, more than the %s that it may have",
                           url, text_number((int64_t)into->object.bytes).text,
                           text_number((int64_t)limit).text);
        status = storage_fetch_version(stores, url, crc32c, into, error);
    }
    return status;
}
