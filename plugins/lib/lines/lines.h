/* The plain text of a run, which the console shows and the file logger keeps. */
#ifndef LOGGERS_LINES_H
#define LOGGERS_LINES_H

#include <stdbool.h>

#include <trainhost/plugin.h>

/* Starts zeroed. What does not fit is dropped. */
typedef struct text_line {
    size_t length;
    char text[4096];
} text_line;

typedef struct run_length {
    int64_t steps;
    int64_t steps_per_epoch;
} run_length;

run_length run_length_of(const th_logger_context *context);

static inline int64_t run_epochs(run_length run)
{
    return (run.steps - 1) / run.steps_per_epoch + 1;
}

/* `group` is "train/" or "eval/". */
bool metrics_are_of(const th_metrics *metrics, const char *group);

TH_PRINTF(2, 3) void line_add(text_line *line, const char *format, ...);

/* "epoch 1/2  step 10/938" */
void line_add_position(text_line *line, run_length run, int64_t step, int64_t epoch);

/* A whole line, with its newline: "epoch 1/2  step 10/938  train:  loss 1.9034  lr 0.01" */
void line_add_metrics(text_line *line, run_length run, const th_metrics *metrics);

#endif
