#include "symbols.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MOST_DEPTH 64

typedef struct reader {
    const symbols *all;
    const char *at;
    char unknown[32]; /* the last symbol that has no value */
} reader;

static bool is_among(const char *name, const char *list)
{
    char spaced[48];
    snprintf(spaced, sizeof spaced, " %s ", name);
    return strstr(list, spaced) != NULL;
}

static double combine(const char *function, double a, double b)
{
    if (is_among(function, " Add "))
        return a + b;
    if (is_among(function, " Mul "))
        return a * b;
    if (is_among(function, " FloorDiv CleanDiv "))
        return floor(a / b);
    if (is_among(function, " CeilDiv "))
        return ceil(a / b);
    if (is_among(function, " Rational IntTrueDiv FloatTrueDiv "))
        return a / b;
    if (is_among(function, " Mod PythonMod "))
        return a - b * floor(a / b);
    if (is_among(function, " Pow PowByNatural FloatPow "))
        return pow(a, b);
    if (is_among(function, " Max Min ") && !isnan(a + b))
        return function[1] == 'a' ? fmax(a, b) : fmin(a, b);
    return NAN;
}

static double apply_to_one(const char *function, double a)
{
    if (is_among(function, " floor FloorToInt "))
        return floor(a);
    if (is_among(function, " ceiling CeilToInt "))
        return ceil(a);
    if (is_among(function, " TruncToInt TruncToFloat "))
        return trunc(a);
    if (is_among(function, " RoundToInt "))
        return nearbyint(a);
    if (is_among(function, " OpaqueUnaryFn_sqrt "))
        return sqrt(a);
    return is_among(function, " ToFloat Identity ") ? a : NAN;
}

/* Symbol('s77', positive=True), Integer(3) and Float('0.5', precision=53), after the bracket. */
static double read_atom(reader *from, const char *function)
{
    const char *text = from->at + (*from->at == '\'');
    from->at += strcspn(from->at, ")");
    if (strcmp(function, "Symbol") != 0)
        return strtod(text, NULL);
    char name[sizeof from->unknown];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(text, "'"), text);
    for (int i = 0; i < from->all->count; i++)
        if (strcmp(from->all->known[i].name, name) == 0)
            return from->all->known[i].value;
    memcpy(from->unknown, name, sizeof name);
    return NAN;
}

static double read_expression(reader *from, int depth)
{
    from->at += strspn(from->at, " ");
    if (!isalpha((unsigned char)*from->at))
        return strtod(from->at, (char **)&from->at);
    char function[40];
    const size_t length = strcspn(from->at, "(,)");
    snprintf(function, sizeof function, "%.*s", (int)length, from->at);
    from->at += length;
    if (*from->at != '(' || depth > MOST_DEPTH)
        return NAN;
    from->at++;
    const bool is_atom = is_among(function, " Symbol Integer Float ");
    double value = is_atom ? read_atom(from, function) : read_expression(from, depth + 1);
    if (!is_atom && *from->at != ',')
        value = apply_to_one(function, value);
    while (*from->at == ',') {
        from->at++;
        value = combine(function, value, read_expression(from, depth + 1));
    }
    return *from->at == ')' ? (from->at++, value) : NAN;
}

static double evaluate(reader *from, const json_t *number)
{
    const json_t *plain = member(number, member(number, "as_int") ? "as_int" : "as_float");
    from->at = text_of(member(number, "as_expr"), "expr_str");
    return json_is_number(plain) ? json_number_value(plain)
           : *from->at           ? read_expression(from, 0)
                                 : NAN;
}

double symbols_evaluate(const symbols *all, const json_t *number)
{
    return evaluate(&(reader){.all = all}, number);
}

/* An input's size is linear in its symbol. */
bool symbols_solve(symbols *all, const json_t *number, int64_t length)
{
    reader from = {.all = all};
    if (isnan(evaluate(&from, number)) && *from.unknown && all->count < MOST_SYMBOLS) {
        struct symbol *added = &all->known[all->count++];
        memcpy(added->name, from.unknown, sizeof added->name);
        added->value = 0;
        const double at_0 = symbols_evaluate(all, number);
        added->value = 1;
        added->value = floor(((double)length - at_0) / (symbols_evaluate(all, number) - at_0));
    }
    return symbols_evaluate(all, number) == (double)length;
}
