/* The page of `trainhost eval --report`. It has no script, and loads nothing. */
#ifndef CORE_CLI_REPORT_H
#define CORE_CLI_REPORT_H

#include "review.h"
#include "train/evaluate.h"

/* Before the evaluation: refuses a place that cannot or must not be written. */
th_status report_check_place(storage *stores, const char *url, th_error *error);

/* `weights` is their URL. It ranks the classes. */
th_status report_write(const review *seen, evaluation *scored, const char *weights, const char *url,
                       th_error *error);

/* Its section on the confusion matrix, where `seen` has one. */
void report_add_confusions(buffer *page, const review *seen);

/* A class's label between two pieces of markup. */
void report_add_class(buffer *page, const review *seen, const char *before, int64_t number,
                      const char *after);

#endif
