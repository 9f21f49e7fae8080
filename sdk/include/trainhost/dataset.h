/* A data set turns shards into records. It reads through the host, so every format works on
 * every store; the host owns the order. */
#ifndef TRAINHOST_DATASET_H
#define TRAINHOST_DATASET_H

#include "options.h"
#include "store.h"

typedef struct th_reader th_reader;

/* Any store, with retries and under the site's policy. It outlives the data set; any thread may
 * call it. Its messages name the URL. */
typedef struct th_io th_io;
struct th_io {
    uint32_t size;
    uint32_t reserved;
    th_status (*stat)(const th_io *io, const char *url, th_object *object, th_error *error);
    /* Visits the folder's entries, sorted by name. */
    th_status (*list)(const th_io *io, const char *url, uint32_t recursive, th_visit visit,
                      void *user, th_error *error);
    /* A reader goes through one version of an object, front to back, on one thread at a time. The
     * host may fetch a small one that was listed in the background, so open the next few early;
     * that it is gone may then show only in `read`. */
    th_status (*open)(const th_io *io, const char *url, th_reader **reader, th_error *error);
    /* `*got` is less than `bytes` only at the end. */
    th_status (*read)(th_reader *reader, void *buffer, uint64_t bytes, uint64_t *got,
                      th_error *error);
    void (*close)(th_reader *reader);
#if TH_TARGET_SDK >= 2
    /* Reads a range of the version that `stat` or `list` described as `object`. TH_DAMAGED where
     * that has been replaced, or ends before the range does. */
    th_status (*read_range)(const th_io *io, const char *url, const th_object *object,
                            uint64_t offset, uint64_t bytes, void *buffer, th_error *error);
#endif
};

typedef struct th_field {
    uint32_t size;
    uint32_t reserved;
    const char *name;
    th_array array;
} th_field;

typedef struct th_record {
    uint32_t size;
    uint32_t field_count;
    const char *key;
    const th_field *const *fields;
    uint32_t input;  /* the index of the field that the model sees */
    uint32_t target; /* and of the one that it predicts, of int64: a class has rank 0 */
#if TH_TARGET_SDK >= 2
    /* For a model with several inputs: the indices of the second and later ones, 7 at most. */
    const uint32_t *further_inputs;
    uint32_t further_input_count;
    uint32_t reserved;
#endif
} th_record;

#if TH_TARGET_SDK >= 2
/* A record's `target` where it has none, which only TH_TARGET_ANY allows. */
#define TH_NO_TARGET UINT32_MAX
#endif

/* Takes one record, and copies it. A failure ends the shard: pass it on. */
typedef th_status (*th_emit)(void *user, const th_record *record, th_error *error);

/* The texts and lists of th_dataset_info and th_shard live as long as the data set. */
typedef struct th_dataset_info {
    uint32_t size;
    uint32_t channels; /* the default of `channels` for its images; 0 for 3 */
    int64_t shard_count;
    int64_t classes;                /* 0 where it declares none */
    const char *const *class_names; /* `classes` of them, in UTF-8, or NULL */
    uint32_t is_text; /* the inputs are ids of the classes too, which are thus a vocabulary */
    uint32_t reserved;
#if TH_TARGET_SDK >= 2
    const int64_t *class_counts; /* the samples of each of the `classes`, or NULL */
#endif
} th_dataset_info;

typedef struct th_shard {
    uint32_t size;
    uint32_t reserved;
    const char *url;
    int64_t samples; /* -1 where only reading it can tell */
    /* Changes with the records, but not with where they are stored. Leave it NULL where `url` is
     * one object that alone decides them: the host then asks the store for its size and version. */
    const char *fingerprint;
    uint64_t bytes; /* as stored; with a fingerprint, 0 where it is unknown */
    /* Where the records could change and leave the fingerprint as it is: a text that then changes,
     * as the store's versions do, or "" where there is none. */
    const char *version;
} th_shard;

#if TH_TARGET_SDK >= 2
/* What the run's task takes for a sample's target. A record may hold it in any type of number, and
 * the host converts it. A mask may be an image file, as TH_FORM_ENCODED. For labels, one class will
 * do where the data set names its classes. */
enum th_target_kind {
    TH_TARGET_CLASSES = 0, /* int64: a class, or ids; or fp32 [classes]: their probabilities */
    TH_TARGET_REALS = 1,   /* fp32 of any shape */
    TH_TARGET_LABELS = 2,  /* fp32 [classes], each 0 or 1 */
    TH_TARGET_MASK = 3,    /* int64 [H, W], which transforms move with the image */
    TH_TARGET_ANY = 4,     /* as it is stored, or none */
};

typedef th_status (*th_survey_task)(void *user, int64_t index, th_error *error);

/* For a `create` that must read whole objects to learn of its shards, such as where their rows
 * start. What it keeps of that in a note, the host stores with the run and passes to the other
 * ranks, so that the object is read for it only once. It serves until `create` returns.
 *
 * A note belongs to one version of an object: `object` is from `stat`, before the reading. `topic`
 * names all else that it depends on: its form, the options, the part of the object. */
typedef struct th_survey th_survey;
struct th_survey {
    uint32_t size;
    uint32_t reserved;
    /* Any thread. The note, or NULL. It comes from a file, so check it as any other input. */
    const char *(*recall)(const th_survey *survey, const char *url, const th_object *object,
                          const char *topic);
    /* Any thread. Copies the note, which is UTF-8 and short: every checkpoint holds it. */
    void (*keep)(const th_survey *survey, const char *url, const th_object *object,
                 const char *topic, const char *note);
    /* Runs tasks 0 to `count` - 1 on several threads, and shows the progress. The result is that of
     * the first one that failed. */
    th_status (*run)(const th_survey *survey, int64_t count, th_survey_task task, void *user,
                     th_error *error);
};

/* Under [eval] holdout both splits are created as [train], and the host keeps each one's part of
 * every shard's rows. A data set that knows all keys and classes in `create` may call `choose`
 * there, and then has only the samples that are kept. Each class then gives its share, and neither
 * split reads the other's samples. */
typedef struct th_holdout th_holdout;
struct th_holdout {
    uint32_t size;
    uint32_t reserved;
    /* Takes all `count` samples, and sets `kept` to 1 for this split's and 0 for the others. */
    void (*choose)(const th_holdout *holdout, int64_t count, const char *const *keys,
                   const int64_t *labels, uint8_t *kept);
};
#endif

typedef struct th_dataset_context {
    uint32_t size;
    uint32_t evaluating; /* 1 for [eval] */
    const th_host *host;
    const th_options *options;
    const th_io *io;
    const char *source;    /* outlives the data set */
    uint64_t memory_limit; /* [cache] limit: refuse a shard that unpacks to more */
    /* For [eval] of a data set with TH_DATASET_NAMES_CLASSES: the names as [train] numbered them.
     * They outlive the data set. */
    const char *const *class_names;
    int64_t classes;
    uint32_t shuffled; /* the stored order is not kept, so shards may be dealt to mix classes */
    uint32_t reserved;
#if TH_TARGET_SDK >= 2
    /* Unless it is 0, the run began under an earlier release: 1 for 1.0, and more for later ones.
     * Then warn of what only looks like a mistake, and do not refuse it. */
    uint32_t has_begun;
    /* [eval] has no `source` of its own, so [train]'s must hold a split for it. */
    uint32_t inherits_source;
    uint32_t target_kind; /* enum th_target_kind */
    uint32_t unused;
    const th_survey *survey;
    const th_holdout *holdout; /* NULL for none */
#endif
} th_dataset_context;

enum th_dataset_flag {
    TH_DATASET_ENCODED = 1,       /* inputs and masks may be TH_FORM_ENCODED */
    TH_DATASET_NAMES_CLASSES = 2, /* numbers its classes by name, so [eval] needs [train]'s */
#if TH_TARGET_SDK >= 2
    TH_DATASET_JOINS = 4, /* shards that are written end to end are one shard, as in a pipe */
#endif
};

typedef struct th_dataset {
    uint32_t size;
    uint32_t flags; /* enum th_dataset_flag */

    /* Main thread. Finds the shards and fills in `info`. */
    th_status (*create)(const th_dataset_context *context, void **dataset, th_dataset_info *info,
                        th_error *error);
    void (*destroy)(void *dataset);

    /* Main thread. */
    void (*describe_shard)(void *dataset, int64_t index, th_shard *shard);

    /* Any thread, several at once for different shards, and again in later epochs. Emits the
     * records in stored order. After TH_DAMAGED the host drops what it got and reads the shard once
     * more, so a checksum may be verified at the end. */
    th_status (*read_shard)(void *dataset, int64_t index, th_emit emit, void *user,
                            th_error *error);
} th_dataset;

#endif
