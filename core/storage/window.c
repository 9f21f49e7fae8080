#include "storage/window.h"

#include "base/checksum.h"
#include "storage/instance.h"

/* A window is an eighth of its object, within these bounds: its ranges are fetched at once. */
#define LEAST_WINDOW_BYTES (2 * PART_BYTES)
#define MOST_WINDOW_BYTES (16 * PART_BYTES)

#define HEAD_BYTES (256 * KIB) /* more than most headers take */

/* To the run, a conflict would mean that another start has it. */
static th_status as_damage(th_status status)
{
    return storage_may_refetch(status) ? TH_DAMAGED : status;
}

static bool has_checksum(const object_window *window)
{
    return window->content.object.flags & TH_OBJECT_HAS_CRC32C;
}

static void note_whole(object_window *window)
{
    window->start = 0;
    window->end = window->content.object.bytes;
    window->is_whole = true;
    progress_add_bytes(window->end);
}

th_status window_open(object_window *window, storage *stores, const char *url,
                      const uint32_t *crc32c, uint64_t room, th_error *error)
{
    *window = (object_window){.stores = stores, .url = text_copy(url)};
    th_object *object = &window->content.object;
    const th_status status = storage_fetch(stores, url, room, crc32c, &window->content, error);
    if (status == TH_OK)
        note_whole(window);
    if (status != TH_DAMAGED || object->bytes <= room)
        return status;
    if (crc32c) {
        object->flags |= TH_OBJECT_HAS_CRC32C;
        object->crc32c = *crc32c;
    }
    return TH_OK;
}

void window_close(object_window *window)
{
    free(window->content.data);
    free(window->url);
    *window = (object_window){0};
}

static void empty(object_window *window)
{
    free(window->content.data);
    window->content.data = NULL;
    window->start = window->end = 0;
}

static th_status move(object_window *window, uint64_t start, uint64_t most, th_error *error)
{
    const th_object *object = &window->content.object;
    const uint64_t bytes = MIN(most, object->bytes - start);
    if (bytes > window->end - window->start) {
        empty(window);
        TH_TRY(memory_large(bytes + 1, window->url, (void **)&window->content.data, error));
    }
    char *data = window->content.data;
    window->start = window->end = start;
    TH_TRY(as_damage(storage_read(window->stores, window->url, object, start, bytes, data, error)));
    data[bytes] = 0;
    window->end += bytes;
    progress_add_bytes(bytes);
    window_mark *checked = &window->checked;
    if (has_checksum(window) && start <= checked->bytes && checked->bytes < window->end)
        *checked = (window_mark){window->end,
                                 checksum_crc32c(checked->crc32c, data + (checked->bytes - start),
                                                 window->end - checked->bytes)};
    return TH_OK;
}

th_status window_read_head(object_window *window, uint64_t bytes, th_error *error)
{
    if (window->end >= MIN(bytes, window->content.object.bytes))
        return TH_OK;
    return move(window, 0, MAX(bytes, HEAD_BYTES), error);
}

void window_end_head(object_window *window, uint64_t bytes)
{
    if (window->is_whole)
        return;
    window->checked = window->head =
        (window_mark){bytes, checksum_crc32c(0, window->content.data, bytes)};
    empty(window);
}

static uint64_t window_bytes(const object_window *window)
{
    return MIN(MAX(window->content.object.bytes / 8, LEAST_WINDOW_BYTES), MOST_WINDOW_BYTES);
}

static th_status check_up_to(object_window *window, uint64_t offset, th_error *error)
{
    while (has_checksum(window) && window->checked.bytes < offset)
        TH_TRY(move(window, window->checked.bytes, window_bytes(window), error));
    return TH_OK;
}

static bool covers(const object_window *window, uint64_t offset, uint64_t bytes)
{
    return window->start <= offset && offset + bytes <= window->end;
}

th_status window_view(object_window *window, uint64_t offset, uint64_t least, const char **data,
                      uint64_t *available, th_error *error)
{
    if (!covers(window, offset, least))
        TH_TRY(check_up_to(window, offset, error));
    if (!covers(window, offset, least))
        TH_TRY(move(window, offset, MAX(window_bytes(window), least), error));
    *data = window->content.data + (offset - window->start);
    *available = window->end - offset;
    return TH_OK;
}

th_status window_end_pass(object_window *window, bool verify, th_error *error)
{
    const th_object *object = &window->content.object;
    if (window->is_whole)
        return TH_OK;
    verify &= has_checksum(window);
    th_status status = verify ? check_up_to(window, object->bytes, error) : TH_OK;
    if (verify && status == TH_OK && window->checked.crc32c != object->crc32c)
        status =
            th_fail(error, TH_DAMAGED, "%s: is damaged: its checksum does not match", window->url);
    empty(window);
    window->checked = window->head;
    return status;
}

th_status window_hold(object_window *window, th_error *error)
{
    if (window->is_whole)
        return TH_OK;
    empty(window);
    th_status status = TH_DAMAGED;
    for (int start = 0; start < FRESH_STARTS && status == TH_DAMAGED; start++)
        status = storage_fetch_version(window->stores, window->url, NULL, &window->content, error);
    if (status == TH_OK)
        note_whole(window);
    return as_damage(status);
}
