/* Where the store can append, a file is one object. Elsewhere its current piece is written whole at
 * each flush, and a new piece begins once that has cost PIECE_BUDGET, so the bytes uploaded grow
 * in step with the flushes. */
#include "log/log_files.h"

#include "base/machine.h"
#include "base/message.h"
#include "base/thread.h"
#include "config/url.h"

#include <internal/clock.h>

#define PIECE_BUDGET (64 * KIB)
#define REWRITE_SECONDS 1.0       /* GCS throttles an object that is written more often */
#define MOST_UNSTORED (64 * MIB)  /* of one file; beyond that, lines are dropped */
#define APPEND_INTERVAL_SECONDS 2 /* between flushes */
#define UPLOAD_INTERVAL_SECONDS 10

struct th_log_file {
    log_files *owner;
    char *prefix;
    char *suffix;
    buffer header;

    /* Under the owner's `lock`. */
    buffer pending;
    uint64_t unstored_bytes;
    bool dropped;

    /* Under the owner's `flushing`. */
    buffer piece;      /* all of it; where the store appends, only what is not stored yet */
    bool dirty;        /* the store may lack some of it */
    int64_t number;    /* of the piece */
    uint64_t uploaded; /* for this piece */
    double written_at;
};

struct log_files {
    th_log_files table; /* first, so that a th_log_files * is a log_files * */
    attempt start;
    pthread_mutex_t flushing;
    _Atomic bool cannot_append;
    pthread_t thread;
    bool running;

    pthread_mutex_t lock;
    LIST(th_log_file *) files;
    pthread_cond_t stop;
    bool stopping;
};

static th_log_file *open_file(const th_log_files *table, const char *prefix, const char *suffix,
                              const void *header, uint64_t header_bytes)
{
    log_files *logs = (log_files *)table;
    th_log_file *file = memory_new(sizeof *file);
    *file = (th_log_file){.owner = logs, .prefix = text_copy(prefix), .suffix = text_copy(suffix)};
    buffer_add(&file->header, header, header_bytes);
    buffer_add(&file->piece, header, header_bytes);
    pthread_mutex_lock(&logs->lock);
    *list_add(&logs->files) = file;
    pthread_mutex_unlock(&logs->lock);
    return file;
}

static void append(th_log_file *file, const void *data, uint64_t bytes)
{
    pthread_mutex_lock(&file->owner->lock);
    if (file->unstored_bytes + bytes <= MOST_UNSTORED) {
        buffer_add(&file->pending, data, bytes);
        file->unstored_bytes += bytes;
    } else {
        file->dropped = true;
    }
    pthread_mutex_unlock(&file->owner->lock);
}

static th_status read_file(const attempt *start, const char *name, th_take_file take, void *user,
                           th_error *error)
{
    char *url = url_join(start->folder, name);
    blob file = {0};
    th_status status = storage_fetch(start->stores, url, machine_memory(), NULL, &file, error);
    if (status == TH_OK)
        status = take(user, name, file.data, file.object.bytes, error);
    free(file.data);
    free(url);
    return status;
}

static th_status read_stored(const th_log_files *table, const char *name, th_take_file take,
                             void *user, th_error *error)
{
    const attempt *start = &((const log_files *)table)->start;
    if (!text_ends_with(name, "/"))
        return read_file(start, name, take, user, error);
    char *url = url_join(start->folder, name);
    listing entries = {0};
    th_status status = storage_list(start->stores, url, false, &entries, error);
    for (size_t i = 0; i < entries.count && status == TH_OK; i++) {
        const listed *one = &entries.items[i];
        char *path = text_format("%s%s", name, one->name);
        if (!(one->object.flags & TH_OBJECT_FOLDER) &&
            layout_log_attempt(one->name) < start->number)
            status = read_file(start, path, take, user, error);
        free(path);
    }
    listing_free(&entries);
    free(url);
    return status;
}

static th_status copy_stored(const th_log_files *table, const char *name, const char *url,
                             th_error *error)
{
    const attempt *start = &((const log_files *)table)->start;
    char *from = url_join(start->folder, name);
    th_status status = storage_copy(start->stores, from, url, NULL, NULL, error);
    free(from);
    return status;
}

static void take_pending(log_files *logs, th_log_file *file)
{
    pthread_mutex_lock(&logs->lock);
    buffer pending = file->pending;
    file->pending = (buffer){0};
    pthread_mutex_unlock(&logs->lock);
    bool spent = file->uploaded >= PIECE_BUDGET || clock_now() - file->written_at < REWRITE_SECONDS;
    if (pending.bytes && logs->cannot_append && !file->dirty && file->uploaded && spent) {
        file->piece.bytes = file->header.bytes;
        file->uploaded = 0;
        file->number++;
    }
    buffer_add(&file->piece, pending.data, pending.bytes);
    file->dirty |= pending.bytes > 0;
    free(pending.data);
}

static th_status store_piece(log_files *logs, th_log_file *file, const char *url, th_error *error)
{
    storage *stores = logs->start.stores;
    buffer *piece = &file->piece;
    th_status status = logs->cannot_append ? TH_UNSUPPORTED
                                           : storage_append(stores, url, file->uploaded,
                                                            piece->data, piece->bytes, error);
    if (status == TH_UNSUPPORTED) {
        logs->cannot_append = true;
        status = storage_put(stores, url, piece->data, piece->bytes, TH_WRITE_ALWAYS, NULL, error);
    }
    file->written_at = clock_now();
    TH_TRY(status);
    file->uploaded += piece->bytes;
    file->dirty = false;
    if (!logs->cannot_append)
        piece->bytes = 0;
    return TH_OK;
}

/* `*is_own`: this flush has seen that the folder is still this start's. */
static th_status flush_file(log_files *logs, th_log_file *file, bool *is_own, th_error *error)
{
    take_pending(logs, file);
    if (!file->dirty)
        return TH_OK;
    if (!*is_own)
        TH_TRY(attempt_check_claim(&logs->start, error));
    *is_own = true;
    char *name = layout_log_name(file->prefix, logs->start.number, file->number, file->suffix);
    char *url = url_join(logs->start.folder, name);
    th_status status = store_piece(logs, file, url, error);
    if (status == TH_OK) {
        pthread_mutex_lock(&logs->lock);
        bool dropped = file->dropped;
        file->dropped = false;
        file->unstored_bytes = file->pending.bytes;
        pthread_mutex_unlock(&logs->lock);
        if (dropped)
            message_warning("%s: lacks some lines, for the store fell too far behind", url);
    }
    free(url);
    free(name);
    return status;
}

/* NULL past the last. */
static th_log_file *file_at(log_files *logs, size_t index)
{
    pthread_mutex_lock(&logs->lock);
    th_log_file *file = index < logs->files.count ? logs->files.items[index] : NULL;
    pthread_mutex_unlock(&logs->lock);
    return file;
}

th_status log_files_flush(log_files *logs, th_error *error)
{
    th_status status = TH_OK;
    bool is_own = false;
    pthread_mutex_lock(&logs->flushing);
    for (size_t i = 0; file_at(logs, i) && status == TH_OK; i++)
        status = flush_file(logs, file_at(logs, i), &is_own, error);
    pthread_mutex_unlock(&logs->flushing);
    return status;
}

/* False once the thread is to stop. */
static bool wait_for_interval(log_files *logs)
{
    const struct timespec until = clock_timespec(
        clock_now() + (logs->cannot_append ? UPLOAD_INTERVAL_SECONDS : APPEND_INTERVAL_SECONDS));
    pthread_mutex_lock(&logs->lock);
    while (!logs->stopping &&
           pthread_cond_clockwait(&logs->stop, &logs->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    bool go_on = !logs->stopping;
    pthread_mutex_unlock(&logs->lock);
    return go_on;
}

static void *work(void *user)
{
    log_files *logs = user;
    th_status last = TH_OK;
    th_error error;
    while (wait_for_interval(logs)) {
        th_status status = log_files_flush(logs, &error);
        if (status != TH_OK && status != TH_CONFLICT && last == TH_OK)
            message_warning("the logs wait in memory: %s", error.message);
        last = status;
    }
    return NULL;
}

log_files *log_files_new(const attempt *start)
{
    log_files *logs = memory_new(sizeof *logs);
    *logs =
        (log_files){.table = {sizeof logs->table, 0, open_file, append, read_stored, copy_stored},
                    .start = *start,
                    .flushing = PTHREAD_MUTEX_INITIALIZER,
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .stop = PTHREAD_COND_INITIALIZER};
    return logs;
}

const th_log_files *log_files_table(const log_files *logs)
{
    return &logs->table;
}

th_status log_files_start(log_files *logs, th_error *error)
{
    TH_TRY(thread_start(&logs->thread, "logs", work, logs, error));
    logs->running = true;
    return TH_OK;
}

th_status log_files_close(log_files *logs, th_error *error)
{
    if (!logs)
        return TH_OK;
    pthread_mutex_lock(&logs->lock);
    logs->stopping = true;
    pthread_cond_signal(&logs->stop);
    pthread_mutex_unlock(&logs->lock);
    if (logs->running)
        pthread_join(logs->thread, NULL);
    th_status status = log_files_flush(logs, error);
    for (size_t i = 0; i < logs->files.count; i++) {
        th_log_file *file = logs->files.items[i];
        free(file->prefix);
        free(file->suffix);
        free(file->header.data);
        free(file->pending.data);
        free(file->piece.data);
        free(file);
    }
    free(logs->files.items);
    free(logs);
    return status;
}
