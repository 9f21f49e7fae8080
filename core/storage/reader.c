#include "storage/reader.h"

#include "base/checksum.h"
#include "base/progress.h"
#include "base/thread.h"
#include "storage/instance.h"

#include <stdatomic.h>

struct th_reader {
    io *door;
    char *url;
    blob window;    /* its `object` is the whole one */
    uint64_t start; /* of the window, in the object */
    uint64_t end;
    uint64_t offset; /* of the next byte to hand on */
    uint32_t crc32c; /* up to `end` */

    /* A small object that was seen before begins at the first read, or on a thread of its own. */
    bool is_pending;
    uint64_t ahead_bytes; /* 0 unless it has such a thread */
    pthread_t thread;
    th_status status;
    th_error error;
};

/* Of the process. */
static _Atomic int pending_fetches; /* that are under way */
static _Atomic uint64_t all_ahead_bytes;

/* It is then read afresh. To the run, a conflict would mean that another start has it. */
static th_status as_damage(th_status status)
{
    return status == TH_CONFLICT ? TH_DAMAGED : status;
}

/* Settles the version to go through, and fetches it whole if it is small and either was seen before
 * or can be verified. */
static th_status begin(th_reader *reader, bool was_seen, th_error *error)
{
    th_object *object = &reader->window.object;
    th_status status = TH_CONFLICT;
    for (int start = 0; start < FRESH_STARTS && storage_may_refetch(status); start++) {
        if (start > 0 || !was_seen) {
            TH_TRY(io_look(reader->door, reader->url, object, error));
            if (!(object->flags & TH_OBJECT_HAS_CRC32C) || object->bytes > READER_WINDOW_BYTES)
                return TH_OK;
        }
        status =
            storage_fetch_version(reader->door->stores, reader->url, NULL, &reader->window, error);
    }
    reader->end = status == TH_OK ? object->bytes : 0;
    progress_add_bytes(reader->end);
    return as_damage(status);
}

static void *begin_pending(void *user)
{
    th_reader *reader = user;
    reader->status = begin(reader, true, &reader->error);
    pending_fetches--;
    return NULL;
}

static void try_fetching_ahead(th_reader *reader)
{
    uint64_t bytes = reader->window.object.bytes;
    bool has_turn = atomic_fetch_add(&pending_fetches, 1) < reader->door->at_once;
    bool has_room = atomic_fetch_add(&all_ahead_bytes, bytes) + bytes <= READERS_AHEAD_BYTES;
    if (has_turn && has_room &&
        thread_start(&reader->thread, "read", begin_pending, reader, &(th_error){""}) == TH_OK) {
        reader->ahead_bytes = bytes;
        return;
    }
    pending_fetches--;
    all_ahead_bytes -= bytes;
}

static void end_pending(th_reader *reader)
{
    if (reader->ahead_bytes) {
        pthread_join(reader->thread, NULL);
        all_ahead_bytes -= reader->ahead_bytes;
    } else {
        pending_fetches++;
        begin_pending(reader);
    }
    reader->is_pending = false;
}

void reader_close(th_reader *reader)
{
    if (!reader)
        return;
    if (reader->is_pending && reader->ahead_bytes)
        end_pending(reader);
    free(reader->window.data);
    free(reader->url);
    free(reader);
}

/* A larger object is asked for again: beside its size that costs little, and a listing may lack its
 * checksum. */
th_status reader_open(const th_io *table, const char *url, th_reader **opened, th_error *error)
{
    th_reader *reader = memory_new(sizeof *reader);
    *reader = (th_reader){.door = (io *)table, .url = text_copy(url)};
    th_object *object = &reader->window.object;
    reader->is_pending =
        sightings_find(&reader->door->seen, url, object) && object->bytes <= PART_BYTES;
    th_status status = TH_OK;
    if (reader->is_pending)
        try_fetching_ahead(reader);
    else
        status = begin(reader, false, error);
    if (status != TH_OK)
        reader_close(reader);
    *opened = status == TH_OK ? reader : NULL;
    return status;
}

/* The windows grow, so that a look at a header does not fetch much. */
static th_status move_window(th_reader *reader, th_error *error)
{
    const th_object *object = &reader->window.object;
    if (!reader->window.data)
        TH_TRY(memory_large(MIN(object->bytes, READER_WINDOW_BYTES), reader->url,
                            (void **)&reader->window.data, error));
    uint64_t bytes =
        MIN(object->bytes - reader->end, MIN(MAX(4 * reader->end, MIB), READER_WINDOW_BYTES));
    TH_TRY(as_damage(storage_read(reader->door->stores, reader->url, object, reader->end, bytes,
                                  reader->window.data, error)));
    progress_add_bytes(bytes);
    reader->start = reader->end;
    reader->end += bytes;
    if (!(object->flags & TH_OBJECT_HAS_CRC32C))
        return TH_OK;
    reader->crc32c = checksum_crc32c(reader->crc32c, reader->window.data, bytes);
    if (reader->end == object->bytes && reader->crc32c != object->crc32c)
        return th_fail(error, TH_DAMAGED, "%s: is damaged: its checksum does not match",
                       reader->url);
    return TH_OK;
}

th_status reader_read(th_reader *reader, void *into, uint64_t bytes, uint64_t *got, th_error *error)
{
    *got = 0;
    if (reader->is_pending)
        end_pending(reader);
    if (reader->status != TH_OK)
        return th_fail(error, reader->status, "%s", reader->error.message);
    while (*got < bytes && reader->offset < reader->window.object.bytes) {
        if (reader->offset == reader->end)
            TH_TRY(move_window(reader, error));
        uint64_t piece = MIN(bytes - *got, reader->end - reader->offset);
        memcpy((char *)into + *got, reader->window.data + (reader->offset - reader->start), piece);
        reader->offset += piece;
        *got += piece;
    }
    return TH_OK;
}

th_status reader_read_range(const th_io *table, const char *url, const th_object *object,
                            uint64_t offset, uint64_t bytes, void *into, th_error *error)
{
    if (offset > object->bytes || bytes > object->bytes - offset)
        return th_fail(error, TH_DAMAGED, "%s: is truncated: it has only %s bytes", url,
                       text_number((int64_t)object->bytes).text);
    if (bytes == 0)
        return TH_OK;
    TH_TRY(as_damage(storage_read(((io *)table)->stores, url, object, offset, bytes, into, error)));
    progress_add_bytes(bytes);
    return TH_OK;
}
