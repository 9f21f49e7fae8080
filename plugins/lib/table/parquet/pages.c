#include "pages.h"

#include <isa-l/crc.h>

#include "values.h"

enum {
    HEADER_BYTES = 16 << 10, /* the first guess; its statistics may make a header longer */
    MOST_HEADER_BYTES = 64 << 20,
    MOST_INDEX_BYTES = 64 << 20,
    MOST_PAGE_BYTES = 1 << 30,
};

static th_status read_range(page_fetcher *pages, int64_t offset, int64_t bytes, void *into,
                            th_error *error)
{
    const table *file = pages->file;
    const th_io *io = file->query->io;
    th_status status = io->read_range(io, file->url, &file->object, offset, bytes, into, error);
    pages->store_failed = status != TH_OK;
    return status;
}

static int64_t chunk_end(const page_fetcher *pages)
{
    return pages->chunk->offset + pages->chunk->bytes;
}

/* Gives at least `bytes` from `offset` on, which the chunk has. Where it has to ask the store, it
 * takes up to `ahead` more. */
static th_status fetch(page_fetcher *pages, int64_t offset, int64_t bytes, int64_t ahead,
                       cursor *data, th_error *error)
{
    byte_buffer *window = &pages->window;
    int64_t skipped = offset - pages->window_offset;
    int64_t held = skipped >= 0 && skipped < (int64_t)window->bytes ? window->bytes - skipped : 0;
    if (held < bytes || held == 0) {
        if (held > 0)
            memmove(window->data, window->data + skipped, held);
        int64_t wanted = (int64_t)smaller(bytes + ahead, chunk_end(pages) - offset);
        pages->window_offset = offset;
        TH_TRY(bytes_resize(window, wanted, error));
        TH_TRY(read_range(pages, offset + held, wanted - held, window->data + held, error));
        skipped = 0;
    }
    *data = (cursor){window->data + skipped, window->bytes - skipped, false};
    return TH_OK;
}

static void parse_details(cursor *in, uint16_t id, page_header *header)
{
    int64_t fields[8] = {[7] = 1};
    thrift_integers(in, fields, TH_COUNT(fields));
    header->values = fields[1];
    header->encoding = fields[id == 8 ? 4 : 2];
    if (id == 5) {
        header->has_old_definitions = fields[3] != ENCODING_RLE;
        header->has_old_repetitions = fields[4] != ENCODING_RLE;
    } else if (id == 8) {
        header->rows = fields[3];
        header->definition_bytes = fields[5];
        header->repetition_bytes = fields[6];
        header->is_compressed = fields[7];
    }
}

static bool parse_header(cursor in, int64_t offset, page_header *header)
{
    const uint8_t *start = in.at;
    int64_t bytes = 0;
    *header = (page_header){.offset = offset, .checksum = -1, .is_compressed = true};
    int64_t *const counts[] = {[1] = &header->type, [2] = &header->unpacked_bytes, [3] = &bytes};
    for (thrift_field field = {0}; thrift_next(&in, &field);) {
        if (field.id < TH_COUNT(counts) && counts[field.id])
            *counts[field.id] = thrift_count(&in, &field);
        else if (field.id == 4)
            header->checksum = (uint32_t)thrift_integer(&in, &field);
        else if (field.id == 5 || field.id == 7 || field.id == 8) /* one for each type of page */
            parse_details(&in, field.id, header);
        else
            thrift_skip(&in, &field);
    }
    header->body_offset = offset + (in.at - start);
    header->end = header->body_offset + bytes;
    return !in.failed;
}

static bool is_within(int64_t number, int64_t most)
{
    return number >= 0 && number <= most;
}

static th_status check_header(const page_fetcher *pages, const page_header *header, th_error *error)
{
    int64_t bytes = header->end - header->body_offset;
    int64_t room = (int64_t)smaller(bytes, header->unpacked_bytes); /* for the levels */
    if (header->end > chunk_end(pages) || !is_within(header->values, INT32_MAX) ||
        !is_within(header->rows, header->values) || !is_within(header->definition_bytes, room) ||
        !is_within(header->repetition_bytes, room - header->definition_bytes))
        return th_fail(error, TH_DAMAGED, DAMAGED_PAGE);
    if (bytes > MOST_PAGE_BYTES || header->unpacked_bytes > MOST_PAGE_BYTES)
        return th_fail(error, TH_FAILED,
                       "has a page of more than 1 GiB; write the file with smaller row groups");
    return TH_OK;
}

th_status pages_read_header(page_fetcher *pages, int64_t offset, page_header *header,
                            th_error *error)
{
    int64_t most = (int64_t)smaller(chunk_end(pages) - offset, MOST_HEADER_BYTES);
    cursor in = {0};
    while ((int64_t)in.left < most) {
        TH_TRY(fetch(pages, offset, (int64_t)in.left + 1, 4 * (int64_t)in.left + HEADER_BYTES, &in,
                     error));
        if (parse_header(in, offset, header))
            return check_header(pages, header, error);
    }
    return th_fail(error, TH_DAMAGED, DAMAGED_PAGE);
}

th_status pages_read_body(page_fetcher *pages, const page_header *header, cursor *body,
                          th_error *error)
{
    int64_t bytes = header->end - header->body_offset;
    TH_TRY(fetch(pages, header->body_offset, bytes, pages->ahead + HEADER_BYTES, body, error));
    body->left = bytes;
    if (header->checksum >= 0 && header->checksum != crc32_gzip_refl(0, body->at, bytes))
        return th_fail(error, TH_DAMAGED,
                       "has a page whose checksum is wrong; fetch or write the file again");
    return TH_OK;
}

/* Marks only ever go up, and stay within the chunk. */
static th_status add_mark(const page_fetcher *pages, page_mark mark, th_error *error)
{
    byte_buffer *marks = &pages->chunk->marks;
    page_mark last = marks->bytes ? ((const page_mark *)(marks->data + marks->bytes))[-1]
                                  : (page_mark){pages->chunk->offset, 0};
    bool is_new =
        mark.offset > last.offset && mark.row > last.row && mark.offset < chunk_end(pages);
    return is_new ? bytes_append(marks, &mark, sizeof mark, error) : TH_OK;
}

th_status pages_note(page_fetcher *pages, page_mark mark, th_error *error)
{
    pthread_mutex_lock(&pages->file->lock);
    th_status status = add_mark(pages, mark, error);
    pthread_mutex_unlock(&pages->file->lock);
    return status;
}

static th_status note_index(page_fetcher *pages, cursor in, th_error *error)
{
    thrift_field field = {0};
    int64_t count = thrift_next(&in, &field) && field.id == 1 ? thrift_structs(&in, &field) : 0;
    for (int64_t page = 0; page < count && !in.failed; page++) {
        int64_t location[4] = {0};
        thrift_integers(&in, location, TH_COUNT(location));
        if (!in.failed)
            TH_TRY(pages_note(pages, (page_mark){location[1], location[3]}, error));
    }
    return in.failed ? th_fail(error, TH_DAMAGED, DAMAGED_PAGE) : TH_OK;
}

/* The offset index spares a request for each page that is passed over. */
static th_status read_index(page_fetcher *pages, th_error *error)
{
    const column_chunk *chunk = pages->chunk;
    byte_buffer index = {0};
    th_status status = bytes_resize(&index, chunk->index_bytes, error);
    if (status == TH_OK)
        status = read_range(pages, chunk->index_offset, chunk->index_bytes, index.data, error);
    if (status == TH_OK)
        status = note_index(pages, (cursor){index.data, index.bytes, false}, error);
    free(index.data);
    return status;
}

/* Returns whether a page is known that begins after the row. */
static bool find_mark(page_fetcher *pages, int64_t row, page_mark *found)
{
    const column_chunk *chunk = pages->chunk;
    *found = (page_mark){chunk->offset, 0};
    pthread_mutex_lock(&pages->file->lock);
    const page_mark *marks = (const page_mark *)chunk->marks.data;
    uint64_t count = chunk->marks.bytes / sizeof *marks, at = 0;
    for (; at < count && marks[at].row <= row; at++)
        *found = marks[at];
    pthread_mutex_unlock(&pages->file->lock);
    return at < count;
}

th_status pages_find(page_fetcher *pages, int64_t row, page_mark *found, th_error *error)
{
    int64_t index_bytes = pages->chunk->index_bytes;
    if (find_mark(pages, row, found) || row == 0 || index_bytes == 0 ||
        index_bytes > MOST_INDEX_BYTES)
        return TH_OK;
    TH_TRY(read_index(pages, error));
    find_mark(pages, row, found);
    return TH_OK;
}
