#include "text_table.h"

#include <ctype.h>
#include <internal/encoding.h>

#include "archive/unpack.h"
#include "dataset/json_span.h"

#define MOST_CONVERTED_BYTES (UINT64_C(1) << 30)

/* A header may begin as Parquet does, with "PARENT". */
static bool is_printable(const uint8_t *text, size_t bytes)
{
    while (bytes > 0 && (isprint(text[bytes - 1]) || isspace(text[bytes - 1])))
        bytes--;
    return bytes == 0;
}

table_format table_format_of(const uint8_t *head, uint64_t bytes)
{
    if (bytes >= 8 && (memcmp(head, "PAR1", 4) == 0 || memcmp(head, "PARE", 4) == 0) &&
        !is_printable(head + 4, 4))
        return TABLE_PARQUET;
    json_span rest = json_span_trim((json_span){(const char *)head, (const char *)head + bytes});
    if (rest.at < rest.end && *rest.at == '[')
        rest = json_span_trim((json_span){rest.at + 1, rest.end});
    if (rest.at == rest.end || *rest.at != '{')
        return TABLE_DELIMITED;
    rest = json_span_trim((json_span){rest.at + 1, rest.end});
    return rest.at < rest.end && strchr("\"'}", *rest.at) ? TABLE_JSON_LINES : TABLE_DELIMITED;
}

/* The caller closes `*stream`, also after a failure. */
static th_status open_text(const table *file, byte_stream **stream, th_error *error)
{
    TH_TRY(stream_open_range(file->query->io, file->url, &file->object, 0, file->object.bytes,
                             stream, error));
    TH_TRY(unpack_by_content(stream, error));
    return stream_decode_text(stream, MOST_CONVERTED_BYTES, error);
}

static th_status refuse_other_files(const byte_stream *stream, th_error *error)
{
    static const struct {
        const char *start, *advice;
    } others[] = {
        {"PK\3\4", "a workbook or a zip file; save the sheet as CSV, or unpack it"},
        {"\xD0\xCF\x11\xE0", "an Excel workbook; save the sheet as CSV"},
        {"ARROW1", "an Arrow file; write it as Parquet"},
        {"\xFF\xFF\xFF\xFF", "an Arrow stream; write it as Parquet, as `to_parquet` does"},
        {"PAR1\x15", "a Parquet file that was compressed as a whole; unpack it"},
        {"version https://git-lfs", "a pointer of Git LFS; fetch the file with `git lfs pull`"},
    };
    for (size_t index = 0; index < TH_COUNT(others); index++)
        if (stream_starts_with(stream, others[index].start))
            return th_fail(error, TH_INVALID, "%s: is %s", stream->url, others[index].advice);
    if (stream->waiting == 0)
        return th_fail(error, TH_DAMAGED, "%s: is empty", stream->url);
    if (memchr(stream->next, 0, smaller(stream->waiting, 64)))
        return th_fail(error, TH_DAMAGED, "%s: " ENCODING_ZERO_BYTES, stream->url);
    return TH_OK;
}

th_status text_table_describe(table *file, th_error *error)
{
    byte_stream *stream;
    th_status status = open_text(file, &stream, error);
    if (status == TH_OK)
        status = refuse_other_files(stream, error);
    if (status == TH_OK) {
        file->facts.is_packed = stream->below != NULL;
        bool is_json = table_format_of(stream->next, stream->waiting) == TABLE_JSON_LINES;
        file->facts.format = is_json ? TABLE_JSON_LINES : TABLE_DELIMITED;
        status = (is_json ? json_rows_describe : delimited_describe)(file, stream, error);
    }
    stream_close(stream);
    return status == TH_OK ? columns_choose(file, error) : status;
}

static th_status end_part(row_walk *walk, th_error *error)
{
    table_part ended = walk->part;
    walk->part = (table_part){walk->row.index, 0, ended.offset + ended.bytes, 0, walk->line};
    return ended.rows > 0 ? parts_add(walk->file, walk->parts, &ended, error) : TH_OK;
}

th_status walk_deliver(row_walk *walk, th_error *error)
{
    if (walk->visit)
        TH_TRY(walk->visit(walk->user, &walk->row, error));
    table_part *part = &walk->part;
    walk->row.index++;
    part->rows++;
    part->bytes = (int64_t)walk->stream->offset - part->offset;
    bool is_full =
        (uint64_t)part->bytes >= walk->part_bytes || part->rows == walk->file->query->most_rows;
    return walk->parts && is_full ? end_part(walk, error) : TH_OK;
}

static th_status open_at(row_walk *walk, th_error *error)
{
    const table *file = walk->file;
    uint64_t offset = walk->part.offset, skipped;
    if (!file->facts.is_packed)
        return stream_open_range(file->query->io, file->url, &file->object, offset,
                                 walk->end - offset, &walk->stream, error);
    TH_TRY(open_text(file, &walk->stream, error));
    return stream_read(walk->stream, NULL, offset - walk->stream->offset, &skipped, error);
}

/* From the start of the walk's part on. */
static th_status run_walk(row_walk *walk, th_error *error)
{
    const table *file = walk->file;
    walk->cells = calloc(file->query->column_count + 1, sizeof *walk->cells);
    walk->line = walk->part.line;
    walk->row = (table_row){file->url, walk->part.first_row, walk->line, walk->cells};
    th_status status = walk->cells ? open_at(walk, error) : fail_memory(error);
    if (status == TH_OK)
        status =
            (file->facts.format == TABLE_JSON_LINES ? json_rows_walk : delimited_walk)(walk, error);
    stream_close(walk->stream);
    free(walk->cells);
    return status;
}

th_status text_table_cut(table *file, uint64_t part_bytes, table_visit visit, void *user,
                         byte_buffer *parts, th_error *error)
{
    row_walk walk = {.file = file,
                     .end = file->facts.is_packed ? UINT64_MAX : file->object.bytes,
                     .visit = visit,
                     .user = user,
                     .parts = parts,
                     .part_bytes = part_bytes,
                     .part = {.offset = file->first_offset, .line = file->first_line}};
    TH_TRY(run_walk(&walk, error));
    return end_part(&walk, error);
}

th_status text_table_read(table *file, const table_part *part, table_visit visit, void *user,
                          th_error *error)
{
    row_walk walk = {.file = file,
                     .end = (uint64_t)part->offset + part->bytes,
                     .visit = visit,
                     .user = user,
                     .part = {part->first_row, 0, part->offset, 0, part->line}};
    TH_TRY(run_walk(&walk, error));
    if (walk.part.rows != part->rows)
        return th_fail(error, TH_DAMAGED, "%s: has changed since its rows were counted", file->url);
    return TH_OK;
}
