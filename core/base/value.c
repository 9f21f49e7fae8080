#include "base/value.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

#define MAX_AMOUNT 0x1p53 /* up to here a double holds every integer */

#define ROUNDING 0x1p-50 /* 0.07 * 100 is a little over 7 */

static const struct {
    const char *name;
    uint32_t unit;
    double size;
} suffixes[] = {
    {"ep", UNIT_EPOCHS, 1},      {"ba", UNIT_BATCHES, 1},     {"sp", UNIT_SAMPLES, 1},
    {"ms", UNIT_SECONDS, 1e-3},  {"s", UNIT_SECONDS, 1},      {"min", UNIT_SECONDS, 60},
    {"h", UNIT_SECONDS, 3600},   {"B", UNIT_BYTES, 1},        {"KiB", UNIT_BYTES, 0x1p10},
    {"MiB", UNIT_BYTES, 0x1p20}, {"GiB", UNIT_BYTES, 0x1p30}, {"TiB", UNIT_BYTES, 0x1p40},
    {"kB", UNIT_BYTES, 1e3},     {"MB", UNIT_BYTES, 1e6},     {"GB", UNIT_BYTES, 1e9},
    {"TB", UNIT_BYTES, 1e12},
};

/* Reads a finite decimal number, and returns what follows it; NULL where there is none. */
static const char *read_number(const char *text, double *number)
{
    char *end;
    *number = strtod(text, &end);
    bool decimal = (size_t)(end - text) <= strspn(text, "+-.0123456789eE");
    return end > text && decimal && isfinite(*number) ? end : NULL;
}

static th_status refuse_number(const char *text, const char *wanted, th_error *error)
{
    return th_fail(error, TH_INVALID, "expected %s%s", wanted,
                   strchr(text, ',') ? "; write decimals with a point, and no thousands separator"
                                     : "");
}

th_status quantity_parse(const char *text, uint32_t units, quantity *into, th_error *error)
{
    double amount;
    const char *suffix = read_number(text, &amount);
    if (suffix)
        suffix += strspn(suffix, " \t");
    if (suffix && !*suffix && (units == UNIT_BYTES || units == UNIT_SECONDS || amount == 0)) {
        *into = (quantity){amount, units & -units};
    } else {
        buffer allowed = {0};
        *into = (quantity){0};
        for (size_t i = 0; i < TH_COUNT(suffixes); i++) {
            if (!(suffixes[i].unit & units))
                continue;
            buffer_join(&allowed, ", ", suffixes[i].name);
            if (suffix && strcasecmp(suffix, suffixes[i].name) == 0)
                *into = (quantity){amount * suffixes[i].size, suffixes[i].unit};
        }
        char *wanted = text_format("a number and one of the units %s", allowed.data);
        th_status status = into->unit ? TH_OK : refuse_number(text, wanted, error);
        free(wanted);
        free(allowed.data);
        TH_TRY(status);
    }
    if (into->amount < 0 || into->amount > MAX_AMOUNT)
        return th_fail(error, TH_INVALID, "it is %s", into->amount < 0 ? "negative" : "too large");
    if ((into->unit & (UNIT_BATCHES | UNIT_SAMPLES)) && into->amount != floor(into->amount))
        return th_fail(error, TH_INVALID, "batches and samples come in whole numbers");
    return TH_OK;
}

int64_t quantity_batches(quantity length, const pace *run)
{
    double batches = length.amount;
    if (length.unit == UNIT_EPOCHS)
        batches = length.amount * (double)run->epoch_batches * (1 - ROUNDING);
    if (length.unit == UNIT_SAMPLES) { /* an epoch's last batch may be smaller */
        int64_t samples = (int64_t)length.amount;
        int64_t epochs = samples / run->epoch_samples;
        return epochs * run->epoch_batches +
               divide_up(samples % run->epoch_samples, run->batch_size);
    }
    return (int64_t)fmin(ceil(batches), MAX_AMOUNT);
}

int64_t pace_samples(const pace *run, int64_t steps)
{
    return steps / run->epoch_batches * run->epoch_samples +
           steps % run->epoch_batches * run->batch_size;
}

static double intervals_done(quantity interval, const pace *run, int64_t steps)
{
    double done = interval.unit == UNIT_SAMPLES  ? (double)pace_samples(run, steps)
                  : interval.unit == UNIT_EPOCHS ? (double)steps / (double)run->epoch_batches
                                                 : (double)steps;
    return floor(done / interval.amount * (1 + ROUNDING));
}

bool quantity_is_due(quantity interval, const pace *run, int64_t step)
{
    return (interval.unit & UNITS_OF_TRAINING) &&
           intervals_done(interval, run, step) > intervals_done(interval, run, step - 1);
}

int64_t quantity_intervals(quantity length, quantity interval, const pace *run)
{
    int64_t steps = quantity_batches(length, run);
    return (int64_t)fmin(intervals_done(interval, run, steps), (double)steps);
}

static th_status parse_integer(const char *text, value *into, th_error *error)
{
    char *end;
    errno = 0;
    into->integer = strtoll(text, &end, 10);
    into->number.amount = (double)into->integer;
    if (end > text && !*end)
        return errno ? th_fail(error, TH_INVALID, "it is too large") : TH_OK;
    double number; /* 1e6, 128.0 */
    const char *rest = read_number(text, &number);
    if (!rest || *rest || number != floor(number) || fabs(number) > MAX_AMOUNT ||
        (*end == '.' && strlen(end) == 4)) /* 1.000 may mean a thousand */
        return refuse_number(text, "a whole number", error);
    into->integer = (int64_t)(into->number.amount = number);
    return TH_OK;
}

/* Finds the text among "a|b|c", whatever its case. */
static th_status parse_choice(const char *choices, const char *text, value *into, th_error *error)
{
    char *copy = text_copy(choices);
    speller spelling = {.wrong = text};
    buffer all = {0};
    into->integer = -1;
    char *rest = copy;
    for (int64_t index = 0; rest; index++) {
        const char *choice = strsep(&rest, "|");
        if (strcasecmp(choice, text) == 0)
            into->integer = index;
        speller_consider(&spelling, choice);
        buffer_join(&all, rest ? ", " : " or ", choice);
    }
    th_error_set(error, "expected %s%s", all.data, speller_hint(&spelling).text);
    free(all.data);
    free(copy);
    return into->integer >= 0 ? TH_OK : TH_INVALID;
}

static th_status parse_bool(const char *text, value *into, th_error *error)
{
    if (parse_choice("false|true|no|yes|off|on|0|1", text, into, error) != TH_OK)
        return parse_choice("false|true", text, into, error);
    into->number.amount = (double)(into->integer %= 2);
    return TH_OK;
}

static th_status parse_evaluations(const char *text, value *into, th_error *error)
{
    if (parse_integer(text, into, error) == TH_OK)
        return into->integer >= 0 ? TH_OK : th_fail(error, TH_INVALID, "it is negative");
    if (quantity_parse(text, UNITS_OF_TRAINING, &into->number, error) == TH_OK)
        return TH_OK;
    return refuse_number(text, "a number of evaluations, or a length such as 10ep", error);
}

static th_status parse_typed(const th_option *declared, const char *text, value *into,
                             th_error *error)
{
    const char *rest;
    switch (declared->type) {
    case TH_OPTION_BOOL:
        return parse_bool(text, into, error);
    case TH_OPTION_INTEGER:
        return parse_integer(text, into, error);
    case TH_OPTION_REAL:
        rest = read_number(text, &into->number.amount);
        return rest && !*rest ? TH_OK : refuse_number(text, "a number", error);
    case TH_OPTION_CHOICE:
        return parse_choice(declared->choices, text, into, error);
    case TH_OPTION_BYTES:
        TH_TRY(quantity_parse(text, UNIT_BYTES, &into->number, error));
        into->integer = (int64_t)into->number.amount;
        return TH_OK;
    case TH_OPTION_SECONDS:
        return quantity_parse(text, UNIT_SECONDS, &into->number, error);
    case TH_OPTION_LENGTH:
        return quantity_parse(text, UNITS_OF_TRAINING, &into->number, error);
    case TH_OPTION_EVALUATIONS:
        return parse_evaluations(text, into, error);
    default:
        return TH_OK;
    }
}

/* `range` is an interval such as "[0, 1)". */
static th_status check_range(const char *range, double number, th_error *error)
{
    char *rest = (char *)range;
    double lowest = *range ? strtod(range + 1, &rest) : 0;
    if (*rest != ',')
        return th_fail(error, TH_INVALID, "its plugin declares the faulty range \"%s\"", range);
    double highest = strtod(rest + 1, &rest);
    bool with_lowest = *range == '[';
    bool with_highest = *rest == ']';
    if (number < lowest || (number == lowest && !with_lowest))
        return th_fail(error, TH_INVALID, "it must be %s %s", with_lowest ? "at least" : "above",
                       text_real(lowest).text);
    if (number > highest || (number == highest && !with_highest))
        return th_fail(error, TH_INVALID, "it must be %s %s", with_highest ? "at most" : "below",
                       text_real(highest).text);
    return TH_OK;
}

th_status value_parse(const th_option *declared, const char *text, value *into, th_error *error)
{
    *into = (value){.text = text};
    TH_TRY(parse_typed(declared, text, into, error));
    return declared->range ? check_range(declared->range, into->number.amount, error) : TH_OK;
}

phrase value_type_name(const th_option *declared)
{
    static const char *const names[] = {"",       "boolean",        "integer", "real",
                                        "text",   "choice",         "size",    "time",
                                        "length", "count or length"};
    phrase name;
    snprintf(name.text, sizeof name.text, declared->max_items ? "list of %ss" : "%s",
             names[declared->type]);
    return name;
}
