/* What the target's columns mean, by the kind that the task takes. */
#include <inttypes.h>
#include <math.h>

#include "convert.h"

#define TAG_SEPARATORS ",;|\n"

enum {
    MOST_NAMES = 100000,
    MOST_NAME_BYTES = 1024,
};

static th_status learn_name(converter *self, const char *name, th_error *error)
{
    json_t *names = self->found->names;
    if (json_object_get(names, name))
        return TH_OK;
    if (json_object_size(names) == MOST_NAMES)
        return th_fail(error, TH_INVALID, "names more than %s classes; is it the right `target`?",
                       grouped(MOST_NAMES).text);
    int64_t place = self->row->line ? self->row->line : -self->row->index;
    return json_object_set_new(names, name, json_integer(place)) == 0 ? TH_OK : fail_memory(error);
}

/* The first reading gives -1 for a name, unless the names are known before it. */
static th_status class_of_name(converter *self, json_span text, int64_t *label, th_error *error)
{
    char name[MOST_NAME_BYTES + 1];
    if (json_span_bytes(text) > MOST_NAME_BYTES)
        return th_fail(error, TH_DAMAGED,
                       "holds a text of %s bytes, which is too long for a class's name",
                       grouped(json_span_bytes(text)).text);
    *(char *)mempcpy(name, text.at, json_span_bytes(text)) = 0;
    label_rules *labels = &self->chosen->labels;
    *label = -1;
    if (self->found && !labels->classes)
        return learn_name(self, name, error);
    th_status status = labels_find_name(labels, name, label, error);
    if (status == TH_DAMAGED && labels->classes && !*label)
        th_error_set(
            error,
            "holds \"%.80s\", which is not among the %s classes of [train], or of `class_names`",
            name, grouped(labels->count).text);
    return status;
}

/* A file may number its classes otherwise than the run does. */
static th_status class_of_stored(converter *self, const string_list *stored, int64_t number,
                                 int64_t *label, th_error *error)
{
    self->may_leave_out = number == -1 && self->chosen->kind != TH_TARGET_LABELS;
    if (number < 0 || number >= stored->count)
        return th_fail(error, TH_DAMAGED, "holds %" PRId64 ", but the file names %s classes",
                       number, grouped(stored->count).text);
    const char *name = stored->items[ *label = number];
    const string_list *own = &self->chosen->labels.names;
    if (own->count == 0 || (number < own->count && strcmp(own->items[number], name) == 0))
        return TH_OK;
    return class_of_name(self, (json_span){name, name + strlen(name)}, label, error);
}

static th_status class_of_number(converter *self, double number, int64_t *label, th_error *error)
{
    const label_rules *labels = &self->chosen->labels;
    const string_list *stored = &self->facts->class_names[self->column];
    if (number != floor(number) || fabs(number) >= INT32_MAX)
        return th_fail(
            error, TH_INVALID,
            "holds %g, which is no class; to predict reals, set [task] plugin = regression",
            number);
    char name[16];
    int bytes = snprintf(name, sizeof name, "%d", (int)number);
    if (stored->count > 0)
        return class_of_stored(self, stored, (int64_t)number, label, error);
    if (labels->has_numerals)
        return class_of_name(self, (json_span){name, name + bytes}, label, error);
    if (number < 0) {
        self->may_leave_out = number == -1 && self->chosen->drops_missing;
        return th_fail(error, TH_DAMAGED,
                       "holds %s, but classes are counted from 0; list the labels in order, as in "
                       "`class_names = -1, 1`, or set `drop_missing = true` if -1 means no label",
                       name);
    }
    TH_TRY(labels_find_number(labels, (int64_t)number, label, error));
    if (self->found && *label > self->found->highest_class)
        self->found->highest_class = *label;
    return TH_OK;
}

/* Whether it is digits, with a sign or a decimal mark at most. */
static bool read_plain_number(json_span text, double *number)
{
    char digits[32] = "", *end;
    size_t bytes = json_span_bytes(text);
    if (bytes == 0 || bytes >= sizeof digits)
        return false;
    memcpy(digits, text.at, bytes);
    char *comma = strchr(digits, ',');
    if (comma)
        *comma = '.';
    *number = strtod(digits, &end);
    return end == digits + bytes && strspn(digits, "+-.0123456789") == bytes;
}

/* pandas writes the integers of a column with gaps as 1.0. */
static th_status class_of_text(converter *self, json_span text, int64_t *label, th_error *error)
{
    th_error ignored;
    double number;
    if (!read_plain_number(text, &number))
        return class_of_name(self, text, label, error);
    if (self->chosen->labels.classes && class_of_name(self, text, label, &ignored) == TH_OK)
        return TH_OK;
    return class_of_number(self, number, label, error);
}

static th_status take_class(converter *self, const table_cell *cell, th_error *error)
{
    int64_t label;
    TH_TRY(cell->kind == CELL_TEXT
               ? class_of_text(self, cell_text(cell), &label, error)
               : class_of_number(
                     self, cell->kind == CELL_NUMBERS ? *(const double *)cell->data : cell->real,
                     &label, error));
    TH_TRY(bytes_assign(&self->target.memory, &label, sizeof label, error));
    self->target.field.array = (th_array){.shape.type = TH_INT64, .data = self->target.memory.data};
    return TH_OK;
}

/* Of the numbers that were gathered. Beside ids, the integers of a list are ids too. */
static th_status give_numbers(converter *self, th_shape shape, th_error *error)
{
    const choice *chosen = self->chosen;
    if (self->found) {
        self->found->target_has_numbers = true;
        self->found->target_has_reals |= shape.type != TH_INT64;
    }
    bool goes_with_ids = chosen->words || chosen->input_is_whole;
    bool may_be_whole = chosen->kind == TH_TARGET_ANY || chosen->kind == TH_TARGET_MASK ||
                        (chosen->kind == TH_TARGET_CLASSES && goes_with_ids);
    shape.type = may_be_whole && chosen->target_is_whole ? TH_INT64 : TH_FLOAT32;
    return converter_give_numbers(self, shape, &self->target, error);
}

static th_status take_numbers(converter *self, const table_cell *cell, th_error *error)
{
    th_shape shape;
    TH_TRY(converter_add_numbers(self, cell, &shape, error));
    return give_numbers(self, shape, error);
}

static th_status take_joined(converter *self, th_error *error)
{
    const choice *chosen = self->chosen;
    for (uint32_t column = chosen->input_columns; column < chosen->query.column_count; column++) {
        table_cell cell = *converter_cell(self, column);
        TH_TRY(converter_parse(self, &cell, error));
        TH_TRY(converter_add_numbers(self, &cell, &(th_shape){0}, error));
    }
    int64_t count = (int64_t)(self->numbers.bytes / sizeof(double));
    return give_numbers(self, (th_shape){TH_FLOAT32, 1, {count}}, error);
}

static th_status clear_marks(converter *self, th_error *error)
{
    int64_t classes = self->chosen->labels.count;
    made_field *target = &self->target;
    TH_TRY(bytes_resize(&target->memory, classes * sizeof(float), error));
    memset(target->memory.data, 0, target->memory.bytes);
    target->field.array = (th_array){{TH_FLOAT32, 1, {classes}}, .data = target->memory.data};
    return TH_OK;
}

static void set_mark(converter *self, int64_t label)
{
    if (label >= 0 && label < self->chosen->labels.count)
        ((float *)self->target.memory.data)[label] = 1;
}

static th_status mark_name(converter *self, json_span name, th_error *error)
{
    int64_t label;
    name = json_span_trim(name);
    if (json_span_bytes(name) >= 2 && strchr("'\"", *name.at) && name.end[-1] == *name.at)
        name = (json_span){name.at + 1, name.end - 1};
    if (name.at == name.end)
        return TH_OK;
    TH_TRY(class_of_name(self, name, &label, error));
    set_mark(self, label);
    return TH_OK;
}

/* Names with separators between them, which may be a list as Python prints it. */
static th_status mark_names(converter *self, json_span text, th_error *error)
{
    th_error ignored;
    if (self->chosen->labels.classes && mark_name(self, text, &ignored) == TH_OK)
        return TH_OK;
    json_span_open(text, "[]", &text);
    const char *separators =
        self->chosen->labels.has_numerals ? " " TAG_SEPARATORS : TAG_SEPARATORS;
    for (const char *start = text.at, *at = start; start < text.end; at++) {
        if (at < text.end && !strchr(separators, *at))
            continue;
        TH_TRY(mark_name(self, (json_span){start, at}, error));
        start = at + (at < text.end);
    }
    return TH_OK;
}

/* Numbers are a 0 or 1 for each class, unless the file or `class_names` says what they stand for.
 */
static th_status take_labels(converter *self, const table_cell *cell, th_error *error)
{
    bool are_classes =
        self->chosen->labels.has_numerals || self->facts->class_names[self->column].count > 0;
    bool is_list = cell->kind == CELL_NUMBERS;
    if (is_list ? cell->count > 0 && !are_classes
                : cell->kind != CELL_TEXT && cell->kind != CELL_TEXTS && !are_classes)
        return take_numbers(self, cell, error);
    TH_TRY(clear_marks(self, error));
    if (cell->kind == CELL_TEXT)
        return mark_names(self, cell_text(cell), error);
    const char *name = cell->data;
    for (uint64_t index = 0; cell->kind == CELL_TEXTS && index < cell->count; index++) {
        TH_TRY(mark_name(self, (json_span){name, name + strlen(name)}, error));
        name += strlen(name) + 1;
    }
    for (uint64_t index = 0; cell->kind != CELL_TEXTS && index < (is_list ? cell->count : 1);
         index++) {
        int64_t label;
        TH_TRY(class_of_number(self, is_list ? ((const double *)cell->data)[index] : cell->real,
                               &label, error));
        set_mark(self, label);
    }
    return TH_OK;
}

/* Where a text may be a name: makes it the numbers or the list that it spells, if it does. */
static void try_parsing(converter *self, table_cell *cell)
{
    const choice *chosen = self->chosen;
    const json_span text = cell_text(cell);
    bool is_list = text.at < text.end && *text.at == '[';
    bool may_be_number = chosen->kind == TH_TARGET_ANY
                             ? !chosen->labels.has_numerals
                             : chosen->kind == TH_TARGET_LABELS && !chosen->labels.classes &&
                                   json_span_bytes(text) == 1;
    table_cell parsed = *cell;
    th_error ignored;
    if ((is_list || may_be_number) &&
        number_cell_parse(&parsed, self->marks, self->row->line, &self->scratch, &ignored) ==
            TH_OK &&
        parsed.kind != CELL_NULL)
        *cell = parsed;
}

static th_status take_column(converter *self, table_cell cell, th_error *error)
{
    uint32_t kind = self->chosen->kind;
    if (cell.kind == CELL_TEXT && kind != TH_TARGET_REALS && kind != TH_TARGET_MASK) {
        try_parsing(self, &cell);
        if (cell.kind == CELL_TEXT && kind != TH_TARGET_LABELS)
            return json_span_bytes(cell_text(&cell)) > 0 ? take_class(self, &cell, error)
                                                         : converter_fail_missing(self, error);
    }
    if (kind == TH_TARGET_LABELS && (cell.kind == CELL_TEXT || cell.kind == CELL_TEXTS))
        return take_labels(self, &cell, error);
    if (kind == TH_TARGET_CLASSES && cell.kind == CELL_TEXTS)
        return th_fail(error, TH_INVALID,
                       "holds a list of names; for several classes in a sample, "
                       "set [task] plugin = multilabel");
    TH_TRY(converter_parse(self, &cell, error));
    if (kind == TH_TARGET_LABELS)
        return take_labels(self, &cell, error);
    if (kind == TH_TARGET_CLASSES && cell.kind == CELL_NUMBERS && cell.shape.rank > 1)
        return th_fail(error, TH_INVALID,
                       "holds lists in a list, which are no classes; see [task] plugin");
    bool is_one = cell.kind != CELL_NUMBERS || cell.count == 1;
    bool is_class =
        kind == TH_TARGET_CLASSES || (kind == TH_TARGET_ANY && self->chosen->labels.classes);
    return is_one && is_class ? take_class(self, &cell, error) : take_numbers(self, &cell, error);
}

th_status target_take(converter *self, th_error *error)
{
    const choice *chosen = self->chosen;
    uint32_t column = chosen->input_columns;
    const table_cell *cell = converter_cell(self, column);
    self->target.field = (th_field){.size = sizeof(th_field), .name = "target"};
    self->numbers.bytes = 0;
    if (chosen->target_columns > 1)
        return take_joined(self, error);
    return chosen->is_picture[column] ? picture_take(self, cell, &self->target, error)
                                      : take_column(self, *cell, error);
}
