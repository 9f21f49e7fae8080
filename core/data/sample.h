/* From a record to what the model and the task get: decoded, transformed and checked. */
#ifndef CORE_DATA_SAMPLE_H
#define CORE_DATA_SAMPLE_H

#include "data/split.h"

typedef struct sample_verdict {
    bool is_bad;   /* the failure is one that max_bad_samples may pass over */
    bool is_bytes; /* its one input is an image that was left as bytes */
} sample_verdict;

/* Any thread. Replaces the record's arrays with what they are in `epoch`; they live until `memory`
 * is used again. */
th_status sample_prepare(const split *data, int64_t epoch, sample_place place, bool may_leave_bytes,
                         scratch *memory, record *one, sample_verdict *found, th_error *error);

/* Makes a prepared sample's shapes and names the split's. */
void sample_set_shapes(split *data, const record *one);

/* Writes a prepared sample into a row of a batch's arrays, if it has the split's shapes. Bytes go
 * to the start of the row as they are. */
th_status sample_write(const split *data, sample_place place, const record *one, bool is_bytes,
                       char *const *inputs, void *targets, int64_t row, th_error *error);

/* Turns the bytes in such a row into the floats that they stand for. */
void sample_widen(const split *data, const float *byte_values, void *row);

#endif
