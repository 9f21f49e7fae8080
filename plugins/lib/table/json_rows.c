/* A JSON object for each row: on a line each, or over several, or in one list. Only the chosen
 * members are parsed, since Jansson is slow and refuses the NaN that Python writes. */
#include "json_cell.h"
#include "text_table.h"

#define MOST_HEAD_BYTES (8 << 20)

typedef struct object_reader {
    byte_stream *stream;
    int64_t line;
    table_row place;  /* of the object, for messages */
    byte_buffer text; /* of the object; empty at the end */
    json_span members;
    byte_buffer key;
} object_reader;

static th_status fail_row(const object_reader *reader, const char *cause, th_error *error)
{
    th_error_set(error, "%s", cause);
    return table_blame(&reader->place, TH_DAMAGED, error);
}

/* Moves to the next object's brace, or to the end. */
static th_status skip_between(object_reader *reader, th_error *error)
{
    for (byte_stream *stream = reader->stream;; stream_advance(stream, 1)) {
        TH_TRY(stream_fill(stream, error));
        reader->place.line = reader->line;
        if (stream->waiting == 0 || *stream->next == '{')
            return TH_OK;
        if (!*stream->next || !strchr(" \t\r\n,[]", *stream->next))
            return fail_row(reader, "is not a JSON object, as each row must be", error);
        reader->line += *stream->next == '\n';
    }
}

typedef struct nesting {
    int64_t depth;
    bool in_text, is_escaped;
} nesting;

/* How many of the bytes belong to the object. It stops early at a line's end within a text. */
static uint64_t follow_object(nesting *state, const uint8_t *text, uint64_t bytes, int64_t *line)
{
    for (uint64_t at = 0; at < bytes; at++) {
        uint8_t letter = text[at];
        if (letter == '\n' && state->in_text)
            return at;
        *line += letter == '\n';
        if (state->is_escaped)
            state->is_escaped = false;
        else if (letter == '"')
            state->in_text = !state->in_text;
        else if (state->in_text)
            state->is_escaped = letter == '\\';
        else if ((state->depth += (letter == '{') - (letter == '}')) == 0)
            return at + 1;
    }
    return bytes;
}

static th_status read_object(object_reader *reader, th_error *error)
{
    byte_stream *stream = reader->stream;
    reader->text.bytes = 0;
    TH_TRY(skip_between(reader, error));
    if (stream->waiting == 0)
        return TH_OK;
    nesting state = {0};
    do {
        TH_TRY(stream_fill(stream, error));
        uint64_t bytes = follow_object(&state, stream->next, stream->waiting, &reader->line);
        if (bytes == 0)
            return fail_row(reader,
                            state.in_text
                                ? "a text in it has no closing quote on its line"
                                : "its object has no closing brace; is the file truncated?",
                            error);
        if (reader->text.bytes + bytes > MOST_ROW_BYTES)
            return fail_row(reader, "its object takes more than 256 MiB, or is never closed",
                            error);
        TH_TRY(bytes_append(&reader->text, stream->next, bytes, error));
        stream_advance(stream, bytes);
    } while (state.depth > 0);
    const char *text = (const char *)reader->text.data;
    json_span_open((json_span){text, text + reader->text.bytes}, "{}", &reader->members);
    return TH_OK;
}

/* Takes one off the object's `members`, which are not empty, and leaves its name in `key`. */
static th_status next_member(object_reader *reader, json_span *value, th_error *error)
{
    json_span *members = &reader->members, key;
    json_span_cut(members, &key);
    size_t bytes = json_span_bytes(key);
    if (bytes < 2 || *key.at != '"' || key.end[-1] != '"' || members->at[-1] != ':' ||
        !json_span_cut(members, value) || members->at[-1] == ':')
        return fail_row(reader, "is not JSON: its members are not all like \"name\": value", error);
    if (!memchr(key.at, '\\', bytes))
        return bytes_assign(&reader->key, key.at + 1, bytes - 2, error);
    table_cell name;
    if (json_cell_parse(key, &reader->key, &name, error) != TH_OK)
        return fail_row(reader, "is not JSON: a member's name has a wrong escape", error);
    return TH_OK;
}

static object_reader open_reader(byte_stream *stream, int64_t line)
{
    return (object_reader){stream, line, .place.url = stream->url};
}

static void close_reader(object_reader *reader)
{
    free(reader->text.data);
    free(reader->key.data);
}

static th_status gather_names(object_reader *reader, json_t *seen, string_list *header,
                              th_error *error)
{
    for (int row = 0; row < MOST_HEAD_ROWS && reader->stream->offset < MOST_HEAD_BYTES; row++) {
        TH_TRY(read_object(reader, error));
        for (json_span value; json_span_bytes(reader->members) > 0;) {
            TH_TRY(next_member(reader, &value, error));
            const char *name = (const char *)reader->key.data;
            if (json_object_get(seen, name) || header->count == MOST_FILE_COLUMNS)
                continue;
            if (json_object_set_new_nocheck(seen, name, json_true()) != 0)
                return fail_memory(error);
            TH_TRY(strings_add(header, error, "%s", name));
        }
    }
    return TH_OK;
}

th_status json_rows_describe(table *file, byte_stream *stream, th_error *error)
{
    file->first_offset = (int64_t)stream->offset;
    file->first_line = 1;
    object_reader reader = open_reader(stream, 1);
    json_t *seen = json_object();
    th_status status = gather_names(&reader, seen, &file->facts.header, error);
    json_decref(seen);
    close_reader(&reader);
    return status;
}

/* A column of the query. */
typedef struct chosen_member {
    uint32_t first;  /* the first column that has the same name, whose `value` counts */
    json_span value; /* in this row */
    byte_buffer memory;
} chosen_member;

static th_status index_columns(const table *file, json_t *by_name, chosen_member *chosen,
                               th_error *error)
{
    for (uint32_t column = 0; column < file->query->column_count; column++) {
        const char *name = file->facts.names[column];
        const json_t *first = name ? json_object_get(by_name, name) : NULL;
        chosen[column].first = first ? json_integer_value(first) : column;
        if (name && !first && json_object_set_new_nocheck(by_name, name, json_integer(column)) != 0)
            return fail_memory(error);
    }
    return TH_OK;
}

static th_status take_object(row_walk *walk, object_reader *reader, const json_t *by_name,
                             chosen_member *chosen, th_error *error)
{
    uint32_t count = walk->file->query->column_count;
    walk->line = reader->line;
    walk->row.line = reader->place.line;
    for (uint32_t column = 0; column < count; column++)
        chosen[column].value = (json_span){0};
    for (json_span value; json_span_bytes(reader->members) > 0;) {
        TH_TRY(next_member(reader, &value, error));
        const json_t *column = json_object_get(by_name, (const char *)reader->key.data);
        if (column)
            chosen[json_integer_value(column)].value = value;
    }
    for (uint32_t column = 0; column < count; column++) {
        json_span value = chosen[chosen[column].first].value;
        table_cell *cell = &walk->cells[column];
        cell->kind = CELL_NULL;
        th_status status =
            value.at ? json_cell_parse(value, &chosen[column].memory, cell, error) : TH_OK;
        if (status != TH_OK)
            return column_blame(walk->file, &walk->row, column, status, error);
    }
    return walk_deliver(walk, error);
}

th_status json_rows_walk(row_walk *walk, th_error *error)
{
    uint32_t count = walk->file->query->column_count;
    object_reader reader = open_reader(walk->stream, walk->line);
    chosen_member *chosen = calloc(count + 1, sizeof *chosen);
    json_t *by_name = json_object();
    th_status status =
        chosen ? index_columns(walk->file, by_name, chosen, error) : fail_memory(error);
    while (status == TH_OK && walk_goes_on(walk)) {
        status = read_object(&reader, error);
        if (status != TH_OK || reader.text.bytes == 0)
            break;
        status = take_object(walk, &reader, by_name, chosen, error);
    }
    for (uint32_t column = 0; chosen && column < count; column++)
        free(chosen[column].memory.data);
    free(chosen);
    json_decref(by_name);
    close_reader(&reader);
    return status;
}
