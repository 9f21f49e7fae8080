/* What a field's bytes or numbers mean as a target, by the kind that the task takes. The host does
 * the rest: it changes the type of numbers, and decodes a mask's file. */
#ifndef DATASETS_TARGET_VALUES_H
#define DATASETS_TARGET_VALUES_H

#include "json_span.h"
#include "sample.h"

/* These set the field's array. `input` is the sample's first. Messages complete "the field ...". */
th_status target_from_field(const sample *record, const th_array *input, sample_field *one,
                            th_error *error);
th_status target_from_json(const sample *record, const th_array *input, json_span value,
                           sample_field *one, th_error *error);
th_status target_from_class(int64_t label, sample_field *one, th_error *error);

#endif
