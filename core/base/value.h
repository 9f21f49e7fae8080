/* Reads one item of an option by its declared type. */
#ifndef CORE_BASE_VALUE_H
#define CORE_BASE_VALUE_H

#include "base/text.h"

enum unit {
    UNIT_EPOCHS = 1,
    UNIT_BATCHES = 2,
    UNIT_SAMPLES = 4,
    UNIT_SECONDS = 8,
    UNIT_BYTES = 16,
};

#define UNITS_OF_TRAINING (UNIT_EPOCHS | UNIT_BATCHES | UNIT_SAMPLES)

/* An amount above or at 0, with its unit. Zeroed, it is absent. */
typedef struct quantity {
    double amount;
    uint32_t unit; /* enum unit */
} quantity;

typedef struct value {
    const char *text;
    int64_t integer;
    quantity number;
} value;

/* The message completes "KEY = TEXT: ". `into->text` is `text`. */
th_status value_parse(const th_option *declared, const char *text, value *into, th_error *error);

/* `units` are those allowed. */
th_status quantity_parse(const char *text, uint32_t units, quantity *into, th_error *error);

/* The pace of a run, which turns epochs and samples into batches. */
typedef struct pace {
    int64_t batch_size;
    int64_t epoch_samples;
    int64_t epoch_batches;
} pace;

/* How many batches cover an amount of UNITS_OF_TRAINING, a part of one counting as one. */
int64_t quantity_batches(quantity length, const pace *run);

/* The samples in the first `steps` batches. */
int64_t pace_samples(const pace *run, int64_t steps);

/* Whether step `step`, from 1, completes a further multiple of an interval. Never for time. */
bool quantity_is_due(quantity interval, const pace *run, int64_t step);

/* How often an interval comes due in a run's first `length`. */
int64_t quantity_intervals(quantity length, quantity interval, const pace *run);

/* "integer", "list of reals" ... */
phrase value_type_name(const th_option *declared);

#endif
