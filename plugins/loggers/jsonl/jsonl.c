/* A JSON object for each set of metrics, a line each, under metrics/. */
#include <stdlib.h>

#include "rows.h"

typedef struct row_log {
    const th_log_files *files;
    th_log_file *file;
} row_log;

static th_status create(const th_logger_context *context, void **logger, th_error *error)
{
    const th_log_files *files = context->files;
    th_log_file *file = files->open(files, ROWS_FOLDER, ROWS_JSON_SUFFIX, "", 0);
    row_log *self = malloc(sizeof *self);
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    *self = (row_log){.files = files, .file = file};
    *logger = self;
    return TH_OK;
}

static th_status keep_metrics(void *logger, const th_metrics *metrics, th_error *error)
{
    const row_log *self = logger;
    row line = {0};
    row_add(&line, "{");
    row_add_metrics(&line, metrics);
    row_add(&line, "}");
    return row_append(&line, self->files, self->file, error);
}

static const th_logger table = {
    .size = sizeof table, .create = create, .destroy = free, .metrics = keep_metrics};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_LOGGER, .name = "jsonl", .table = &table,
                    .summary = "metrics as JSON lines, under metrics/"))
