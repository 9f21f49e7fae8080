#include "entries.h"

#include "codecs.h"

enum {
    MOST_AHEAD_BYTES = 4 << 20
};

static th_status fail_page(th_error *error)
{
    return th_fail(error, TH_DAMAGED, DAMAGED_PAGE);
}

/* It is the chunk's first page, and is fetched only for a page that needs it. */
static th_status load_dictionary(entry_reader *reader, th_error *error)
{
    const column_chunk *chunk = reader->pages.chunk;
    page_header header;
    cursor body;
    TH_TRY(pages_read_header(&reader->pages, chunk->offset, &header, error));
    if (header.type != PAGE_DICTIONARY)
        return fail_page(error);
    TH_TRY(pages_read_body(&reader->pages, &header, &body, error));
    TH_TRY(codec_unpack(chunk->codec, &body, header.unpacked_bytes, &reader->dictionary, error));
    if (body.at != reader->dictionary.data) {
        TH_TRY(bytes_assign(&reader->dictionary, body.at, body.left, error));
        body.at = reader->dictionary.data;
    }
    reader->has_dictionary = true;
    return values_set_dictionary(&reader->values, body, header.values, error);
}

static run_reader open_levels(cursor levels, uint32_t highest)
{
    return runs_open(levels, highest ? 32 - __builtin_clz(highest) : 0);
}

/* In version 1 the levels are compressed with the values, and follow their lengths. */
static th_status load_page(entry_reader *reader, const page_header *header, th_error *error)
{
    const schema_leaf *leaf = reader->values.leaf;
    if ((leaf->depth && header->has_old_repetitions) ||
        (leaf->value_level && header->has_old_definitions))
        return th_fail(error, TH_UNSUPPORTED,
                       "has its levels in the outdated encoding BIT_PACKED; write the file again");
    if (encoding_needs_dictionary(header->encoding) && !reader->has_dictionary)
        TH_TRY(load_dictionary(reader, error));
    cursor body;
    TH_TRY(pages_read_body(&reader->pages, header, &body, error));
    cursor repetitions = cursor_take(&body, header->repetition_bytes);
    cursor definitions = cursor_take(&body, header->definition_bytes);
    TH_TRY(codec_unpack(header->is_compressed ? reader->pages.chunk->codec : CODEC_NONE, &body,
                        header->unpacked_bytes - repetitions.left - definitions.left, &reader->page,
                        error));
    if (header->type == PAGE_DATA && leaf->depth)
        repetitions = cursor_take(&body, cursor_number(&body, 4));
    if (header->type == PAGE_DATA && leaf->value_level)
        definitions = cursor_take(&body, cursor_number(&body, 4));
    reader->repetitions = open_levels(repetitions, leaf->depth);
    reader->definitions = open_levels(definitions, leaf->value_level);
    reader->left = header->values;
    return values_begin_page(&reader->values, header->encoding, body, error);
}

/* Loads the next page that has entries, but passes over those that are known to end before
 * `wanted_row`. At the chunk's end no entries are left. */
static th_status next_page(entry_reader *reader, int64_t wanted_row, th_error *error)
{
    const column_chunk *chunk = reader->pages.chunk;
    bool is_flat = reader->values.leaf->depth == 0;
    while (reader->left == 0 && reader->next_offset < chunk->offset + chunk->bytes) {
        page_header header;
        TH_TRY(pages_read_header(&reader->pages, reader->next_offset, &header, error));
        reader->next_offset = header.end;
        if (header.type == PAGE_DICTIONARY && wanted_row == 0 && !reader->has_dictionary)
            TH_TRY(load_dictionary(reader, error));
        if ((header.type != PAGE_DATA && header.type != PAGE_DATA_V2) || header.values == 0)
            continue;
        int64_t rows = is_flat ? header.values : header.rows; /* 0 where only the levels tell */
        if (rows > 0 && reader->rows + rows <= wanted_row) {
            reader->rows += rows;
            TH_TRY(pages_note(&reader->pages, (page_mark){header.end, reader->rows}, error));
            continue;
        }
        TH_TRY(load_page(reader, &header, error));
        run_reader first = reader->repetitions;
        if (is_flat || runs_next(&first) == 0)
            TH_TRY(pages_note(&reader->pages, (page_mark){header.offset, reader->rows}, error));
    }
    return TH_OK;
}

th_status entries_peek(entry_reader *reader, th_error *error)
{
    if (!reader->is_waiting && reader->left == 0)
        TH_TRY(next_page(reader, 0, error));
    if (reader->is_waiting || reader->left == 0)
        return TH_OK;
    const schema_leaf *leaf = reader->values.leaf;
    reader->left--;
    reader->is_waiting = true;
    reader->repetition = leaf->depth ? runs_next(&reader->repetitions) : 0;
    reader->definition = leaf->value_level ? runs_next(&reader->definitions) : 0;
    bool is_good = !reader->repetitions.in.failed && !reader->definitions.in.failed &&
                   reader->repetition <= leaf->depth && reader->definition <= leaf->value_level;
    return is_good ? TH_OK : fail_page(error);
}

th_status entries_take(entry_reader *reader, cursor *value, th_error *error)
{
    TH_TRY(entries_peek(reader, error));
    if (!reader->is_waiting)
        return th_fail(error, TH_DAMAGED,
                       "has fewer rows than the footer says; fetch or write the file again");
    reader->is_waiting = false;
    reader->rows += reader->repetition == 0;
    return reader->definition == reader->values.leaf->value_level
               ? values_next(&reader->values, value, error)
               : TH_OK;
}

static th_status skip_to(entry_reader *reader, int64_t row, th_error *error)
{
    TH_TRY(next_page(reader, row, error));
    for (cursor value;;) {
        TH_TRY(entries_peek(reader, error));
        if (reader->is_waiting && reader->repetition == 0 && reader->rows == row)
            return TH_OK;
        TH_TRY(entries_take(reader, &value, error));
    }
}

th_status entries_open(entry_reader *reader, table *file, const chosen_leaf *chosen, int64_t group,
                       int64_t row, double share, th_error *error)
{
    page_fetcher *pages = &reader->pages;
    pages->file = file;
    pages->chunk = leaf_chunk(chosen, group);
    pages->window.bytes = 0;
    /* What is fetched past a piece of a group is lost, so there it takes smaller steps. */
    double bytes = (double)pages->chunk->bytes * (share < 1 ? share / 4 : 1);
    pages->ahead = bytes < MOST_AHEAD_BYTES ? (int64_t)bytes : MOST_AHEAD_BYTES;
    reader->values.leaf = &chosen->leaf;
    reader->has_dictionary = reader->is_waiting = false;
    reader->left = 0;
    page_mark start;
    TH_TRY(pages_find(pages, row, &start, error));
    reader->next_offset = start.offset;
    reader->rows = start.row;
    return skip_to(reader, row, error);
}

void entries_close(entry_reader *reader)
{
    free(reader->pages.window.data);
    values_free(&reader->values);
    free(reader->page.data);
    free(reader->dictionary.data);
}
