#include "convert.h"

#include <float.h>
#include <math.h>

th_status converter_fail_missing(converter *self, th_error *error)
{
    self->may_leave_out = self->chosen->drops_missing;
    return th_fail(error, TH_DAMAGED,
                   "has no value; fill it in, or set `drop_missing = true` to leave out such rows");
}

th_status converter_parse(converter *self, table_cell *cell, th_error *error)
{
    if (cell->kind == CELL_TEXT)
        TH_TRY(number_cell_parse(cell, self->marks, self->row->line, &self->scratch, error));
    if (cell->kind == CELL_NULL || (cell->kind == CELL_REAL && isnan(cell->real)))
        return converter_fail_missing(self, error);
    if (cell->kind == CELL_BYTES || cell->kind == CELL_TEXTS)
        return th_fail(error, TH_DAMAGED, "holds %s, where numbers are needed",
                       cell->kind == CELL_BYTES ? "a file or bytes" : "a list of texts");
    return TH_OK;
}

th_status converter_add_numbers(converter *self, const table_cell *cell, th_shape *shape,
                                th_error *error)
{
    bool is_list = cell->kind == CELL_NUMBERS;
    const double *numbers = is_list ? cell->data : &cell->real;
    uint64_t count = is_list ? cell->count : 1;
    *shape =
        is_list ? cell->shape : (th_shape){.type = cell->kind == CELL_REAL ? TH_FLOAT32 : TH_INT64};
    if (count == 0)
        return converter_fail_missing(self, error);
    for (uint64_t index = 0; index < count; index++) {
        if (!(fabs(numbers[index]) <= FLT_MAX))
            return th_fail(error, TH_DAMAGED, "holds %g, which cannot be computed with in fp32",
                           numbers[index]);
        if (fabs(numbers[index]) > 0x1p53)
            shape->type = TH_FLOAT32;
    }
    return bytes_append(&self->numbers, numbers, count * sizeof *numbers, error);
}

th_status converter_give_numbers(converter *self, th_shape shape, made_field *into, th_error *error)
{
    const double *numbers = (const double *)self->numbers.data;
    TH_TRY(bytes_resize(&into->memory, th_shape_bytes(&shape), error));
    for (int64_t index = 0, count = th_shape_count(&shape); index < count; index++) {
        if (shape.type == TH_INT64)
            ((int64_t *)into->memory.data)[index] = llround(numbers[index]);
        else
            ((float *)into->memory.data)[index] = (float)numbers[index];
    }
    into->field.array = (th_array){shape, .data = into->memory.data};
    return TH_OK;
}

static made_field *add_input(converter *self, const char *name)
{
    made_field *input = &self->inputs[self->input_count++];
    input->field = (th_field){.size = sizeof input->field, .name = name};
    return input;
}

static th_status add_input_numbers(converter *self, uint32_t column, th_shape *shape,
                                   th_error *error)
{
    table_cell cell = *converter_cell(self, column);
    th_status status = converter_parse(self, &cell, error);
    if (status == TH_DAMAGED && cell.kind == CELL_TEXT)
        th_error_set(
            error, "%s; %s", error->message,
            self->chosen->input_columns > 2
                ? "write it as one, or leave the column out of `input`"
                : "text needs a `tokenizer`, and an image's path its ending, such as .jpg");
    TH_TRY(status);
    return converter_add_numbers(self, &cell, shape, error);
}

/* All the columns of numbers make one input. Only a lone list of integers stays one, as ids. */
static th_status give_input_numbers(converter *self, th_shape shape, uint32_t columns,
                                    made_field *into, th_error *error)
{
    const choice *chosen = self->chosen;
    int64_t count = (int64_t)(self->numbers.bytes / sizeof(double));
    if (columns > 1 || shape.rank == 0)
        shape = (th_shape){TH_FLOAT32, 1, {count}};
    if (chosen->shape.rank > 0) {
        shape = chosen->shape;
        if (th_shape_count(&shape) != count)
            return th_fail(error, TH_INVALID, "ends an input of %s numbers, but `shape` makes %s",
                           grouped(count).text, grouped(th_shape_count(&shape)).text);
    }
    if (self->found)
        self->found->input_has_reals |= shape.type != TH_INT64;
    shape.type = chosen->input_is_whole ? TH_INT64 : TH_FLOAT32;
    TH_TRY(converter_give_numbers(self, shape, into, error));
    if (shape.type == TH_FLOAT32 && shape.rank == 3 && (shape.dims[2] == 1 || shape.dims[2] == 3))
        into->field.array.form = TH_FORM_IMAGE;
    return TH_OK;
}

static th_status take_pictures_and_numbers(converter *self, th_error *error)
{
    made_field *joined = NULL;
    th_shape shape = {0};
    uint32_t columns = 0;
    self->numbers.bytes = 0;
    for (uint32_t column = 0; column < self->chosen->input_columns; column++) {
        const char *name = self->facts->names[column];
        if (self->chosen->is_picture[column]) {
            TH_TRY(picture_take(self, converter_cell(self, column), add_input(self, name), error));
            continue;
        }
        joined = joined ? joined : add_input(self, name);
        if (++columns == 2)
            joined->field.name = "features";
        TH_TRY(add_input_numbers(self, column, &shape, error));
    }
    if (!joined && self->found)
        self->found->input_has_reals = true;
    return joined ? give_input_numbers(self, shape, columns, joined, error) : TH_OK;
}

static void give_ids(converter *self, const char *name, const int64_t *ids)
{
    add_input(self, name)->field.array =
        (th_array){{TH_INT64, 1, {self->tokens.count}}, .data = ids};
}

static th_status take_texts(converter *self, th_error *error)
{
    const choice *chosen = self->chosen;
    const table_cell *cells = self->row->cells;
    for (uint32_t column = 0; column < chosen->input_columns; column++) {
        cell_kind kind = converter_cell(self, column)->kind;
        if (kind == CELL_NULL)
            return converter_fail_missing(self, error);
        if (kind != CELL_TEXT)
            return th_fail(error, TH_DAMAGED, "holds no text, which a `tokenizer` needs");
    }
    if (self->found && self->found->longest == chosen->block)
        return TH_OK;
    bool is_pair = chosen->input_columns == 2;
    const token_input input = {cells[0].data, cells[0].count, is_pair ? cells[1].data : NULL,
                               is_pair ? cells[1].count : 0, .most = chosen->block};
    th_status status = tokenizer_encode(chosen->words, &input, &self->tokens, error);
    if (status != TH_OK)
        return th_fail(error, status, "cannot be tokenized: %s", error->message);
    if (self->found) {
        if (self->tokens.count > self->found->longest)
            self->found->longest = (int64_t)smaller(self->tokens.count, chosen->block);
        return TH_OK;
    }
    TH_TRY(tokenizer_pad(chosen->words, &self->tokens, chosen->length, error));
    give_ids(self, "input_ids", self->tokens.ids);
    if (is_pair)
        give_ids(self, "token_type_ids", self->tokens.types);
    return TH_OK;
}

th_status converter_take(converter *self, const table_row *row, bool *is_left_out, th_error *error)
{
    self->row = row;
    self->input_count = 0;
    self->may_leave_out = false;
    th_status status = self->chosen->target_columns > 0 ? target_take(self, error) : TH_OK;
    if (status == TH_OK)
        status = (self->chosen->words ? take_texts : take_pictures_and_numbers)(self, error);
    *is_left_out = self->may_leave_out;
    if (status == TH_OK || *is_left_out)
        return TH_OK;
    const char *name = self->facts->names[self->column];
    th_error_set(error, "the column \"%.80s\" %s",
                 name ? name : self->chosen->names.items[self->column], error->message);
    return table_blame(row, status, error);
}

void converter_free(converter *self)
{
    for (size_t index = 0; index < MOST_INPUTS; index++)
        free(self->inputs[index].memory.data);
    free(self->target.memory.data);
    free(self->numbers.data);
    free(self->scratch.data);
    token_list_free(&self->tokens);
}
