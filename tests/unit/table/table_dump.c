/* Prints what the table reader makes of local files, for tests/e2e/test_table_files.py. Each line
 * of its input is a request in JSON, and each line of its output the answer. */
#include <fcntl.h>
#include <jansson.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "table/table.h"

enum {
    MOST_COLUMNS = 64
};

static int64_t fetched_bytes;

static th_status stat_file(const th_io *io, const char *url, th_object *object, th_error *error)
{
    (void)io;
    struct stat found;
    if (stat(url, &found) != 0)
        return th_fail(error, TH_NOT_FOUND, "%s: not found", url);
    object->bytes = found.st_size;
    return TH_OK;
}

static th_status read_range(const th_io *io, const char *url, const th_object *object,
                            uint64_t offset, uint64_t bytes, void *buffer, th_error *error)
{
    (void)io, (void)object;
    int descriptor = open(url, O_RDONLY);
    ssize_t got = pread(descriptor, buffer, bytes, (off_t)offset);
    close(descriptor);
    fetched_bytes += got;
    return (uint64_t)got == bytes ? TH_OK : th_fail(error, TH_DAMAGED, "%s: is truncated", url);
}

static json_t *show_real(double number)
{
    return isfinite(number) ? json_real(number) : json_sprintf("%f", number);
}

static json_t *show_list(const table_cell *cell)
{
    json_t *items = json_array(), *shape = json_array();
    const char *text = cell->data;
    for (uint64_t index = 0; index < cell->count; index++) {
        if (cell->kind == CELL_NUMBERS) {
            json_array_append_new(items, show_real(((const double *)cell->data)[index]));
        } else {
            json_array_append_new(items, json_string(text));
            text += strlen(text) + 1;
        }
    }
    for (uint32_t axis = 0; cell->kind == CELL_NUMBERS && axis < cell->shape.rank; axis++)
        json_array_append_new(shape, json_integer(cell->shape.dims[axis]));
    return json_pack("{so so}", "items", items, "shape", shape);
}

static json_t *show_bytes(const table_cell *cell)
{
    json_t *bytes = json_array();
    for (uint64_t at = 0; at < cell->count; at++)
        json_array_append_new(bytes, json_integer(((const uint8_t *)cell->data)[at]));
    return bytes;
}

static json_t *show_cell(const table_cell *cell)
{
    switch (cell->kind) {
    case CELL_NULL:
        return json_null();
    case CELL_TEXT:
        return json_stringn(cell->data, cell->count);
    case CELL_BYTES:
        return show_bytes(cell);
    case CELL_INTEGER:
        return json_integer(cell->integer);
    case CELL_REAL:
        return show_real(cell->real);
    default:
        return show_list(cell);
    }
}

typedef struct gathering {
    uint32_t columns;
    json_t *rows; /* each is its index, its line and its cells */
} gathering;

static th_status add_row(void *user, const table_row *row, th_error *error)
{
    (void)error;
    const gathering *into = user;
    json_t *shown = json_pack("[II]", (json_int_t)row->index, (json_int_t)row->line);
    for (uint32_t column = 0; column < into->columns; column++)
        json_array_append_new(shown, show_cell(&row->cells[column]));
    json_array_append_new(into->rows, shown);
    return TH_OK;
}

static gathering gather(json_t *answer, const char *key, const table_query *query)
{
    json_t *rows = json_array();
    json_object_set_new(answer, key, rows);
    return (gathering){query->column_count, rows};
}

/* The last part first, as a resume may. */
static th_status read_parts(table *file, const byte_buffer *parts, gathering *into, json_t *answer,
                            th_error *error)
{
    int64_t count = (int64_t)(parts->bytes / sizeof(table_part));
    json_object_set_new(answer, "parts", json_integer(count));
    fetched_bytes = 0;
    for (int64_t index = count - 1; index >= 0; index--) {
        TH_TRY(table_read(file, (const table_part *)parts->data + index, add_row, into, error));
        if (index == count - 1)
            json_object_set_new(answer, "last_part_bytes", json_integer(fetched_bytes));
    }
    return TH_OK;
}

static th_status dump(const table_query *query, const char *path, uint64_t part_bytes,
                      json_t *answer, th_error *error)
{
    gathering whole = gather(answer, "whole", query), pieces = gather(answer, "in_parts", query);
    table *first = NULL, *again = NULL;
    byte_buffer parts = {0};
    th_status status = table_open(query, path, &first, error);
    if (status == TH_OK)
        status = table_cut(first, part_bytes, add_row, &whole, &parts, error);
    if (status == TH_OK)
        status = table_open(query, path, &again, error);
    if (status == TH_OK)
        status = read_parts(again, &parts, &pieces, answer, error);
    table_close(first);
    table_close(again);
    free(parts.data);
    return status;
}

static json_t *answer_request(const json_t *request)
{
    static const th_io io = {.size = sizeof io, .stat = stat_file, .read_range = read_range};
    const json_t *names = json_object_get(request, "columns");
    table_column columns[MOST_COLUMNS] = {0};
    const table_query query = {&io, columns, smaller(json_array_size(names), MOST_COLUMNS),
                               .ignores_quotes = json_is_false(json_object_get(request, "quotes"))};
    for (uint32_t column = 0; column < query.column_count; column++)
        columns[column].names = json_string_value(json_array_get(names, column));
    json_t *answer = json_object();
    th_error error;
    if (dump(&query, json_string_value(json_object_get(request, "file")),
             json_integer_value(json_object_get(request, "part_bytes")), answer, &error) == TH_OK)
        return answer;
    json_t *message = json_string(error.message);
    json_object_set_new(answer, "error", message ? message : json_string("(not UTF-8)"));
    return answer;
}

int main(void)
{
    for (json_t *request; (request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL));) {
        json_t *answer = answer_request(request);
        json_dumpf(answer, stdout, JSON_COMPACT);
        puts("");
        fflush(stdout);
        json_decref(answer);
        json_decref(request);
    }
    return 0;
}
