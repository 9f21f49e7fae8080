#include <utf8proc.h>

#include "dataset/shard_list.h"
#include "file.h"
#include "parquet/parquet.h"
#include "text_table.h"

th_status table_blame(const table_row *row, th_status status, th_error *error)
{
    return th_fail(error, status, "%s: %s %s: %s", row->url, row->line ? "line" : "row",
                   grouped(row->line ? row->line : row->index).text, error->message);
}

th_status column_blame(const table *file, const table_row *row, uint32_t column, th_status status,
                       th_error *error)
{
    th_error_set(error, "the column \"%.80s\" %s", file->facts.names[column], error->message);
    return table_blame(row, status, error);
}

bool text_is_utf8(const void *text, uint64_t bytes)
{
    for (const uint8_t *at = text, *end = at + bytes; at < end;) {
        utf8proc_ssize_t step =
            *at < 0x80 ? 1 : utf8proc_iterate(at, end - at, &(utf8proc_int32_t){0});
        if (step < 0)
            return false;
        at += step;
    }
    return true;
}

th_status parts_add(const table *file, byte_buffer *parts, const table_part *part, th_error *error)
{
    TH_TRY(shards_check_size((int64_t)(parts->bytes / sizeof *part) + 1, 0, file->url, error));
    return bytes_append(parts, part, sizeof *part, error);
}

th_status table_open(const table_query *query, const char *url, table **opened, th_error *error)
{
    table *file = malloc(sizeof *file);
    *opened = NULL;
    if (!file)
        return fail_memory(error);
    size_t count = query->column_count + 1;
    *file = (table){.query = query,
                    .url = strdup(url),
                    .object.size = sizeof(th_object),
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .facts.names = calloc(count, sizeof(char *)),
                    .facts.class_names = calloc(count, sizeof(string_list)),
                    .places = calloc(count, sizeof(int64_t))};
    th_status status = file->url && file->facts.names && file->facts.class_names && file->places
                           ? query->io->stat(query->io, url, &file->object, error)
                           : fail_memory(error);
    if (status != TH_OK)
        table_close(file);
    else
        *opened = file;
    return status;
}

static void forget_description(table *file)
{
    strings_free(&file->facts.header);
    for (uint32_t column = 0; file->facts.class_names && column < file->query->column_count;
         column++)
        strings_free(&file->facts.class_names[column]);
    parquet_forget(file);
}

void table_close(table *file)
{
    if (!file)
        return;
    forget_description(file);
    free(file->facts.names);
    free(file->facts.class_names);
    free(file->places);
    free(file->url);
    free(file);
}

const th_object *table_object(const table *file)
{
    return &file->object;
}

static th_status describe(table *file, th_error *error)
{
    const th_io *io = file->query->io;
    uint8_t head[8];
    uint64_t bytes = smaller(sizeof head, file->object.bytes);
    TH_TRY(io->read_range(io, file->url, &file->object, 0, bytes, head, error));
    file->facts.format = table_format_of(head, bytes);
    return file->facts.format == TABLE_PARQUET ? parquet_describe(file, error)
                                               : text_table_describe(file, error);
}

th_status table_describe(table *file, const table_facts **facts, th_error *error)
{
    pthread_mutex_lock(&file->lock);
    th_status status = file->is_described ? TH_OK : describe(file, error);
    file->is_described = status == TH_OK;
    if (status != TH_OK)
        forget_description(file);
    pthread_mutex_unlock(&file->lock);
    *facts = &file->facts;
    return status;
}

th_status table_cut(table *file, uint64_t part_bytes, table_visit visit, void *user,
                    byte_buffer *parts, th_error *error)
{
    const table_facts *facts;
    TH_TRY(table_describe(file, &facts, error));
    return facts->format == TABLE_PARQUET
               ? parquet_cut(file, part_bytes, visit, user, parts, error)
               : text_table_cut(file, part_bytes, visit, user, parts, error);
}

th_status table_read(table *file, const table_part *part, table_visit visit, void *user,
                     th_error *error)
{
    const table_facts *facts;
    TH_TRY(table_describe(file, &facts, error));
    return facts->format == TABLE_PARQUET ? parquet_read(file, part, visit, user, error)
                                          : text_table_read(file, part, visit, user, error);
}
