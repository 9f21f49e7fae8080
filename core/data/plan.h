/* What a start must find out about a split before its first step: the shards' counts, a sample's
 * shape, the lanes and the window. It is kept with the run, so a later start reads no shard for it,
 * and has the same order whatever its cache. `stored` is an earlier plan, or NULL. */
#ifndef CORE_DATA_PLAN_H
#define CORE_DATA_PLAN_H

#include "data/split.h"

/* The steps of split_open. */

/* What the data set had noted (data/survey.h), or NULL. */
const json_t *plan_notes(const json_t *stored);

/* Reads the shards whose counts are not known. */
th_status plan_count(split *data, const json_t *stored, th_error *error);

/* Sets the shapes and the scale, unless the stored plan is of other shards. */
bool plan_recall_first_look(split *data, const json_t *stored);

/* Else: reads an early shard and sets the scale, or gives the index -1 where none is left after
 * those that are `passed_over`. */
th_status plan_look_at_shard(split *data, int64_t passed_over, int64_t *index, th_error *error);

/* Settles the lanes and the window, and refuses what the cache cannot hold. */
th_status plan_window(split *data, const json_t *stored, th_error *error);

/* With the checksums of the shards that have been read, and the samples that were passed over.
 * Main thread; the shards' entries are shared with other plans, and must not be changed. */
json_t *plan_describe(const split *data);

/* Which shards may have another fingerprint than the stored one. */
enum mending {
    MEND_DAMAGED, /* those that were found damaged, and never read whole */
    MEND_UNREAD,  /* all that were never read: a later plan has vetted them */
    MEND_ANY,
};

/* How the shards differ from the stored ones, by count and fingerprint; NULL where they do not. The
 * caller frees the text. */
char *plan_difference(const json_t *stored, const json_t *current, enum mending allowed);

/* Whether they differ even under MEND_ANY: samples were added or removed. Either may be NULL. */
bool plan_is_resized(const json_t *stored, const json_t *current);

/* Unless they are resized: takes over the stored checksums and bad samples. A shard that
 * the store reports as written anew is read and compared, at once if the cache's worth covers them
 * all, and else when its turn comes. Under MEND_ANY it is taken as it is, with a warning. */
th_status plan_adopt(split *data, const json_t *stored, enum mending allowed, th_error *error);

#endif
