/* Keeps the console's plain lines and every message under logs/. */
#include <stdlib.h>

#include "lines.h"

typedef struct text_log {
    run_length run;
    const th_log_files *files;
    th_log_file *file;
} text_log;

static th_status create(const th_logger_context *context, void **logger, th_error *error)
{
    const th_log_files *files = context->files;
    th_log_file *file = files->open(files, "logs/", ".log", "", 0);
    text_log *self = malloc(sizeof *self);
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    *self = (text_log){.run = run_length_of(context), .files = files, .file = file};
    *logger = self;
    return TH_OK;
}

static th_status keep_metrics(void *logger, const th_metrics *metrics, th_error *error)
{
    (void)error;
    const text_log *self = logger;
    text_line line = {0};
    line_add_metrics(&line, self->run, metrics);
    self->files->append(self->file, line.text, line.length);
    return TH_OK;
}

static th_status keep_message(void *logger, uint32_t level, const char *text, th_error *error)
{
    const text_log *self = logger;
    const char *label = level == TH_LEVEL_ERROR     ? "error: "
                        : level == TH_LEVEL_WARNING ? "warning: "
                                                    : "";
    char *line;
    int length = asprintf(&line, "%s%s\n", label, text);
    if (length < 0)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    self->files->append(self->file, line, length);
    free(line);
    return TH_OK;
}

static const th_logger table = {
    .size = sizeof table,
    .create = create,
    .destroy = free,
    .metrics = keep_metrics,
    .message = keep_message,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_LOGGER, .name = "file", .table = &table,
                    .summary = "the console's text, under logs/"))
