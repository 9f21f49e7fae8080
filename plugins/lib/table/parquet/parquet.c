#include <math.h>

#include "cells.h"

#define MOST_GROWTH 8 /* of a part, for the sake of large pages */

typedef struct leaf_state {
    entry_reader entries;
    byte_buffer list;
    bool is_skipped;
} leaf_state;

typedef struct row_reader {
    table *file;
    leaf_state *leaves;
    table_cell *cells;
    table_row row;
} row_reader;

static th_status blame_leaf(const row_reader *reader, uint32_t index, th_status status,
                            th_error *error)
{
    if (status == TH_OK || reader->leaves[index].entries.pages.store_failed)
        return status;
    return column_blame(reader->file, &reader->row, reader->file->parquet->leaves[index].column,
                        status, error);
}

static th_status read_row(row_reader *reader, th_error *error)
{
    const parquet_layout *layout = reader->file->parquet;
    for (uint32_t index = 0; index < layout->leaf_count; index++) {
        const chosen_leaf *chosen = &layout->leaves[index];
        leaf_state *state = &reader->leaves[index];
        table_cell *cell = &reader->cells[chosen->column], unused;
        if (chosen->is_stand_in && cell->kind != CELL_NULL)
            cell = &unused;
        if (state->is_skipped)
            *cell = (table_cell){CELL_BYTES, .data = ""};
        else
            TH_TRY(blame_leaf(reader, index, cell_read(&state->entries, &state->list, cell, error),
                              error));
    }
    return TH_OK;
}

/* From the reader's row on, up to the row `end` of the file or to the group's end. */
static th_status read_group(row_reader *reader, int64_t group, int64_t end, table_visit visit,
                            void *user, th_error *error)
{
    const parquet_layout *layout = reader->file->parquet;
    int64_t start = layout_group_start(layout, group), next = layout_group_start(layout, group + 1);
    end = end < next ? end : next;
    double share = (double)(end - reader->row.index) / (double)(next - start);
    for (uint32_t index = 0; index < layout->leaf_count; index++)
        if (!reader->leaves[index].is_skipped)
            TH_TRY(blame_leaf(reader, index,
                              entries_open(&reader->leaves[index].entries, reader->file,
                                           &layout->leaves[index], group, reader->row.index - start,
                                           share, error),
                              error));
    for (; reader->row.index < end; reader->row.index++) {
        TH_TRY(read_row(reader, error));
        TH_TRY(visit(user, &reader->row, error));
    }
    return TH_OK;
}

static th_status read_rows(table *file, int64_t first, int64_t end, bool skips_bytes,
                           table_visit visit, void *user, th_error *error)
{
    const parquet_layout *layout = file->parquet;
    row_reader reader = {file,
                         calloc(layout->leaf_count + 1, sizeof(leaf_state)),
                         calloc(file->query->column_count + 1, sizeof(table_cell)),
                         {.url = file->url, .index = first}};
    reader.row.cells = reader.cells;
    th_status status = reader.leaves && reader.cells ? TH_OK : fail_memory(error);
    for (uint32_t index = 0; index < layout->leaf_count && status == TH_OK && skips_bytes;
         index++) {
        const chosen_leaf *chosen = &layout->leaves[index];
        reader.leaves[index].is_skipped =
            chosen->is_stand_in || cell_kind_of(&chosen->leaf) == CELL_BYTES;
    }
    for (int64_t group = 0; reader.row.index < end && status == TH_OK; group++)
        if (reader.row.index < layout_group_start(layout, group + 1))
            status = read_group(&reader, group, end, visit, user, error);
    for (uint32_t index = 0; reader.leaves && index < layout->leaf_count; index++) {
        entries_close(&reader.leaves[index].entries);
        free(reader.leaves[index].list.data);
    }
    free(reader.leaves);
    free(reader.cells);
    return status;
}

th_status parquet_read(table *file, const table_part *part, table_visit visit, void *user,
                       th_error *error)
{
    if (part->first_row < 0 || part->rows > layout_rows(file->parquet) - part->first_row)
        return th_fail(error, TH_DAMAGED, "%s: has changed since its rows were counted", file->url);
    return read_rows(file, part->first_row, part->first_row + part->rows, false, visit, user,
                     error);
}

/* Of a row group, or of several small ones. */
typedef struct group_size {
    table_part whole;
    double unpacked_bytes;
    column_chunk *largest;
} group_size;

static group_size measure_group(const parquet_layout *layout, int64_t group)
{
    int64_t start = layout_group_start(layout, group);
    group_size size = {.whole = {start, .rows = layout_group_start(layout, group + 1) - start}};
    for (uint32_t index = 0; index < layout->leaf_count; index++) {
        column_chunk *chunk = leaf_chunk(&layout->leaves[index], group);
        size.whole.bytes += chunk->bytes;
        size.unpacked_bytes += (double)chunk->unpacked_bytes;
        if (!size.largest || chunk->unpacked_bytes > size.largest->unpacked_bytes)
            size.largest = chunk;
    }
    return size;
}

typedef struct cutter {
    table *file;
    double part_bytes;
    double page_bytes; /* of the first group that is too large for a part; 0 before that */
    byte_buffer *parts;
} cutter;

static double count_parts(const cutter *self, const group_size *size, double part_bytes)
{
    int64_t most_rows = self->file->query->most_rows;
    return fmax(size->unpacked_bytes / part_bytes,
                most_rows > 0 ? (double)size->whole.rows / (double)most_rows : 0);
}

/* A page is fetched whole for each part that has rows in it, so a part should not be much smaller.
 * Damage is left to the reading, which can say where it is. */
static th_status measure_page(cutter *self, column_chunk *chunk, th_error *error)
{
    page_fetcher pages = {.file = self->file, .chunk = chunk};
    page_header header;
    th_status status = pages_read_header(&pages, chunk->offset, &header, error);
    self->page_bytes = status == TH_OK ? (double)header.unpacked_bytes + 1 : 1;
    free(pages.window.data);
    return pages.store_failed ? status : TH_OK;
}

/* In pieces of equal length. */
static th_status add_pieces(cutter *self, const group_size *size, th_error *error)
{
    if (size->largest && size->unpacked_bytes > self->part_bytes && self->page_bytes == 0)
        TH_TRY(measure_page(self, size->largest, error));
    double bytes =
        fmax(self->part_bytes, fmin(1.5 * self->page_bytes, MOST_GROWTH * self->part_bytes));
    table_part rest = size->whole;
    for (int64_t left =
             (int64_t)fmin(fmax(ceil(count_parts(self, size, bytes)), 1), (double)rest.rows);
         left > 0; left--) {
        const table_part piece = {rest.first_row, rest.rows / left, .bytes = rest.bytes / left};
        TH_TRY(parts_add(self->file, self->parts, &piece, error));
        rest = (table_part){rest.first_row + piece.rows, rest.rows - piece.rows,
                            .bytes = rest.bytes - piece.bytes};
    }
    return TH_OK;
}

th_status parquet_cut(table *file, uint64_t part_bytes, table_visit visit, void *user,
                      byte_buffer *parts, th_error *error)
{
    const parquet_layout *layout = file->parquet;
    cutter self = {file, (double)part_bytes, 0, parts};
    group_size joined = {0};
    for (int64_t group = 0; group < layout->group_count; group++) {
        const group_size size = measure_group(layout, group);
        if (count_parts(&self, &joined, self.part_bytes) +
                count_parts(&self, &size, self.part_bytes) >
            1) {
            TH_TRY(add_pieces(&self, &joined, error));
            joined = (group_size){.whole.first_row = size.whole.first_row};
        }
        joined.whole.rows += size.whole.rows;
        joined.whole.bytes += size.whole.bytes;
        joined.unpacked_bytes += size.unpacked_bytes;
        joined.largest = size.largest;
    }
    TH_TRY(add_pieces(&self, &joined, error));
    return visit ? read_rows(file, 0, layout_rows(layout), file->query->skips_bytes, visit, user,
                             error)
                 : TH_OK;
}
