/* From a row's cells to a sample's fields. The first reading of a file goes the same way to check
 * the rows and to learn from them, but makes no fields that are of use. */
#ifndef TABLE_CONVERT_H
#define TABLE_CONVERT_H

#include "findings.h"

typedef struct made_field {
    th_field field;
    byte_buffer memory;
} made_field;

/* For one file and one thread. The caller sets the members up to `found`. */
typedef struct converter {
    choice *chosen;
    const table_facts *facts;
    decimal_marks *marks;
    findings *found; /* NULL after the first reading */

    made_field inputs[MOST_INPUTS], target;
    uint32_t input_count;

    const table_row *row;
    uint32_t column;     /* the one being read, which a failure is blamed on */
    bool may_leave_out;  /* the failure only means that the row is to be left out */
    byte_buffer numbers; /* of doubles */
    byte_buffer scratch;
    token_list tokens;
} converter;

th_status converter_take(converter *self, const table_row *row, bool *is_left_out, th_error *error);
void converter_free(converter *self);

/* The rest is for targets.c and pictures.c. Messages complete "the column ...". */

/* Makes `column` the one being read. */
static inline const table_cell *converter_cell(converter *self, uint32_t column)
{
    return &self->row->cells[self->column = column];
}

th_status converter_fail_missing(converter *self, th_error *error);

/* The cell as a number, or a list of them. */
th_status converter_parse(converter *self, table_cell *cell, th_error *error);

/* Adds such a cell to `numbers`, and gives its shape. */
th_status converter_add_numbers(converter *self, const table_cell *cell, th_shape *shape,
                                th_error *error);

/* Makes a field of `numbers`, in the shape's type. */
th_status converter_give_numbers(converter *self, th_shape shape, made_field *into,
                                 th_error *error);

/* An image file, from the cell's bytes or its path. */
th_status picture_take(converter *self, const table_cell *cell, made_field *into, th_error *error);

th_status target_take(converter *self, th_error *error);

#endif
