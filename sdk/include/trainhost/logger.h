/* A logger shows or records a run. Any thread may call its slots, but only one at a time, and
 * training waits meanwhile: a logger that talks to a network does so on a thread of its own.
 * A logger that fails is reported and dropped, and the run goes on. */
#ifndef TRAINHOST_LOGGER_H
#define TRAINHOST_LOGGER_H

#include "host.h"
#include "options.h"

typedef struct th_log_file th_log_file;

/* Takes the whole of one file. A failure ends the reading. */
typedef th_status (*th_take_file)(void *user, const char *name, const void *data, uint64_t bytes,
                                  th_error *error);

/* Files in the run's folder, which the host sends to the store in the background, and always
 * before a checkpoint of a later step is published. It outlives the logger; any thread
 * may call it. Names are relative to the folder. */
typedef struct th_log_files th_log_files;
struct th_log_files {
    uint32_t size;
    uint32_t reserved;

    /* The file is named PREFIX "a000001-000000" SUFFIX: the attempt, then a
     * piece's number, for on a store that cannot append it is cut into pieces. Names sort by time.
     * Each piece starts with `header`. Never NULL; the host closes the file. */
    th_log_file *(*open)(const th_log_files *files, const char *prefix, const char *suffix,
                         const void *header, uint64_t header_bytes);

    /* Copies the bytes and returns. One call's bytes are never split between pieces. */
    void (*append)(th_log_file *file, const void *data, uint64_t bytes);

    /* These two wait for the store, so they belong on a logger's own thread or in `finish`. */

    /* Reads one stored file; or, where `name` ends in '/', each file that earlier starts left in
     * that folder, in the order of their names. */
    th_status (*read)(const th_log_files *files, const char *name, th_take_file take, void *user,
                      th_error *error);

    /* Copies a stored file to a URL on any store, under the site's policy. */
    th_status (*copy)(const th_log_files *files, const char *name, const char *url,
                      th_error *error);
};

/* What it points to outlives the logger. */
typedef struct th_logger_context {
    uint32_t size;
    uint32_t attempt; /* which start of the run this is, from 1 */
    const th_host *host;
    const th_options *options;
    const th_log_files *files;
    const char *run_name;
    const char *run_url; /* of the run's folder, to be shown: it has lost any secret */
    int64_t first_step;  /* the steps finished before this start; later ones are logged again */
    int64_t total_steps;
    int64_t steps_per_epoch;
    /* 32 hexadecimal digits: the same at each start of this run, on any machine, and in no other.
     */
    const char *run_id;
    /* The run's keys as in config.ini, without the stores' and without secrets: "optimizer.lr" and
     * "0.1". Both lists end with NULL, and are UTF-8. */
    const char *const *setting_names;
    const char *const *setting_values;
} th_logger_context;

/* Metrics of one step: those of training (train/...), or those of an evaluation (eval/...). */
typedef struct th_metrics {
    uint32_t size;
    uint32_t count;
    int64_t step;             /* finished batches, from 1 */
    int64_t epoch;            /* of that batch, from 0 */
    const char *const *names; /* GROUP/NAME, of lower-case letters, digits and '_' */
    const double *values;     /* may be NaN or infinite */
} th_metrics;

typedef struct th_progress {
    uint32_t size;
    uint32_t reserved;
    int64_t step;
    int64_t epoch;
    double loss;
    double samples_per_second; /* smoothed */
    double seconds_left;
    double accuracy; /* of this step, as is the loss; NaN where the task has none */
    int64_t samples; /* in this step, over all ranks */
} th_progress;

enum th_outcome {
    TH_OUTCOME_FINISHED = 1,
    TH_OUTCOME_STOPPED = 2, /* early; a later start may go on */
    TH_OUTCOME_FAILED = 3,
    TH_OUTCOME_REPLACED = 4, /* a later start has taken the run over, and is running */
};

/* How a start ends. */
typedef struct th_ending {
    uint32_t size;
    uint32_t outcome;       /* enum th_outcome */
    const char *model_file; /* the stored final weights, for th_log_files; NULL unless finished */
} th_ending;

typedef struct th_logger {
    uint32_t size;
    uint32_t reserved;

    th_status (*create)(const th_logger_context *context, void **logger, th_error *error);
    /* May still append to its files. */
    void (*destroy)(void *logger);

    /* The slots from here on are optional. */

    th_status (*metrics)(void *logger, const th_metrics *metrics, th_error *error);

    /* After every step. */
    th_status (*progress)(void *logger, const th_progress *progress, th_error *error);

    /* A message for the user (enum th_level), free of secrets and of control characters but '\n',
     * without a final newline. The host itself prints it on standard error. */
    th_status (*message)(void *logger, uint32_t level, const char *text, th_error *error);

    /* Once, after the last checkpoint is stored; only `destroy` follows. Here a logger may wait a
     * bounded time for its thread, which may go on calling the host. A failure becomes a warning.
     * A logger that was dropped, or whose process is killed, does not get this call. */
    th_status (*finish)(void *logger, const th_ending *ending, th_error *error);
} th_logger;

#endif
