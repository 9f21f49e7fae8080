/* One start of a run, as the parts of train/ share it. */
#ifndef CORE_TRAIN_TRAINER_H
#define CORE_TRAIN_TRAINER_H

#include "checkpoint/lora_files.h"
#include "checkpoint/saver.h"
#include "data/mixing.h"
#include "log/fanout.h"
#include "log/log_files.h"
#include "train/start.h"
#include "train/timing.h"

/* A step that is under way or done, but not yet logged. */
typedef struct open_step {
    int64_t number; /* 0 for none */
    double totals[MOST_TRAINING_TOTALS];
    double rate;
    bool has_norm; /* it gets a row, and so pays for a pass over the gradients */
    double norm;
    double start;
    double waiting; /* for data */
} open_step;

typedef struct trainer {
    double launched_at;
    job job;
    survey survey;
    beginning beginning; /* its position moves on with the run */
    int64_t first_step;
    int64_t total_steps;
    frozen_file frozen;
    snapshot_layout layout;
    log_files *logs;
    fanout loggers;
    saver *saver;
    loader *feed;
    timing timing;
    mixing mixing;
    open_step open;

    checkpoint_name saved; /* the last one that was resumed or handed to the saver */
    bool saved_whole;      /* with the optimizer's state */
    bool changed;          /* the position differs from that one's */
    double saved_at;
} trainer;

/* Trains to the end, and hands the last state to the saver. STATUS_STOPPED where a signal or
 * stop_after ends it first; the message is then the reason. */
th_status loop_run(trainer *run, th_error *error);

/* Once the saver has stored the last state: makes the best checkpoint's model the run's, and
 * merges LoRA. */
th_status result_hand_over(trainer *run, th_error *error);

/* Whether that is another than the last checkpoint. */
static inline bool result_is_earlier(const position *at, checkpoint_name last)
{
    return at->best.attempt && !at->best_is_stale && !checkpoint_name_equal(at->best, last);
}

/* The content of summary.json for a run that has reached its end. */
json_t *summary_describe(const trainer *run);

/* Tells the user how the run ended; STATUS_BELOW_TARGET where it did so under the target that the
 * settings have now. */
th_status summary_report(const json_t *summary, const run_config *config, bool earlier,
                         th_error *error);

#endif
