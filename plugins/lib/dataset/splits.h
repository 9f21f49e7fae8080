/* Tells a data set's splits apart by the words in its files' names, so that a folder with all of
 * them gives [train] no test data. */
#ifndef DATASETS_SPLITS_H
#define DATASETS_SPLITS_H

#include "bytes.h"

#define SPLIT_OPTION                                                                               \
    TH_OPTION("split", TH_OPTION_CHOICE,                                                           \
              "which of a source's shards; train in [train], validation or else test in [eval]",   \
              .choices = "train|validation|test|all", .flags = TH_OPTION_PER_SPLIT)

/* Bits, in the order of those choices. */
enum split_bit {
    SPLIT_TRAIN = 1,
    SPLIT_VALIDATION = 2,
    SPLIT_TEST = 4,
    SPLIT_ALL = 8,    /* only as a choice */
    SPLIT_OTHER = 16, /* TFDS's `extra`, `unlabelled` ... */
};

typedef struct split_word {
    const char *text;
    unsigned split;
} split_word;

/* The words that name a split, the usual ones first; a NULL text ends them. */
extern const split_word split_words[];

typedef struct split_picker {
    const th_dataset_context *context;
    unsigned chosen; /* by `split`; 0 where that is unset */
    bool has_told;
} split_picker;

split_picker split_picker_new(const th_dataset_context *context);

/* Whether one split is asked for, by name or by [eval]'s lack of a source: so the shards must show
 * that they are of it. */
bool split_picker_insists(const split_picker *picker);

/* The splits that will do, of which the lowest that is there is taken. */
unsigned split_picker_wants(const split_picker *picker);

/* Sets `taken` for each of the `count` names, at least one, which `source` stands for. Unless the
 * picker insists, names that are all of one kind are all taken. */
th_status split_pick(split_picker *picker, const char *source, char *const *names, int64_t count,
                     bool *taken, th_error *error);

/* The split of a folder of this very name, which may end in '/'; or 0. */
unsigned split_of_folder(const char *name);

/* Where the name ends in TFDS's ".tfrecord-00003-of-00016": that ending, or NULL. */
const char *split_tfds_ending(const char *name, int64_t *number, int64_t *count);

#endif
