/* A table's rows: each is a document, or with a `target` a sample. */
#include <inttypes.h>

#include "text.h"

#define NOT_SCORED (-100)
#define MARKS_IN_PART 4

typedef struct row_reader row_reader;
struct row_reader {
    const text_set *set;
    const text_file *file;
    index_range rows; /* that are wanted */
    th_status (*take)(row_reader *reader, const table_row *row, th_error *error);
    void *user;

    token_list tokens;
    byte_buffer ids; /* of the row: `input`'s, `target`'s and the end token */
    int64_t input_count;
    uint64_t text_bytes; /* of the rows so far, with one for each row's end */
};

static int64_t count_ids(const row_reader *reader)
{
    return (int64_t)(reader->ids.bytes / sizeof(int64_t));
}

/* A null is empty and a whole number is its digits, as in the same table's CSV. */
static th_status add_cell(row_reader *reader, const table_cell *cell, bool is_bare, th_error *error)
{
    char digits[24];
    token_input text = {.text = "", .is_bare = is_bare};
    if (cell->kind == CELL_TEXT || cell->kind == CELL_BYTES) {
        text.text = cell->data;
        text.bytes = cell->count;
    } else if (cell->kind == CELL_INTEGER) {
        text.text = digits;
        text.bytes = snprintf(digits, sizeof digits, "%" PRId64, cell->integer);
    } else if (cell->kind != CELL_NULL)
        return th_fail(error, TH_INVALID, "holds %s, and not a text",
                       cell->kind == CELL_REAL ? "a real number" : "a list");
    reader->text_bytes += text.bytes + 1;
    TH_TRY(tokenizer_encode(reader->set->tokenizer, &text, &reader->tokens, error));
    return bytes_append(&reader->ids, reader->tokens.ids, reader->tokens.count * sizeof(int64_t),
                        error);
}

static th_status visit_row(void *user, const table_row *row, th_error *error)
{
    row_reader *reader = user;
    const text_set *set = reader->set;
    if (row->index < reader->rows.first || row->index >= reader->rows.end)
        return TH_OK;
    reader->ids.bytes = 0;
    for (uint32_t column = 0; column < set->query.column_count; column++) {
        reader->input_count = count_ids(reader);
        th_status status = add_cell(reader, &row->cells[column], column > 0, error);
        if (status != TH_OK) {
            th_error_set(error, "the column \"%.80s\" %s", set->columns[column].names,
                         error->message);
            return table_blame(row, status, error);
        }
    }
    if (set->end_token >= 0)
        TH_TRY(bytes_append(&reader->ids, &set->end_token, sizeof set->end_token, error));
    return reader->take(reader, row, error);
}

static void reader_free(row_reader *reader)
{
    token_list_free(&reader->tokens);
    free(reader->ids.data);
}

/* Surveying */

typedef struct row_tally {
    findings *found;
    text_mark end;
    uint64_t marked_bytes;
} row_tally;

/* A sample's last id is only a target, and its first one is none. */
static void measure_sample(const row_reader *reader, findings *found)
{
    int64_t length = count_ids(reader) - 1, block = reader->set->block;
    found->cut_rows += length > block;
    length = length > block ? block : length;
    found->unscored_rows += length < 1 || length < reader->input_count;
    found->longest = length > found->longest ? length : found->longest;
    findings_hash_ids(found, &reader->input_count, 1);
}

static th_status tally_row(row_reader *reader, const table_row *row, th_error *error)
{
    row_tally *tally = reader->user;
    findings_hash_ids(tally->found, (const int64_t *)reader->ids.data, count_ids(reader));
    bool is_sample = reader->set->has_target;
    tally->end =
        (text_mark){row->index + 1, tally->end.count + (is_sample ? 1 : count_ids(reader))};
    if (is_sample)
        measure_sample(reader, tally->found);
    if (is_sample || reader->text_bytes - tally->marked_bytes < reader->set->mark_bytes)
        return TH_OK;
    tally->marked_bytes = reader->text_bytes;
    return findings_add_mark(tally->found, tally->end, error);
}

th_status rows_survey(const text_set *set, const text_file *file, findings *found, th_error *error)
{
    const table_facts *facts;
    TH_TRY(table_describe(file->table, &facts, error));
    found->is_table = true;
    found->is_packed = facts->is_packed;
    row_tally tally = {.found = found};
    TH_TRY(findings_add_mark(found, tally.end, error));
    row_reader reader = {set, file, {0, INT64_MAX}, tally_row, .user = &tally};
    th_status status = table_cut(file->table, MARKS_IN_PART * set->mark_bytes, visit_row, &reader,
                                 &found->parts, error);
    reader_free(&reader);
    return status == TH_OK ? findings_add_mark(found, tally.end, error) : status;
}

/* Reading */

static th_status read_rows(row_reader *reader, th_error *error)
{
    const byte_buffer *stored = &reader->file->found.parts;
    const table_part *parts = (const table_part *)stored->data;
    if (!stored->bytes) /* the count of what it gave then shows that the findings are wrong */
        return TH_OK;
    const index_range holders = range_find_holders(
        &parts->first_row, sizeof *parts, (int64_t)(stored->bytes / sizeof *parts), reader->rows);
    const table_part all = table_parts_join(parts + holders.first, holders.end - holders.first);
    th_status status = table_read(reader->file->table, &all, visit_row, reader, error);
    reader_free(reader);
    return status;
}

static th_status pass_ids(row_reader *reader, const table_row *row, th_error *error)
{
    (void)row;
    return sink_add(reader->user, (const int64_t *)reader->ids.data, count_ids(reader), error);
}

th_status rows_read_joined(const text_set *set, const text_file *file, index_range rows,
                           token_sink *sink, th_error *error)
{
    return read_rows(&(row_reader){set, file, rows, pass_ids, .user = sink}, error);
}

typedef struct sample_maker {
    th_emit emit;
    void *user;
    int64_t *inputs, *targets;
} sample_maker;

static th_status emit_row(row_reader *reader, const table_row *row, th_error *error)
{
    const sample_maker *maker = reader->user;
    const int64_t *ids = (const int64_t *)reader->ids.data;
    int64_t length = reader->set->layout.block, pad = tokenizer_about(reader->set->tokenizer)->pad;
    for (int64_t at = 0; at < length; at++) {
        bool has_next = at + 1 < count_ids(reader);
        maker->inputs[at] = has_next ? ids[at] : pad;
        maker->targets[at] = has_next && at + 1 >= reader->input_count ? ids[at + 1] : NOT_SCORED;
    }
    char key[24];
    snprintf(key, sizeof key, "%" PRId64, reader->file->first + row->index);
    return blocks_emit(key, maker->inputs, maker->targets, length, maker->emit, maker->user, error);
}

th_status rows_read_samples(const text_set *set, const text_file *file, index_range rows,
                            th_emit emit, void *user, th_error *error)
{
    int64_t *both = calloc(2 * set->layout.block, sizeof *both);
    if (!both)
        return fail_memory(error);
    sample_maker maker = {emit, user, both, both + set->layout.block};
    th_status status = read_rows(&(row_reader){set, file, rows, emit_row, .user = &maker}, error);
    free(both);
    return status;
}
