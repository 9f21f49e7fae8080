/* A matrix product on the whole batch, which the threads share. */
#ifndef CPU_MULTIPLICATION_H
#define CPU_MULTIPLICATION_H

#include "operations.h"

/* A `factor` that starts `at` floats into a PLAIN value. */
typedef struct matrix {
    value_id value;
    int64_t stride;
    bool transposed;
    int64_t at;
} matrix;

typedef struct multiplication {
    int64_t rows, columns, depth;
    matrix left, right, result;
    value_id bias; /* or 0 */
    bool adds;     /* to what the result holds */
} multiplication;

/* These emit nothing for a result of 0. */
void emit_multiplication(builder *b, multiplication wanted);
void emit_column_sums(builder *b, int64_t rows, int64_t columns, matrix of, value_id result,
                      value_id twin, bool adds);

#endif
