/* A record's target, from what is stored to what the task takes (see split.h), and its checks. */
#ifndef CORE_DATA_TARGET_H
#define CORE_DATA_TARGET_H

#include "data/split.h"

/* Replaces an array of numbers with one of the split's kind, which may lie in `memory`. `image` is
 * the size that a mask must have, or NULL. Messages start with "its". */
th_status target_convert(const split *data, const th_extent *image, scratch *memory,
                         th_array *target, th_error *error);

/* Any thread. Decodes and converts a stored mask without its image, so a flat one stays one row. */
th_status target_read_mask(const split *data, scratch *memory, th_array *mask, th_error *error);

/* Of a converted target, against the split's classes and the rules of its kind. */
th_status target_check(const split *data, const th_array *target, th_error *error);

/* The same for the shards in the cache. Masks need decoding, so it looks at few of those. */
th_status target_check_cached(const split *data, th_error *error);

/* Labels from 1 also fit a model with a class too many, which a count of the labels gives. */
void target_warn_of_unused_zero(const split *data, int64_t classes);

/* Whether a sample's target is one class. */
static inline bool target_is_one_class(const split *data)
{
    return data->config->target_kind == TH_TARGET_CLASSES && data->target.type == TH_INT64 &&
           data->target.rank == 0;
}

#endif
