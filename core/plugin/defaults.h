/* Where the core names plugins, beside architectures.c: defaults, second names, and packages. */
#ifndef CORE_PLUGIN_DEFAULTS_H
#define CORE_PLUGIN_DEFAULTS_H

#include <stdbool.h>
#include <stdint.h>

#define DEFAULT_BACKEND "cpu"
#define DEVICE_BACKEND "cuda"
#define TPU_BACKEND "pjrt"

#define DEFAULT_TASK "classification"
#define SEQUENCE_TASK "next_token" /* the default where the scores are [N, T, K] */

/* The metric that [run] target_accuracy, summary.json and th_progress single out, where the task
 * has it. */
#define DEFAULT_BEST "eval/loss" /* what early stopping watches */
#define HEADLINE_METRIC "accuracy"

#define DEFAULT_OPTIMIZER "adam"
#define DEFAULT_SCHEDULE "constant"
#define DEFAULT_LOGGERS "console, jsonl, tensorboard, file"
#define DEFAULT_DECODER "decode"
#define NORMALIZE_TRANSFORM "normalize"
#define RESIZE_TRANSFORM "resize"
#define CROP_TRANSFORM "center_crop"
#define IMAGE_DATASET "imagefolder"
#define TEXT_DATASET "text"
#define TABLE_DATASET "table"
#define DEFAULT_COLLECTIVE "mpi"
#define LOCAL_STORE "file"
#define REFERENCE_BACKEND "reference"

/* Whether it is one of the two tasks that a run without [task] gets. */
bool default_is_task(const char *name);

/* The store that a scheme or a section's name stands for: itself, unless it is a second name. */
const char *default_store_name(const char *name);

/* Our plugin that somebody who writes this name means, though it is spelt otherwise; or NULL. */
const char *default_meaning(uint32_t kind, const char *name);

/* The Debian packages without which one of our plugins is not built, or NULL. */
const char *default_packages(uint32_t kind, const char *name);

#endif
