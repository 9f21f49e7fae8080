/* All that a resume needs beside the tensors: the content of state.json. */
#ifndef CORE_TRAIN_POSITION_H
#define CORE_TRAIN_POSITION_H

#include "checkpoint/checkpoint.h"
#include "train/evaluate.h"

#define BEST_PREFIX "best/" /* before a metric's name */

/* Over the steps of an epoch so far. */
typedef struct epoch_sums {
    int64_t number;
    double totals[MOST_TRAINING_TOTALS]; /* NaN where the earlier steps' are not known */
} epoch_sums;

typedef struct position {
    int64_t step;            /* finished steps */
    int64_t optimizer_steps; /* others, after a change of the optimizer or the data */
    int64_t evaluated_step;  /* of the last evaluation; 0 for none */
    int64_t since_best;      /* evaluations that have found no better one */
    double earlier_seconds;  /* spent by earlier starts */
    double schedule[TH_SCHEDULE_STATE];
    json_t *metrics;      /* the last of each, and best/... */
    checkpoint_name best; /* it stays until [checkpoint] best finds another */
    bool best_is_stale;   /* this start does not look for a better one, so it is not the result */
    char best_metric[METRIC_NAME_BYTES];
    double best_score;                 /* NaN for none */
    double best_headline;              /* its HEADLINE_METRIC; NaN where it is not known */
    weak_classes last_weak, best_weak; /* of the last evaluation, and of the best */
    epoch_sums epoch;
} position;

position position_new(void);
void position_free(position *at);

void position_forget_best(position *at);

#define SINCE_BEST_KEY "evaluations_since_best"

/* Whether so many evaluations without a new best end the run. */
static inline bool early_stop_is_due(const run_config *config, int64_t since_best)
{
    const int64_t patience = options_integer(config->run, "early_stop");
    return patience && since_best >= patience;
}

/* Whether the last step is made: that of the duration, or one whose evaluation ends the run. */
bool position_is_final(const position *at, const job *work);

/* `seconds` are this start's. */
json_t *position_to_json(const position *at, const job *work, double seconds);

/* Also says where this start's arithmetic may differ from that of the one that saved. */
th_status position_from_json(position *at, const checkpoint *saved, const job *work,
                             th_error *error);

/* After samples were added to [train] or removed: goes back to the start of the saved epoch. */
void position_restart_epoch(position *at, const checkpoint *saved, const job *work);

/* The same for [eval], whose later scores cannot be compared with the earlier ones. */
void position_forget_scores(position *at);

#endif
