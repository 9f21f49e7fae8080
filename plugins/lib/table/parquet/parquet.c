#include <math.h>

#include "cells.h"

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

/* A row group, and how many parts it would fill. */
typedef struct group_size {
    table_part whole;
    double parts;
} group_size;

static group_size measure_group(const table *file, int64_t group, uint64_t part_bytes)
{
    const parquet_layout *layout = file->parquet;
    int64_t start = layout_group_start(layout, group), most_rows = file->query->most_rows;
    group_size size = {{.first_row = start, .rows = layout_group_start(layout, group + 1) - start},
                       0};
    for (uint32_t index = 0; index < layout->leaf_count; index++) {
        const column_chunk *chunk = leaf_chunk(&layout->leaves[index], group);
        size.whole.bytes += chunk->bytes;
        size.parts += (double)chunk->unpacked_bytes / (double)part_bytes;
    }
    if (most_rows > 0)
        size.parts = fmax(size.parts, (double)size.whole.rows / (double)most_rows);
    return size;
}

/* In pieces of equal length. */
static th_status add_pieces(const table *file, const group_size *size, byte_buffer *parts,
                            th_error *error)
{
    table_part rest = size->whole;
    for (int64_t left = (int64_t)fmin(fmax(ceil(size->parts), 1), (double)rest.rows); left > 0;
         left--) {
        const table_part piece = {rest.first_row, rest.rows / left, .bytes = rest.bytes / left};
        TH_TRY(parts_add(file, parts, &piece, error));
        rest = (table_part){rest.first_row + piece.rows, rest.rows - piece.rows,
                            .bytes = rest.bytes - piece.bytes};
    }
    return TH_OK;
}

th_status parquet_cut(table *file, uint64_t part_bytes, table_visit visit, void *user,
                      byte_buffer *parts, th_error *error)
{
    const parquet_layout *layout = file->parquet;
    group_size joined = {0};
    for (int64_t group = 0; group < layout->group_count; group++) {
        const group_size size = measure_group(file, group, part_bytes);
        if (joined.parts + size.parts > 1) {
            TH_TRY(add_pieces(file, &joined, parts, error));
            joined = (group_size){.whole.first_row = size.whole.first_row};
        }
        joined.whole.rows += size.whole.rows;
        joined.whole.bytes += size.whole.bytes;
        joined.parts += size.parts;
    }
    TH_TRY(add_pieces(file, &joined, parts, error));
    return visit ? read_rows(file, 0, layout_rows(layout), file->query->skips_bytes, visit, user,
                             error)
                 : TH_OK;
}
