/* The run as JSON lines, to a program's standard input. */
#include <inttypes.h>
#include <stdlib.h>

#include "outbox.h"
#include "program.h"

enum {
    PROTOCOL_VERSION = 1,
    MOST_ARGUMENTS = 64,
};

typedef struct feed {
    outbox box;
    program reader;
} feed;

static const th_option *const options[] = {
    TH_OPTION("command", TH_OPTION_TEXT, "the program and its arguments, with commas between",
              .min_items = 1, .max_items = MOST_ARGUMENTS, .flags = TH_OPTION_REQUIRED),
    OUTBOX_OPTIONS,
    NULL,
};

static th_status deliver(void *user, th_error *error)
{
    feed *self = user;
    const atomic_bool *cancelled = &self->box.cancelled;
    for (const letter *next; outbox_peek(&self->box, &next, 1); outbox_remove(&self->box, 1))
        TH_TRY(program_write(&self->reader, next->text, next->length, cancelled, error));
    return program_wait(&self->reader, cancelled, error);
}

static row begin_event(const char *event)
{
    row line = {0};
    row_add(&line, "{\"event\": \"%s\", \"time\": %.3f", event, clock_since_1970());
    return line;
}

static void add_text(row *line, const char *name, const char *text)
{
    row_add(line, ", \"%s\": ", name);
    row_add_string(line, text);
}

static th_status post_start(feed *self, const th_logger_context *context, th_error *error)
{
    row line = begin_event("start");
    row_add(&line, ", \"version\": %d", PROTOCOL_VERSION);
    add_text(&line, "run_id", context->run_id);
    add_text(&line, "name", context->run_name);
    add_text(&line, "url", context->run_url);
    row_add(&line,
            ", \"attempt\": %" PRIu32 ", \"first_step\": %" PRId64 ", \"total_steps\": %" PRId64
            ", \"steps_per_epoch\": %" PRId64 ", \"settings\": {",
            context->attempt, context->first_step, context->total_steps, context->steps_per_epoch);
    for (size_t index = 0; context->setting_names[index]; index++) {
        row_add(&line, "%s", index > 0 ? ", " : "");
        row_add_string(&line, context->setting_names[index]);
        row_add(&line, ": ");
        row_add_string(&line, context->setting_values[index]);
    }
    row_add(&line, "}}");
    return outbox_post(&self->box, &line, true, error);
}

static void destroy(void *logger)
{
    feed *self = logger;
    outbox_free(&self->box);
    program_kill(&self->reader);
    free(self);
}

static th_status create(const th_logger_context *context, void **logger, th_error *error)
{
    const th_options *given = context->options;
    char *arguments[MOST_ARGUMENTS + 1] = {0};
    for (uint32_t index = 0; index < given->count(given, "command"); index++)
        arguments[index] = (char *)given->text(given, "command", index);
    if (!arguments[0])
        return th_fail(error, TH_INVALID, "`command` names no program");

    feed *self = malloc(sizeof *self);
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    outbox_init(&self->box, "pipe", context);
    th_status status = program_start(&self->reader, arguments, error);
    if (status == TH_OK)
        status = post_start(self, context, error);
    if (status == TH_OK)
        status = outbox_start(&self->box, deliver, self, error);
    if (status == TH_OK)
        *logger = self;
    else
        destroy(self);
    return status;
}

static th_status post_metrics(void *logger, const th_metrics *metrics, th_error *error)
{
    return outbox_post_metrics(&((feed *)logger)->box, metrics, error);
}

static th_status post_message(void *logger, uint32_t level, const char *text, th_error *error)
{
    row line = begin_event("message");
    add_text(&line, "level",
             level == TH_LEVEL_ERROR     ? "error"
             : level == TH_LEVEL_WARNING ? "warning"
                                         : "info");
    add_text(&line, "text", text);
    row_add(&line, "}");
    return outbox_post(&((feed *)logger)->box, &line, false, error);
}

static th_status finish(void *logger, const th_ending *ending, th_error *error)
{
    feed *self = logger;
    row line = begin_event("end");
    add_text(&line, "outcome",
             ending->outcome == TH_OUTCOME_FINISHED   ? "finished"
             : ending->outcome == TH_OUTCOME_STOPPED  ? "stopped"
             : ending->outcome == TH_OUTCOME_REPLACED ? "replaced"
                                                      : "failed");
    if (ending->model_file)
        add_text(&line, "model", ending->model_file);
    row_add(&line, "}");
    TH_TRY(outbox_post(&self->box, &line, true, error));
    return outbox_finish(&self->box, error);
}

static const th_logger table = {
    .size = sizeof table,
    .create = create,
    .destroy = destroy,
    .metrics = post_metrics,
    .message = post_message,
    .finish = finish,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_LOGGER, .name = "pipe", .options = options, .table = &table,
                    .summary = "JSON lines to a program's standard input"))
