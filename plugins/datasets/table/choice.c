#include "choice.h"

#include <internal/image_names.h>

#include "dataset/sample.h"
#include "dataset/target.h"
#include "number_cell.h"

enum {
    USUAL_BLOCK = 512,
    LONGEST_USUAL_BLOCK = 1024,
    PEEKED_ROWS = 100,
    /* The rows of a shard, which the size of a table's own text does not bound. */
    SHARD_ROWS = 16384,
    SHARD_PICTURES = 1024,
    SHARD_PATHS = 32,
    SHARD_IDS = 1 << 18,
};

static th_status add_names(string_list *names, const char *list, th_error *error)
{
    for (name_list rest = names_of(list), one; names_cut(&rest, ',', &one);)
        TH_TRY(strings_add(names, error, "%.*s", (int)(one.end - one.at), one.at));
    return TH_OK;
}

/* Of `names`, the first `inputs` of which are the input's. */
static th_status make_query(choice *chosen, int64_t inputs, bool needs_target, th_error *error)
{
    int64_t count = chosen->names.count;
    if (inputs == 0 || count > MOST_TABLE_COLUMNS || (count == inputs && needs_target))
        return th_fail(error, TH_INVALID,
                       "`input` and `target` each name a column or more, and %s at most together",
                       grouped(MOST_TABLE_COLUMNS).text);
    free(chosen->columns);
    free(chosen->is_picture);
    chosen->columns = calloc(count, sizeof *chosen->columns);
    chosen->is_picture = calloc(count, sizeof *chosen->is_picture);
    if (!chosen->columns || !chosen->is_picture)
        return fail_memory(error);
    for (int64_t column = 0; column < count; column++)
        chosen->columns[column] =
            (table_column){chosen->names.items[column], column >= inputs && !needs_target};
    chosen->query.columns = chosen->columns;
    chosen->query.column_count = count;
    chosen->input_columns = inputs;
    chosen->target_columns = count - inputs;
    return TH_OK;
}

static th_status read_columns(choice *chosen, const th_options *options, th_error *error)
{
    const char *input = th_option_text(options, "input"),
               *target = th_option_text(options, "target");
    bool is_usual = strcmp(target, USUAL_TARGET) == 0;
    bool has_none = chosen->kind == TH_TARGET_ANY && strcmp(target, TARGET_NONE) == 0;
    TH_TRY(add_names(&chosen->names,
                     chosen->words && strcmp(input, USUAL_INPUT) == 0 ? USUAL_TEXT : input, error));
    int64_t inputs = chosen->names.count;
    if (!has_none)
        TH_TRY(add_names(&chosen->names,
                         is_usual && chosen->kind == TH_TARGET_MASK ? USUAL_MASK : target, error));
    return make_query(chosen, inputs, !has_none && !(is_usual && chosen->kind == TH_TARGET_ANY),
                      error);
}

static bool is_glob(const choice *chosen, const table_facts *facts, uint32_t column)
{
    const char *name = chosen->names.items[column];
    return strchr(name, '*') && table_name_fits(name, facts->names[column]);
}

static bool is_in_target(const choice *chosen, const table_facts *facts, const char *name)
{
    bool found = false;
    for (uint32_t column = chosen->input_columns; column < chosen->query.column_count; column++)
        found |= facts->names[column] == name;
    return found;
}

/* Each name in a list such as "a;b, c". */
static th_status add_all_names(string_list *names, const char *list, th_error *error)
{
    for (name_list rest = names_of(list ? list : ""), part; names_cut(&rest, ',', &part);)
        for (name_list one; names_cut(&part, ';', &one);)
            TH_TRY(strings_add(names, error, "%.*s", (int)(one.end - one.at), one.at));
    return TH_OK;
}

static int compare_names(const void *first, const void *second)
{
    return strverscmp(*(char *const *)first, *(char *const *)second);
}

/* They are sorted, so that a file with its columns in another order gives the same samples. */
static th_status expand_glob(const char *glob, const string_list *header,
                             const string_list *ignored, string_list *names, th_error *error)
{
    int64_t first = names->count;
    for (int64_t at = 0; at < header->count; at++) {
        const char *name = header->items[at];
        bool is_taken = table_name_fits(glob, name);
        for (int64_t other = 0; is_taken && other < ignored->count; other++)
            is_taken = !table_name_fits(ignored->items[other], name);
        if (is_taken)
            TH_TRY(strings_add(names, error, "%s", name));
    }
    if (names->count > first)
        qsort(names->items + first, names->count - first, sizeof *names->items, compare_names);
    return TH_OK;
}

/* The names of the columns that the file has, with globs spelt out. */
static th_status spell_out(const choice *chosen, const table_facts *facts, string_list *names,
                           int64_t *inputs, th_error *error)
{
    for (uint32_t column = 0; column < chosen->query.column_count; column++) {
        const char *given = chosen->names.items[column], *found = facts->names[column];
        bool is_input = column < chosen->input_columns;
        if (found && is_glob(chosen, facts, column))
            TH_TRY(expand_glob(given, &facts->header,
                               is_input ? &chosen->ignored : &(string_list){0}, names, error));
        else if (found && is_input && is_in_target(chosen, facts, found))
            return th_fail(error, TH_INVALID,
                           "`input` and `target` name the same column, \"%.80s\"", found);
        else if (found)
            TH_TRY(strings_add(names, error, "%s", given));
        *inputs = is_input ? names->count : *inputs;
    }
    return TH_OK;
}

/* Replaces `*file` by one for the query as it then is. */
static th_status settle_columns(choice *chosen, const char *url, table **file, th_error *error)
{
    const table_facts *facts;
    TH_TRY(table_describe(*file, &facts, error));
    string_list names = {0};
    int64_t inputs = 0;
    th_status status = spell_out(chosen, facts, &names, &inputs, error);
    bool is_same = names.count == chosen->names.count;
    for (int64_t column = 0; is_same && column < names.count; column++)
        is_same = strcmp(names.items[column], chosen->names.items[column]) == 0;
    if (status != TH_OK || is_same) {
        strings_free(&names);
        return status;
    }
    table_close(*file);
    *file = NULL;
    strings_free(&chosen->names);
    chosen->names = names;
    TH_TRY(make_query(chosen, inputs, names.count > inputs, error));
    return table_open(&chosen->query, url, file, error);
}

static th_status note_stored_classes(choice *chosen, table *file, th_error *error)
{
    const table_facts *facts;
    TH_TRY(table_describe(file, &facts, error));
    if (chosen->kind == TH_TARGET_REALS || chosen->kind == TH_TARGET_MASK)
        return TH_OK;
    const string_list *stored = &facts->class_names[chosen->input_columns];
    for (int64_t index = 0; chosen->target_columns == 1 && index < stored->count; index++)
        TH_TRY(strings_add(&chosen->stored_classes, error, "%s", stored->items[index]));
    if (chosen->target_columns < 2 || chosen->kind == TH_TARGET_ANY)
        return TH_OK;
    for (uint32_t column = chosen->input_columns; column < chosen->query.column_count; column++)
        TH_TRY(strings_add(&chosen->stored_classes, error, "%s", facts->names[column]));
    return TH_OK;
}

static bool is_picture_path(const table_cell *cell)
{
    const json_span text = cell_text(cell);
    char ending[16] = "x";
    size_t bytes = smaller(json_span_bytes(text), sizeof ending - 2);
    const char *dot = memrchr(text.end - bytes, '.', bytes);
    if (dot)
        memcpy(ending + 1, dot, text.end - dot);
    return is_image_name(ending);
}

static th_status peek_row(void *user, const table_row *row, th_error *error)
{
    (void)error;
    choice *chosen = user;
    for (uint32_t column = 0; column < chosen->query.column_count; column++) {
        const table_cell *cell = &row->cells[column];
        bool is_input = column < chosen->input_columns;
        bool may_be = is_input || chosen->kind == TH_TARGET_MASK || chosen->kind == TH_TARGET_ANY;
        bool is_path = may_be && cell->kind == CELL_TEXT &&
                       (is_picture_path(cell) ||
                        (chosen->image_folder && is_input && chosen->input_columns == 1));
        chosen->is_picture[column] |= is_path || (may_be && cell->kind == CELL_BYTES);
        chosen->has_paths |= is_path;
    }
    return row->index + 1 < PEEKED_ROWS ? TH_OK : TH_CONFLICT;
}

static th_status find_pictures(choice *chosen, table *file, th_error *error)
{
    byte_buffer parts = {0};
    th_status status = table_cut(file, UINT64_MAX, peek_row, chosen, &parts, error);
    free(parts.data);
    TH_TRY(status == TH_CONFLICT ? TH_OK : status);
    uint32_t pictures = 0;
    for (uint32_t column = 0; column < chosen->input_columns; column++)
        pictures += chosen->is_picture[column];
    if (pictures + (pictures < chosen->input_columns) > MOST_INPUTS)
        return th_fail(error, TH_INVALID, "`input` makes more than %d inputs", MOST_INPUTS);
    chosen->query.most_rows = chosen->has_paths ? SHARD_PATHS
                              : pictures        ? SHARD_PICTURES
                                                : SHARD_ROWS;
    return TH_OK;
}

static th_status prepare_texts(choice *chosen, const th_options *options, th_error *error)
{
    if (chosen->input_columns > 2)
        return th_fail(error, TH_INVALID,
                       "with a tokenizer, `input` is a column of text or a pair of them, but it "
                       "names %u",
                       chosen->input_columns);
    int64_t stated = tokenizer_about(chosen->words)->most_ids;
    chosen->block = th_option_is_set(options, "block") ? th_option_integer(options, "block")
                    : stated ? (int64_t)smaller(stated, LONGEST_USUAL_BLOCK)
                             : USUAL_BLOCK;
    chosen->query.most_rows = (int64_t)smaller(SHARD_IDS / chosen->block + 1, SHARD_ROWS);
    return TH_OK;
}

static th_status read_options(choice *chosen, const th_dataset_context *context, th_error *error)
{
    const th_options *options = context->options;
    const char *decimal = th_option_text(options, "decimal");
    *chosen =
        (choice){.io = context->io,
                 .kind = context->target_kind,
                 .most_bytes = sample_limit(context),
                 .drops_missing = th_option_integer(options, "drop_missing"),
                 .decimal = (char)(!decimal          ? 0
                                   : *decimal == 'p' ? '.'
                                                     : ','),
                 .image_folder = th_option_text(options, "image_folder"),
                 .shape.rank = options->count(options, "shape"),
                 .query = {context->io, .ignores_quotes = !th_option_integer(options, "quotes")}};
    chosen->query.skips_bytes = !chosen->drops_missing;
    for (uint32_t axis = 0; axis < chosen->shape.rank; axis++)
        chosen->shape.dims[axis] = options->integer(options, "shape", axis);
    TH_TRY(labels_read(&chosen->labels, context, error));
    const char *tokens = th_option_text(options, "tokenizer");
    if (tokens)
        TH_TRY(tokenizer_open(context->io, tokens, &chosen->words, error));
    TH_TRY(add_all_names(&chosen->ignored, th_option_text(options, "ignore"), error));
    TH_TRY(add_all_names(&chosen->ignored, th_option_text(options, "target"), error));
    return read_columns(chosen, options, error);
}

th_status choice_make(choice *chosen, const th_dataset_context *context, const char *first_url,
                      th_error *error)
{
    TH_TRY(read_options(chosen, context, error));
    table *file;
    TH_TRY(table_open(&chosen->query, first_url, &file, error));
    th_status status = settle_columns(chosen, first_url, &file, error);
    if (status == TH_OK)
        status = note_stored_classes(chosen, file, error);
    if (status == TH_OK)
        status = chosen->words ? prepare_texts(chosen, context->options, error)
                               : find_pictures(chosen, file, error);
    table_close(file);
    return status;
}

void choice_free(choice *chosen)
{
    tokenizer_close(chosen->words);
    strings_free(&chosen->names);
    strings_free(&chosen->ignored);
    strings_free(&chosen->stored_classes);
    labels_free(&chosen->labels);
    free(chosen->columns);
    free(chosen->is_picture);
}
