/* CSV and its kin. The header is the first row that has the query's columns, and the delimiter is
 * the one with which it has them. */
#include <strings.h>

#include "records.h"
#include "text_table.h"

#define DELIMITERS ",;\t|"
#define HEAD_BYTES 1000000

/* A row that may be the header. */
typedef struct candidate {
    bool has_columns;
    char delimiter;
    bool is_padded;
    int64_t named; /* how many of its cells are not blank */
    int64_t line, next_line, next_offset;
    string_list names;
} candidate;

/* Where no row has the columns, the widest is what the message lists. */
static bool is_better(const candidate *one, const candidate *best)
{
    if (one->has_columns != best->has_columns)
        return one->has_columns;
    if (one->has_columns && one->line != best->line)
        return one->line < best->line;
    return one->names.count > best->names.count ||
           (one->names.count == best->names.count && best->named < 2 && one->named > best->named);
}

static th_status weigh_record(const table *file, const record_reader *reader, candidate *one,
                              th_error *error)
{
    for (int64_t index = 0; index < records_cell_count(reader); index++) {
        const char *name = records_cell(reader, index, NULL);
        one->named += !cell_is_blank(name);
        TH_TRY(strings_add(&one->names, error, "%s", name));
    }
    one->line = reader->first_line;
    one->next_line = reader->line;
    one->next_offset = (int64_t)reader->stream->offset;
    th_status status = columns_find(file, &one->names, file->places, error);
    one->has_columns = status == TH_OK;
    return status == TH_NOT_FOUND ? TH_OK : status;
}

/* Whether the text has a space after each of its delimiters, as people type them. */
static bool is_padded(const uint8_t *text, uint64_t bytes, uint8_t delimiter)
{
    int64_t delimiters = 0, padded = 0;
    for (uint64_t at = 0; at + 1 < bytes; at++) {
        delimiters += text[at] == delimiter;
        padded += text[at] == delimiter && text[at + 1] == ' ';
    }
    return delimiters > 0 && padded == delimiters;
}

/* What cannot be parsed only rules the delimiter out from there on. */
static th_status try_delimiter(const table *file, const byte_buffer *head, char delimiter,
                               candidate *best, th_error *error)
{
    byte_stream stream = {.url = file->url, .next = head->data, .waiting = head->bytes};
    record_reader reader;
    records_open(&reader, &stream, 1, delimiter, !file->query->ignores_quotes, true);
    th_status status = TH_OK;
    bool goes_on = true;
    for (int row = 0; row < MOST_HEAD_ROWS && goes_on && status == TH_OK; row++) {
        const uint8_t *start = stream.next;
        if (records_next(&reader, error) != TH_OK || records_cell_count(&reader) == 0)
            break;
        candidate one = {.delimiter = delimiter,
                         .is_padded = is_padded(start, stream.next - start, delimiter)};
        status = weigh_record(file, &reader, &one, error);
        goes_on = !one.has_columns && !(best->has_columns && one.line > best->line);
        if (is_better(&one, best)) {
            strings_free(&best->names);
            *best = one;
        } else {
            strings_free(&one.names);
        }
    }
    records_close(&reader);
    return status;
}

th_status delimited_describe(table *file, byte_stream *stream, th_error *error)
{
    int64_t start = (int64_t)stream->offset;
    byte_buffer head = {0};
    candidate best = {0};
    th_status status = bytes_resize(
        &head, file->facts.is_packed ? HEAD_BYTES : smaller(HEAD_BYTES, file->object.bytes), error);
    if (status == TH_OK)
        status = stream_read(stream, head.data, head.bytes, &head.bytes, error);
    for (const char *delimiter = DELIMITERS; *delimiter && status == TH_OK; delimiter++)
        status = try_delimiter(file, &head, *delimiter, &best, error);
    free(head.data);
    file->facts.header = best.names;
    file->facts.delimiter = (char)(best.names.count > 1 ? best.delimiter : 0);
    file->is_padded = best.is_padded;
    file->first_offset = start + best.next_offset;
    file->first_line = best.next_line;
    if (status == TH_OK && best.next_offset == HEAD_BYTES)
        return th_fail(error, TH_INVALID, "%s: has no header that ends within its first 1 MB",
                       file->url);
    return status;
}

/* As where several files were joined. */
static bool repeats_header(const record_reader *reader, const string_list *header)
{
    bool same = header->count > 1 && records_cell_count(reader) == header->count;
    for (int64_t index = 0; same && index < header->count; index++)
        same = strcmp(records_cell(reader, index, NULL), header->items[index]) == 0;
    return same;
}

/* Further cells may be blank, and those at the end may be missing unless they are chosen. */
static th_status check_width(const row_walk *walk, const record_reader *reader, th_error *error)
{
    const table *file = walk->file;
    int64_t count = records_cell_count(reader), width = file->facts.header.count;
    bool fits = true;
    for (int64_t index = width; index < count; index++)
        fits &= cell_is_blank(records_cell(reader, index, NULL));
    for (uint32_t column = 0; count < width && column < file->query->column_count; column++)
        fits &= file->places[column] < count;
    if (fits)
        return TH_OK;
    th_error_set(error, "has %s %s, but the header has %s; %s", grouped(count).text,
                 count == 1 ? "cell" : "cells", grouped(width).text,
                 count > width ? "put quotes around a text or a number that holds the delimiter"
                               : "remove it if it is a note, or put quotes around a text that has "
                                 "several lines");
    return table_blame(&walk->row, TH_DAMAGED, error);
}

/* Whether it begins with such a word as "Total", in a column that is not chosen. */
static bool looks_like_total(const table *file, const record_reader *reader)
{
    static const char *const words[] = {"total", "totals", "grand total", "sum", "average", NULL};
    int64_t place = 0;
    while (place + 1 < records_cell_count(reader) &&
           cell_is_blank(records_cell(reader, place, NULL)))
        place++;
    const char *const *word = words, *first = records_cell(reader, place, NULL);
    while (*word && strcasecmp(first, *word) != 0)
        word++;
    bool is_total = *word != NULL;
    for (uint32_t column = 0; is_total && column < file->query->column_count; column++)
        is_total = file->places[column] != place;
    return is_total;
}

static th_status take_record(row_walk *walk, const record_reader *reader, th_error *error)
{
    const table *file = walk->file;
    walk->line = reader->line;
    walk->row.line = reader->first_line;
    TH_TRY(check_width(walk, reader, error));
    for (uint32_t column = 0; column < file->query->column_count; column++) {
        table_cell *cell = &walk->cells[column];
        if (file->places[column] == NO_PLACE)
            continue;
        cell->kind = CELL_TEXT;
        cell->data = records_cell(reader, file->places[column], &cell->count);
        if (!text_is_utf8(cell->data, cell->count)) {
            th_error_set(error, "is not UTF-8; save the file as UTF-8 (\"CSV UTF-8\" in Excel)");
            return column_blame(file, &walk->row, column, TH_DAMAGED, error);
        }
    }
    return walk_deliver(walk, error);
}

th_status delimited_walk(row_walk *walk, th_error *error)
{
    const table *file = walk->file;
    record_reader reader;
    records_open(&reader, walk->stream, walk->line, file->facts.delimiter,
                 !file->query->ignores_quotes, file->is_padded);
    th_status status = TH_OK;
    int64_t totals = 0;
    bool ends_in_total = false;
    while (status == TH_OK && walk_goes_on(walk)) {
        status = records_next(&reader, error);
        if (status != TH_OK || records_cell_count(&reader) == 0)
            break;
        ends_in_total = walk->parts && looks_like_total(file, &reader);
        totals += ends_in_total;
        if (!repeats_header(&reader, &file->facts.header))
            status = take_record(walk, &reader, error);
    }
    records_close(&reader);
    if (!ends_in_total || totals > 1 || (status != TH_OK && status != TH_DAMAGED))
        return status;
    th_error_set(
        error, "looks like a total of the rows above; delete it, or move it up if it is a sample");
    return table_blame(&walk->row, TH_INVALID, error);
}
