/* One split of the data, [train] or [eval]: its shards, their cache, its order and its transforms.
 */
#ifndef CORE_DATA_SPLIT_H
#define CORE_DATA_SPLIT_H

#include "base/json.h"
#include "data/cache.h"
#include "data/pipeline.h"

#define INPUT_NAME_BYTES 64

/* Zeroed, it is closed. It must not move while it is open. */
typedef struct split {
    const split_config *config;
    source source;
    shared_cache *shared;
    cache *cache;
    uint64_t cache_limit;
    pipeline transforms;
    bool accepts_repairs, repairs_told;

    int64_t *starts; /* of `rules` */
    order_rules rules;
    int64_t usual_lanes; /* where neither the settings nor a stored plan say */
    int64_t samples;
    pace pace;

    /* What the first shard showed: one sample, as the model and the task get it. */
    th_shape inputs[MAX_INPUTS]; /* fp32 or int64 */
    int input_count;
    char input_names[MAX_INPUTS][INPUT_NAME_BYTES]; /* of several, their fields'; else "input" */
    /* By the config's `target_kind`:
     *   CLASSES  int64 of any shape; or fp32 [K], the classes' probabilities
     *   REALS    fp32 of any shape
     *   LABELS   fp32 [K], each 0 or 1
     *   MASK     int64 [H, W]
     *   ANY      int64 or fp32; or all zero for none (see split_has_target)
     * K comes from the data alone: it is the length of the stored list, or the number of class
     * names. So it is `target.dims[0]` once the split is open, and the default of [model] classes;
     * split_set_classes refuses another number. */
    th_shape target;
    double scale; /* a shard's bytes in the cache, for each byte stored or else for each sample */

    uint64_t *estimates; /* of each shard's bytes in the cache */
    uint64_t window_bytes;
    int64_t classes;     /* that the targets must be among; 0 for any */
    bool checks_targets; /* from split_set_classes on */
    bool has_ignored_label;
    int64_t ignored_label; /* allowed beside the classes */
    bool is_one_hot;       /* a target may not have several ones */
    LIST(int64_t) bad;     /* the samples passed over so far, by their number in stored order */
    size_t bad_told;       /* of those, to the other ranks */
} split;

/* What to open a split with; zeroed but for the limit where nothing is known. */
typedef struct split_start {
    uint64_t cache_limit;
    const th_dataset_info *classes; /* for source_open */
    const json_t *plan;  /* an earlier start's plan_describe, which spares counting and looking */
    const json_t *notes; /* for the survey, in place of the plan's; or NULL */
} split_start;

/* With several meetings of the ranks. The caller closes the split, also after a failure. */
th_status split_open(split *data, const run_config *run, const split_config *config,
                     storage *stores, const split_start *start, th_error *error);
void split_close(split *data);

void split_set_cache_limit(split *data, uint64_t limit);

/* The bytes that the cache would take for all the shards. */
uint64_t split_total_bytes(const split *data);

static inline bool split_has_target(const split *data)
{
    return data->target.type != 0;
}

static inline int64_t split_target_bytes(const split *data)
{
    return split_has_target(data) ? th_shape_bytes(&data->target) : 0;
}

/* Before split_set_classes and any loader: the label that the task does not score, such as -100 or
 * a mask's 255. Targets may hold it, and masks are padded with it. */
void split_ignore_label(split *data, int64_t label);

static inline bool split_ignores(const split *data, int64_t label)
{
    return data->has_ignored_label && label == data->ignored_label;
}

/* From now on every target must fit that many classes, in the way of its kind; those at hand are
 * checked at once. Reals must be finite, and of ANY it asks nothing. 0 is any number. */
th_status split_set_classes(split *data, int64_t classes, th_error *error);

/* The same for targets that the loss takes as the classes' weights (config/doubt.h). */
th_status split_expect_weights(split *data, const run_config *run, th_error *error);

/* This rank's part of batch `index` of an epoch, and the most that any rank has of any. */
slice split_slice(const split *data, int64_t index);
int64_t split_most_samples(const split *data);

/* Passes over a bad sample, whose `cause` it says the first time, unless there are too many. */
th_status split_pass_over(split *data, sample_place place, const char *cause, th_error *error);

/* The same without a word, for the sample of this number in stored order. */
th_status split_note_bad(split *data, int64_t number, const char *cause, th_error *error);

#endif
