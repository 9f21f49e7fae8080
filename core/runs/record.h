/* What a run's folder says of the run, for those who look at it from outside. */
#ifndef CORE_RUNS_RECORD_H
#define CORE_RUNS_RECORD_H

#include "checkpoint/watch.h"

typedef struct run_record {
    char *name;
    char *folder;
    listing files; /* of the folder, where a search has listed it; that saves requests */
    run_watch watch;
    bool is_running;
    json_t *summary;        /* NULL unless it has finished */
    json_t *settings;       /* {"section.key": "value"} of config.ini, without secrets; or NULL */
    json_t *state;          /* of the latest checkpoint, where nothing else tells how far it is */
    checkpoint_name stored; /* the latest checkpoint, where that was looked for */
} run_record;

typedef LIST(run_record) run_records;

/* Takes over both texts. */
void records_add(run_records *all, storage *stores, char *name, char *folder);
void records_free(run_records *all);

/* Reads many at once. It takes some seconds where only another beat can show that a run lives. */
th_status records_read(run_records *all, th_error *error);

/* Fills in `stored`. */
th_status record_find_checkpoint(run_record *run, th_error *error);

/* RUNNING, STOPPED, FINISHED or FAILED. */
const char *record_status(const run_record *run);

/* {"name", "url", "status", "step", "steps", "best_metric", "best"}; null for what is unknown. */
json_t *record_describe(const run_record *run);

#endif
