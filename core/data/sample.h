/* From a record to what the model and the task get: decoded, transformed and checked. */
#ifndef CORE_DATA_SAMPLE_H
#define CORE_DATA_SAMPLE_H

#include "data/split.h"

/* Any thread. Replaces the record's arrays with what they are in `epoch`; they live until `memory`
 * is used again. `*is_bad` is set where the failure is one that max_bad_samples may pass over. */
th_status sample_prepare(const split *data, int64_t epoch, sample_place place, scratch *memory,
                         record *one, bool *is_bad, th_error *error);

/* Makes a prepared sample's shapes and names the split's. */
void sample_set_shapes(split *data, const record *one);

/* Writes a prepared sample into a row of a batch's arrays, if it has the split's shapes. */
th_status sample_write(const split *data, sample_place place, const record *one,
                       char *const *inputs, void *targets, int64_t row, th_error *error);

#endif
