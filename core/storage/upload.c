/* Writes whole objects: in one call, or in parts that go in parallel. */
#include "base/checksum.h"
#include "base/stop.h"
#include "base/thread.h"
#include "storage/instance.h"

#include <internal/clock.h>

#define COPY_THREADS 4 /* read ahead of a store that takes its parts one by one */

typedef struct upload {
    call operation;
    th_write write;

    /* The bytes are in memory, in an object, or yet to be made. */
    const char *data;
    const producer *maker;
    const char *source_url;
    th_object source;
    bool source_failed; /* so the message names its URL already */
    copy_progress progress;
    void *progress_user;

    void *handle;
    int64_t first_part;  /* of those that are being sent */
    void **buffers;      /* one for each worker, or for each part that is made */
    uint32_t *checksums; /* one for each part */
    pthread_mutex_t lock;
    pthread_cond_t part_done;
    int64_t parts_done;
    uint64_t bytes_done;
    int64_t first_failure; /* the lowest part that failed */
} upload;

/* Points `*data` at a range of the content; `*scratch` is allocated if it is needed. */
static th_status get_range(upload *job, uint64_t offset, uint64_t bytes, void **scratch,
                           const void **data, th_error *error)
{
    if (job->data) {
        *data = job->data + offset;
        return TH_OK;
    }
    if (!*scratch)
        TH_TRY(memory_large(job->write.part_bytes, "a copy", scratch, error));
    *data = *scratch;
    if (job->maker)
        return job->maker->make(job->maker->user, offset, bytes, *scratch, error);
    return storage_read(job->operation.stores, job->source_url, &job->source, offset, bytes,
                        *scratch, error);
}

static th_status verify_source(upload *job, th_error *error)
{
    if (!(job->source.flags & TH_OBJECT_HAS_CRC32C) || job->source.crc32c == job->write.crc32c)
        return TH_OK;
    job->source_failed = true;
    return th_fail(error, TH_DAMAGED, "%s: is damaged: its checksum does not match",
                   job->source_url);
}

static th_status send_whole(upload *job, th_error *error)
{
    const call *operation = &job->operation;
    void *scratch = NULL;
    const void *data;
    job->write.part_bytes = job->write.bytes;
    th_status status = get_range(job, 0, job->write.bytes, &scratch, &data, error);
    job->source_failed = status != TH_OK;
    if (status == TH_OK) {
        job->write.crc32c = checksum_crc32c(0, data, job->write.bytes);
        status = verify_source(job, error);
    }
    if (status == TH_OK)
        CALL_WITH_RETRIES(operation, status,
                          operation->table->put(operation->store->state, &operation->request,
                                                &job->write, data, error),
                          error);
    free(scratch);
    return status;
}

/* False where an earlier part has failed. */
static bool wait_for_turn(upload *job, int64_t index)
{
    pthread_mutex_lock(&job->lock);
    while (job->operation.store->traits.parallel_parts == 1 && job->parts_done < index &&
           job->first_failure > index)
        pthread_cond_wait(&job->part_done, &job->lock);
    bool wanted = job->first_failure > index;
    pthread_mutex_unlock(&job->lock);
    return wanted;
}

static th_status send_part(void *user, int64_t task, int worker, th_error *error)
{
    upload *job = user;
    const int64_t index = job->first_part + task;
    const call *operation = &job->operation;
    uint64_t offset = (uint64_t)index * job->write.part_bytes;
    uint64_t bytes = MIN(job->write.part_bytes, job->write.bytes - offset);
    const void *data = job->maker ? job->buffers[task] : NULL;
    th_status status =
        data ? TH_OK : get_range(job, offset, bytes, &job->buffers[worker], &data, error);
    bool source_failed = status != TH_OK;
    if (status == TH_OK) {
        job->checksums[index] = checksum_crc32c(0, data, bytes);
        if (!wait_for_turn(job, index))
            return TH_OK;
        CALL_WITH_RETRIES(operation, status,
                          operation->table->upload_part(job->handle, &operation->request,
                                                        (uint32_t)index, data, bytes, error),
                          error);
    }
    pthread_mutex_lock(&job->lock);
    if (status == TH_OK) {
        stop_note_progress();
        job->parts_done++;
        job->bytes_done += bytes;
        if (job->progress)
            job->progress(job->progress_user, job->bytes_done, job->write.bytes);
    } else if (index < job->first_failure) {
        job->first_failure = index;
        job->source_failed = source_failed;
    }
    pthread_cond_broadcast(&job->part_done);
    pthread_mutex_unlock(&job->lock);
    return status;
}

/* In rounds: this thread makes a part for each worker, and then they all send. */
static th_status make_and_send(upload *job, int threads, int64_t parts, th_error *error)
{
    for (job->first_part = 0; job->first_part < parts; job->first_part += threads) {
        const int64_t count = MIN(threads, parts - job->first_part);
        for (int64_t i = 0; i < count; i++) {
            const uint64_t offset = (uint64_t)(job->first_part + i) * job->write.part_bytes;
            const void *data;
            TH_TRY(get_range(job, offset, MIN(job->write.part_bytes, job->write.bytes - offset),
                             &job->buffers[i], &data, error));
        }
        TH_TRY(thread_run_tasks(threads, count, send_part, job, error));
    }
    return TH_OK;
}

static th_status send_parts(upload *job, th_error *error)
{
    int64_t parts = divide_up((int64_t)job->write.bytes, (int64_t)job->write.part_bytes);
    int threads = (int)job->operation.store->traits.parallel_parts;
    if (job->source_url && threads == 1)
        threads = COPY_THREADS;
    job->buffers = memory_new((size_t)threads * sizeof *job->buffers);
    job->checksums = memory_new((size_t)parts * sizeof *job->checksums);
    job->parts_done = 0;
    job->bytes_done = 0;
    job->first_failure = parts;
    th_status status = job->maker ? make_and_send(job, threads, parts, error)
                                  : thread_run_tasks(threads, parts, send_part, job, error);
    for (uint64_t offset = 0; offset < job->write.bytes; offset += job->write.part_bytes)
        job->write.crc32c =
            checksum_combine(job->write.crc32c, job->checksums[offset / job->write.part_bytes],
                             MIN(job->write.part_bytes, job->write.bytes - offset));
    while (threads)
        free(job->buffers[--threads]);
    free(job->buffers);
    free(job->checksums);
    return status == TH_OK ? verify_source(job, error) : status;
}

static th_status send_in_parts(upload *job, th_error *error)
{
    const call *operation = &job->operation;
    const th_store *table = operation->table;
    int64_t most_parts = operation->store->traits.max_parts;
    int64_t parts = divide_up((int64_t)job->write.bytes, PART_BYTES);
    job->write.part_bytes = PART_BYTES * (uint64_t)(most_parts ? divide_up(parts, most_parts) : 1);
    job->write.crc32c = 0;
    th_status status;
    CALL_WITH_RETRIES(operation, status,
                      table->upload_begin(operation->store->state, &operation->request, &job->write,
                                          &job->handle, error),
                      error);
    TH_TRY(status);
    status = send_parts(job, error);
    if (status == TH_OK)
        CALL_WITH_RETRIES(
            operation, status,
            table->upload_finish(job->handle, &operation->request, &job->write, error), error);
    table->upload_close(job->handle, &operation->request);
    return status;
}

/* Forgets writes that are long enough ago, and returns when this URL may be written again. */
static double next_write_time(const call *operation)
{
    instance *store = operation->store;
    double allowed = 0;
    pthread_mutex_lock(&operation->stores->lock);
    for (size_t i = store->recent.count; i-- > 0;) {
        recent_write *each = &store->recent.items[i];
        double expiry = each->time + store->traits.rewrite_seconds;
        if (text_equal(each->url, operation->request.url))
            allowed = fmax(allowed, expiry);
        if (expiry < clock_now()) {
            free(each->url);
            *each = store->recent.items[--store->recent.count];
        }
    }
    pthread_mutex_unlock(&operation->stores->lock);
    return allowed;
}

static void remember_write(const call *operation)
{
    pthread_mutex_lock(&operation->stores->lock);
    *list_add(&operation->store->recent) =
        (recent_write){text_copy(operation->request.url), clock_now()};
    pthread_mutex_unlock(&operation->stores->lock);
}

static th_status send_object(upload *job, th_error *error)
{
    const call *operation = &job->operation;
    const th_store *table = operation->table;
    TH_TRY(call_need(operation, table->put != NULL, "write", error));
    bool in_parts = job->write.bytes > PART_BYTES && table->upload_begin && table->upload_part &&
                    table->upload_finish && table->upload_close;
    clock_sleep(next_write_time(operation) - clock_now());
    th_status status = TH_OK;
    for (int start = 0; start < FRESH_STARTS; start++) {
        job->source_failed = false;
        status = in_parts ? send_in_parts(job, error) : send_whole(job, error);
        bool upload_lost = in_parts && status == TH_NOT_FOUND && !job->source_failed;
        if (!upload_lost && !(status == TH_DAMAGED && job->source_failed))
            break;
    }
    remember_write(operation);
    return in_parts && status == TH_NOT_FOUND && !job->source_failed ? TH_RETRY : status;
}

static th_status run_upload(upload *job, storage *stores, const char *url, th_error *error)
{
    job->write.size = sizeof job->write;
    job->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    job->part_done = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    th_status status = call_begin(&job->operation, stores, url, true, error);
    if (status == TH_OK)
        status = send_object(job, error);
    call_end(&job->operation, job->source_failed ? TH_OK : status, error);
    return status;
}

th_status storage_put(storage *stores, const char *url, const void *data, uint64_t bytes,
                      uint32_t condition, const char *version, th_error *error)
{
    upload job = {.data = data ? data : "",
                  .write = {.condition = condition, .version = version, .bytes = bytes}};
    th_status status = run_upload(&job, stores, url, error);
    if (status != TH_CONFLICT)
        return status;

    blob stored;
    th_error reading;
    th_status found = storage_fetch(stores, url, bytes, NULL, &stored, &reading);
    if (found == TH_OK && stored.object.bytes == bytes && memcmp(stored.data, job.data, bytes) == 0)
        status = TH_OK;
    if (found == TH_RETRY)
        status = th_fail(error, found, "%s", reading.message);
    free(stored.data);
    return status;
}

th_status storage_put_made(storage *stores, const char *url, const producer *maker, uint64_t bytes,
                           th_error *error)
{
    upload job = {.maker = maker, .write.bytes = bytes};
    return run_upload(&job, stores, url, error);
}

th_status storage_copy(storage *stores, const char *from, const char *to, copy_progress progress,
                       void *user, th_error *error)
{
    upload job = {.source_url = from, .progress = progress, .progress_user = user};
    TH_TRY(storage_stat(stores, from, &job.source, error));
    job.write.bytes = job.source.bytes;
    return run_upload(&job, stores, to, error);
}
