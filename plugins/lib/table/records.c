#include "records.h"

#include <internal/encoding.h>

#include "file.h"

#define STRICT (CSV_STRICT | CSV_STRICT_FINI)

enum {
    GROWTH_BYTES = 64 << 10 /* of libcsv's buffer for a cell */
};

static int is_plain_space(unsigned char letter)
{
    return letter == ' ';
}

static int is_nothing(unsigned char letter)
{
    (void)letter;
    return 0;
}

void records_open(record_reader *reader, byte_stream *stream, int64_t line, char delimiter,
                  bool has_quotes, bool trims)
{
    *reader = (record_reader){.stream = stream, .line = line};
    csv_init(&reader->parser, STRICT);
    csv_set_delim(&reader->parser, delimiter);
    csv_set_quote(&reader->parser, has_quotes ? '"' : 0);
    csv_set_space_func(&reader->parser, trims ? is_plain_space : is_nothing);
    csv_set_blk_size(&reader->parser, GROWTH_BYTES);
}

void records_close(record_reader *reader)
{
    csv_free(&reader->parser);
    free(reader->text.data);
    free(reader->starts.data);
}

const char *records_cell(const record_reader *reader, int64_t index, uint64_t *bytes)
{
    const uint32_t *starts = (const uint32_t *)reader->starts.data;
    if (bytes)
        *bytes = starts[index + 1] - starts[index] - 1;
    return (const char *)reader->text.data + starts[index];
}

static void take_cell(void *text, size_t bytes, void *user)
{
    static _Thread_local th_error ignored;
    record_reader *reader = user;
    if (records_cell_count(reader) > MOST_FILE_COLUMNS)
        return;
    uint32_t start = reader->text.bytes, end = start + bytes + 1;
    reader->lacks_memory |= bytes_append(&reader->text, text, bytes, &ignored) != TH_OK ||
                            bytes_resize(&reader->text, end, &ignored) != TH_OK ||
                            bytes_append(&reader->starts, &end, sizeof end, &ignored) != TH_OK;
    reader->is_blank &= !reader->lacks_memory && cell_is_blank((char *)reader->text.data + start);
}

static void end_record(int letter, void *user)
{
    (void)letter;
    ((record_reader *)user)->is_whole = true;
}

static th_status blame(const record_reader *reader, th_error *error)
{
    return table_blame(&(table_row){.url = reader->stream->url, .line = reader->first_line},
                       TH_DAMAGED, error);
}

static th_status fail_quotes(const record_reader *reader, const char *cause, th_error *error)
{
    th_error_set(error,
                 "%s; within quotes, write a quote twice. If the file's quotes are only letters of "
                 "its text, set `quotes = false`",
                 cause);
    return blame(reader, error);
}

/* Parses bytes that are waiting. As in Python, a quote is a letter in a cell that did not begin
 * with one. libcsv's lenient mode has that too, but lets a stray quote swallow the rows that
 * follow. */
static th_status feed(record_reader *reader, uint64_t bytes, th_error *error)
{
    struct csv_parser *parser = &reader->parser;
    byte_stream *stream = reader->stream;
    while (bytes > 0) {
        size_t taken = csv_parse(parser, stream->next, bytes, take_cell, end_record, reader);
        if (taken < bytes && csv_error(parser) != CSV_EPARSE)
            return fail_memory(error);
        if (taken < bytes && parser->quoted)
            return fail_quotes(reader, "a cell in quotes goes on after its closing quote", error);
        if (taken < bytes) {
            csv_set_opts(parser, 0);
            taken += csv_parse(parser, stream->next + taken, 1, take_cell, end_record, reader);
            csv_set_opts(parser, STRICT);
        }
        stream_advance(stream, taken);
        bytes -= taken;
    }
    return TH_OK;
}

/* Parses up to the end of the line, or of what is waiting. */
static th_status feed_line(record_reader *reader, th_error *error)
{
    byte_stream *stream = reader->stream;
    const uint8_t *at = stream->next, *end = at + stream->waiting;
    while (at < end && (*at > '\r' || (*at != '\n' && *at != '\r' && *at != 0)))
        at++;
    if (at == end)
        return feed(reader, stream->waiting, error);
    uint8_t ending = *at;
    if (ending == 0) {
        th_error_set(error, "the file " ENCODING_ZERO_BYTES);
        return blame(reader, error);
    }
    TH_TRY(feed(reader, at + 1 - stream->next, error));
    reader->line++;
    if (ending == '\r')
        TH_TRY(stream_fill(stream, error));
    return ending == '\r' && stream_starts_with(stream, "\n") ? feed(reader, 1, error) : TH_OK;
}

/* An empty line, and the end, are records without cells. */
static th_status read_record(record_reader *reader, bool *has_ended, th_error *error)
{
    byte_stream *stream = reader->stream;
    uint64_t start = stream->offset;
    reader->first_line = reader->line;
    reader->is_whole = false;
    reader->is_blank = true;
    reader->text.bytes = 0;
    TH_TRY(bytes_assign(&reader->starts, &(uint32_t){0}, sizeof(uint32_t), error));
    do {
        TH_TRY(stream_fill(stream, error));
        *has_ended = stream->waiting == 0;
        if (*has_ended && csv_fini(&reader->parser, take_cell, end_record, reader) != 0)
            return fail_quotes(reader, "a quote is opened and never closed", error);
        TH_TRY(feed_line(reader, error));
        if (stream->offset - start > MOST_ROW_BYTES)
            return fail_quotes(reader, "the row takes more than 256 MiB, so a quote may be open",
                               error);
        bool is_empty_line = !reader->parser.quoted && reader->line > reader->first_line;
        reader->is_whole |= is_empty_line;
    } while (!reader->is_whole && !*has_ended);
    return reader->lacks_memory ? fail_memory(error) : TH_OK;
}

th_status records_next(record_reader *reader, th_error *error)
{
    bool has_ended;
    do
        TH_TRY(read_record(reader, &has_ended, error));
    while (reader->is_blank && !has_ended);
    if (reader->is_blank)
        reader->starts.bytes = sizeof(uint32_t);
    if (records_cell_count(reader) <= MOST_FILE_COLUMNS)
        return TH_OK;
    th_error_set(error, "has more than %s cells", grouped(MOST_FILE_COLUMNS).text);
    return blame(reader, error);
}
