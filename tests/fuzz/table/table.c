/* A table's columns "a" and "b". Read in small parts, it must give what it gives as a whole. */
#include "table/table.h"

#include "fuzz.h"

enum {
    PART_BYTES = 64,
    MOST_WORK = 20000, /* rows and bytes, of which a few bytes of Parquet may hold billions */
};

static const uint8_t *content;
static size_t content_bytes;

static th_status stat_content(const th_io *io, const char *url, th_object *object, th_error *error)
{
    (void)io, (void)url, (void)error;
    object->bytes = content_bytes;
    return TH_OK;
}

static th_status read_range(const th_io *io, const char *url, const th_object *object,
                            uint64_t offset, uint64_t bytes, void *buffer, th_error *error)
{
    (void)io;
    if (offset > object->bytes || bytes > object->bytes - offset)
        return th_fail(error, TH_DAMAGED, "%s: is truncated", url);
    if (bytes > 0)
        memcpy(buffer, content + offset, bytes);
    return TH_OK;
}

typedef struct digest {
    uint64_t hash, work;
} digest;

static uint64_t cell_bytes(const table_cell *cell)
{
    uint64_t bytes = 0;
    if (cell->kind == CELL_NUMBERS)
        REQUIRE((uint64_t)th_shape_count(&cell->shape) == cell->count);
    for (uint64_t index = 0; cell->kind == CELL_TEXTS && index < cell->count; index++)
        bytes += strlen((const char *)cell->data + bytes) + 1;
    return cell->kind == CELL_NUMBERS                            ? cell->count * sizeof(double)
           : cell->kind == CELL_TEXT || cell->kind == CELL_BYTES ? cell->count
                                                                 : bytes;
}

static th_status add_row(void *user, const table_row *row, th_error *error)
{
    digest *seen = user;
    seen->hash = bytes_hash(seen->hash, &row->line, sizeof row->line);
    for (const table_cell *cell = row->cells; cell < row->cells + 2; cell++) {
        seen->hash = bytes_hash(seen->hash + cell->kind, cell->data, cell_bytes(cell));
        seen->work += 10 + cell_bytes(cell);
    }
    return seen->work > MOST_WORK ? th_fail(error, TH_FAILED, "enough") : TH_OK;
}

static void read_table(table *file)
{
    digest whole = {0}, pieces = {0};
    byte_buffer parts = {0};
    th_error error = {""};
    th_status status = table_cut(file, PART_BYTES, add_row, &whole, &parts, &error);
    for (uint64_t at = 0; at < parts.bytes && status == TH_OK; at += sizeof(table_part))
        status = table_read(file, (const table_part *)(parts.data + at), add_row, &pieces, &error);
    const table_facts *facts;
    /* Parquet's headers and index may contradict its levels, and only a part goes by the former. */
    if (status != TH_OK)
        REQUIRE(*error.message);
    else if (table_describe(file, &facts, &error) == TH_OK && facts->format != TABLE_PARQUET)
        REQUIRE(whole.hash == pieces.hash);
    free(parts.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static const th_io io = {.size = sizeof io, .stat = stat_content, .read_range = read_range};
    static const table_column columns[] = {{"a", false}, {"b", true}};
    static const table_query query = {&io, columns, .column_count = TH_COUNT(columns)};
    content = data;
    content_bytes = bytes;
    table *file;
    REQUIRE(table_open(&query, "table", &file, &(th_error){""}) == TH_OK);
    read_table(file);
    table_close(file);
    return 0;
}
