/* A task owns what a target may be, the loss, the metrics, and what `trainhost predict` prints.
 *
 * It describes the loss and the metrics as sums over the samples of a piece of a batch. The host
 * adds those up over pieces, ranks and batches, so no result depends on how the samples are cut. */
#ifndef TRAINHOST_TASK_H
#define TRAINHOST_TASK_H

#include "dataset.h"
#include "graph.h"

#if TH_TARGET_SDK >= 2

typedef struct th_task_context {
    uint32_t size;
    uint32_t input_count;
    const th_options *options;
    /* The shapes of one sample: of [train], or else of [eval]. Without a target its type is 0. */
    const th_shape *inputs;
    const th_shape *target;
    int64_t classes; /* as in th_model_context, and so is the next */
    int64_t vocabulary;
    double label_smoothing; /* [model] label_smoothing, for a task with TH_TASK_SMOOTHS_LABELS */
    /* In training, where the plan asks: how often each of the classes is in [train]'s targets. */
    const int64_t *class_counts;
} th_task_context;

/* What a task needs of the data. It starts zeroed, but for its size. */
typedef struct th_task_plan {
    uint32_t size;
    uint32_t counts_classes;
    uint32_t mixes; /* `mix` is to see each training batch */
    /* The host refuses an integer target that is not one of the classes, but for this one. Targets
     * of the first output's own shape are weights, and may be any number. */
    uint32_t has_ignored_label;
    int64_t ignored_label;
    th_shape mixed_target; /* with `mixes`: one sample's target afterwards, of fp32 or int64 */
} th_task_plan;

enum th_better {
    TH_LOWER_IS_BETTER = 1,
    TH_HIGHER_IS_BETTER = 2,
};

/* N samples in a graph, after the model. Names are of lower-case letters, digits and '_'. */
typedef struct th_objective th_objective;
struct th_objective {
    uint32_t size;
    uint32_t training; /* 0 for an evaluation */
    const th_task_context *context;
    th_graph *graph;
    int64_t samples; /* N */
    th_value target; /* [N, ...]; zeroed where there is none */

    /* The model's output of this name, or with NULL its first. */
    th_value (*output)(const th_objective *objective, const char *name);
    th_value (*input)(const th_objective *objective, uint32_t index);

    /* Once. The loss is the total of `sum` over the total of `count`, or 0 where that is 0. Both
     * have one element, and no gradient goes through `count`. They are the sums "loss" and
     * "count". */
    void (*loss)(const th_objective *objective, th_value sum, th_value count);

    /* A further sum, whose shape does not depend on N. Training has room for a dozen small ones. */
    void (*sum)(const th_objective *objective, const char *name, th_value value);

    /* Has `measure` called for this metric, which is logged as train/NAME or eval/NAME. `better` is
     * an enum th_better. The host adds `loss`, and to an evaluation `samples`. */
    void (*metric)(const th_objective *objective, const char *name, uint32_t better);
};

/* The sums, added up over a step, an epoch or an evaluation. */
typedef struct th_totals th_totals;
struct th_totals {
    uint32_t size;
    uint32_t reserved;
    const th_task_context *context;
    int64_t samples;
    /* NaN where there is no such sum or element. */
    double (*get)(const th_totals *totals, const char *name, int64_t element);
};

/* One rank's part of a training batch, before it is cut into microbatches. */
typedef struct th_mixing {
    uint32_t size;
    uint32_t reserved;
    const th_task_context *context;
    int64_t samples;     /* 1 or more */
    uint64_t random_key; /* for th_random; it depends on the seed and the step alone */
    void *const *inputs; /* each [samples, ...], to be changed in place */
    const void *targets;
    void *mixed_targets; /* to be filled */
} th_mixing;

/* One sample's outputs, and the JSON object that is printed for it. */
typedef struct th_prediction th_prediction;
struct th_prediction {
    uint32_t size;
    uint32_t reserved;
    const th_task_context *context;
    int64_t top; /* --top: how many of the likeliest classes to list */

    /* As th_objective's, without the batch's dimension, and finite. NULL where there is none. */
    const th_array *(*output)(const th_prediction *prediction, const char *name);
    /* NULL where the classes have no names. */
    const char *(*class_name)(const th_prediction *prediction, int64_t number);

    /* These add a member to the innermost open object, or without a key an item to the list. */
    void (*integer)(const th_prediction *prediction, const char *key, int64_t value);
    void (*real)(const th_prediction *prediction, const char *key, double value);
    void (*text)(const th_prediction *prediction, const char *key, const char *value);
    void (*array)(const th_prediction *prediction, const char *key, const th_array *values);
    void (*open_list)(const th_prediction *prediction, const char *key);
    void (*open_object)(const th_prediction *prediction, const char *key);
    void (*close)(const th_prediction *prediction);
};

#define TH_NO_CLASS (-1)
#define TH_CLASS_SUPPORT "support" /* for `measure_class`: how often the targets have the class */

/* One evaluated sample, for `trainhost eval --report`. */
typedef struct th_review th_review;
struct th_review {
    uint32_t size;
    uint32_t reserved;
    const th_task_context *context;
    /* Both without the batch's dimension. */
    const th_array *output; /* the model's first; it is finite */
    const th_array *target;

    /* Adds to the confusion matrix. A task that never calls it has none. */
    void (*count)(const th_review *review, int64_t actual, int64_t predicted, int64_t amount);

    /* At most once: the sample is a mistake, and those of the highest `badness` are shown. `remark`
     * says how bad it is in a few words. The lists are of classes, and end with TH_NO_CLASS. `mask`
     * has the predicted class for each element of a target [H, W]. Each of those may be NULL. */
    void (*mistake)(const th_review *review, double badness, const char *remark,
                    const int64_t *actual, const int64_t *predicted, const int64_t *mask);
};

enum th_task_flag {
    TH_TASK_SMOOTHS_LABELS = 1, /* else the host refuses [model] label_smoothing */
    /* The model gets the target as its last input, and its first output is a loss. `predict` and
     * `export` have only its further outputs. */
    TH_TASK_LOSS_IN_MODEL = 2,
};

/* Only the main thread calls the slots. */
typedef struct th_task {
    uint32_t size;
    uint32_t target_kind; /* enum th_target_kind */
    uint32_t flags;       /* enum th_task_flag */
    uint32_t reserved;

    /* Optional. Once the data is open, and before the slots that train or evaluate. TH_INVALID
     * where the options do not fit the data. */
    th_status (*plan)(const th_task_context *context, th_task_plan *plan, th_error *error);

    /* For each batch size, to train and to evaluate. The sums and metrics may differ between those
     * two, and with the shapes, but not with N. */
    void (*describe)(const th_objective *objective);

    /* Needed where `describe` names a metric. */
    double (*measure)(const char *metric, const th_totals *totals);

    /* Needed where the plan `mixes`. Its result must depend on its argument alone. */
    void (*mix)(const th_mixing *batch);

    /* Optional. Without it each output is printed under its name. */
    th_status (*predict)(const th_prediction *prediction, th_error *error);

    /* Optional, both or neither: the scores that each class gets, from 0 to 1 and the higher the
     * better. The list ends with NULL, and the classes are ranked by its first. `measure_class`
     * gets those, and TH_CLASS_SUPPORT, which is NaN for a class that has no scores. */
    const char *const *class_metrics;
    double (*measure_class)(const char *metric, int64_t number, const th_totals *totals);

    /* Optional, beside those. Without it a report has only the scores. */
    th_status (*review)(const th_review *sample, th_error *error);
} th_task;

/* Of a sum that has one element. */
static inline double th_total(const th_totals *totals, const char *name)
{
    return totals->get(totals, name, 0);
}

static inline double th_mean_loss(const th_totals *totals)
{
    const double count = th_total(totals, "count");
    return count == 0 && totals->samples > 0 ? 0 : th_total(totals, "loss") / count;
}

#endif

#endif
