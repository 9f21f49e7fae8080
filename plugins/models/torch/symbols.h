/* The sizes of a program, which it gives as SymPy's text of expressions over those of its inputs.
 */
#ifndef TORCH_SYMBOLS_H
#define TORCH_SYMBOLS_H

#include "package.h"

#define MOST_SYMBOLS 32

typedef struct symbols {
    struct symbol {
        char name[32];
        double value;
    } known[MOST_SYMBOLS];
    int count;
} symbols;

/* Of {"as_int": 3}, {"as_expr": ...} and the like. NaN where it has an unknown symbol or function.
 */
double symbols_evaluate(const symbols *all, const json_t *number);

/* Gives its one unknown symbol, if it has one, the value that makes it `length`. Returns whether it
 * then has that length. */
bool symbols_solve(symbols *all, const json_t *number, int64_t length);

#endif
