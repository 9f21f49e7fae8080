#include "log/fanout.h"

#include "base/message.h"
#include "base/secret.h"
#include "base/status.h"
#include "config/ini.h"
#include "plugin/services.h"

/* One of three. */
typedef struct event {
    const th_metrics *metrics;
    const th_progress *progress;
    const char *message;
    uint32_t level;
} event;

static th_status hand_over(const active_logger *logger, const event *news, th_error *error)
{
    const th_logger *table = &logger->plugin->logger;
    if (news->metrics && table->metrics)
        return table->metrics(logger->state, news->metrics, error);
    if (news->progress && table->progress)
        return table->progress(logger->state, news->progress, error);
    if (news->message && table->message)
        return table->message(logger->state, news->level, news->message, error);
    return TH_OK;
}

static void broadcast(fanout *loggers, const event *news)
{
    /* What a logger says from inside a slot must not come back to it there. */
    static const active_logger *busy;
    message_lock();
    const active_logger *outer = busy;
    for (size_t i = 0; i < loggers->active.count; i++) {
        active_logger *logger = &loggers->active.items[i];
        if (logger->muted || logger == outer)
            continue;
        th_error error;
        busy = logger;
        logger->muted = hand_over(logger, news, &error) != TH_OK;
        if (logger->muted)
            message_warning("the logger %s is dropped: %s", logger->plugin->name, error.message);
    }
    busy = outer;
    message_unlock();
}

static void hear_message(void *user, uint32_t level, const char *text)
{
    broadcast(user, &(event){.message = text, .level = level});
}

/* The keys are read back from the text of config.ini, so that they lack the same secrets. */
static void describe_settings(settings *all, const run_config *config, th_logger_context *context)
{
    buffer text = {0};
    run_config_write(config, &text);
    ini_read(all, CONFIG_FILE, text.data, text.bytes);
    free(text.data);
    size_t bytes = (all->entries.count + 1) * sizeof(char *);
    const char **names = pool_keep(&all->memory, memory_new(bytes));
    const char **values = pool_keep(&all->memory, memory_new(bytes));
    context->setting_names = names;
    context->setting_values = values;
    for (size_t i = 0; i < all->entries.count; i++) {
        const entry *each = all->entries.items[i];
        if (!each->key || !each->value)
            continue;
        *names++ = pool_keep(&all->memory, text_format("%s.%s", each->section, each->key));
        *values++ = each->written ? each->written : each->value;
    }
}

static th_status describe_run(settings *owner, const run_config *config, const attempt *start,
                              th_logger_context *context, th_error *error)
{
    phrase id;
    TH_TRY(attempt_run_id(start, &id, error));
    context->size = sizeof *context;
    context->attempt = (uint32_t)start->number;
    context->host = &host_services;
    context->run_name = options_text(config->run, "name");
    context->run_url = pool_keep(&owner->memory, secret_make_printable(config->folder));
    context->run_id = pool_keep(&owner->memory, text_copy(id.text));
    describe_settings(owner, config, context);
    return TH_OK;
}

th_status fanout_open(fanout *loggers, const run_config *config, const attempt *start,
                      th_logger_context context, th_error *error)
{
    TH_TRY(describe_run(&loggers->described, config, start, &context, error));
    for (size_t i = 0; i < config->loggers.count; i++) {
        const plugin *each = config->loggers.items[i].plugin;
        void *state = NULL;
        context.options = &config->loggers.items[i].options->reader;
        th_status status = each->logger.create(&context, &state, error);
        if (status != TH_OK)
            return th_fail(error, status, "[logger.%s]: %s", each->name, error->message);
        *list_add(&loggers->active) = (active_logger){each, state, false};
    }
    message_listen(hear_message, loggers);
    return TH_OK;
}

static th_ending ending_of(th_status status)
{
    th_ending ending = {.size = sizeof ending, .outcome = TH_OUTCOME_FAILED};
    if (status == TH_OK) {
        ending.outcome = TH_OUTCOME_FINISHED;
        ending.model_file = MODEL_FILE;
    } else if (status == STATUS_STOPPED || status == STATUS_RANK_LOST || status == TH_RETRY) {
        ending.outcome = TH_OUTCOME_STOPPED;
    } else if (status == TH_CONFLICT) {
        ending.outcome = TH_OUTCOME_REPLACED;
    }
    return ending;
}

/* Without the lock, which the logger's thread needs to say anything. */
static void finish(active_logger *logger, const th_ending *ending)
{
    if (!logger->plugin->logger.finish)
        return;
    message_lock();
    bool failed = logger->muted;
    logger->muted = true;
    message_unlock();
    th_error error;
    if (!failed && logger->plugin->logger.finish(logger->state, ending, &error) != TH_OK)
        message_warning("the logger %s: %s", logger->plugin->name, error.message);
}

void fanout_close(fanout *loggers, th_status status)
{
    const th_ending ending = ending_of(status);
    for (size_t i = 0; i < loggers->active.count; i++)
        finish(&loggers->active.items[i], &ending);
    message_listen(NULL, NULL);
    for (size_t i = 0; i < loggers->active.count; i++)
        loggers->active.items[i].plugin->logger.destroy(loggers->active.items[i].state);
    free(loggers->active.items);
    settings_free(&loggers->described);
    *loggers = (fanout){0};
}

void fanout_metrics(fanout *loggers, const th_metrics *metrics)
{
    broadcast(loggers, &(event){.metrics = metrics});
}

void fanout_progress(fanout *loggers, const th_progress *progress)
{
    broadcast(loggers, &(event){.progress = progress});
}
