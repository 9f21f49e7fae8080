/* Shows a split's classes with their counts, and a numbering that would surprise. */
#ifndef CORE_DATA_CLASSES_H
#define CORE_DATA_CLASSES_H

#include "data/target.h"

/* Zeroed, it is empty. Use free(counts.items). */
typedef struct class_tally {
    LIST(int64_t) counts; /* by label */
    bool is_void;         /* a label was no class's */
} class_tally;

static inline bool classes_can_count(const split *data)
{
    return target_is_one_class(data) && !data->source.info.is_text;
}

void classes_count(class_tally *seen, int64_t label);

/* "cat (5), dog (7)", and of many the first few and the extremes; NULL where nothing was counted.
 * The caller frees it. */
char *classes_describe(const th_dataset_info *info, const class_tally *seen);

/* Warns where classes that are named by numbers are sorted as text, and so not in numeric order. */
void classes_check_numbering(const source *data);

/* At the start of training, between streams: says both. The counts are the data set's own, or those
 * of the cache where it has every shard. */
void classes_announce(const split *data);

#endif
