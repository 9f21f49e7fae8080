#include "run.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define ID_TAG "trainhost.run_id"
#define FIRST_PAUSE_SECONDS 0.25
#define LONGEST_PAUSE_SECONDS 30

enum {
    FINAL_TRIES = 3, /* once training has ended */
    LONGEST_PARAMETER = 6000,
    RUNS_PER_PAGE = 100,
    SETTINGS_PER_BATCH = 50, /* MLflow takes 100 tags and parameters, and 1 MB */
};

static th_status open_experiment(const tracked_run *run, const web_call *call, const char *name,
                                 const char **id)
{
    const json_t *answer;
    const char *query = web_format(call->arena, "mlflow/experiments/get-by-name?experiment_name=%s",
                                   web_escape(call->arena, name));
    th_status status = server_get(&run->remote, call, query, &answer);
    if (status == TH_OK)
        answer = json_object_get(answer, "experiment");
    else if (status == TH_NOT_FOUND)
        status = server_post(&run->remote, call, "mlflow/experiments/create",
                             json_pack("{ss}", "name", name), &answer);
    TH_TRY(status == TH_CONFLICT ? TH_RETRY : status); /* another run has just created it */
    *id = web_json_text(answer, "experiment_id");
    return TH_OK;
}

static th_status find_experiment(const tracked_run *run, const web_call *call, const char **id)
{
    const char *name = web_option(run->start.options, "experiment");
    *id = *name ? "" : web_variable("MLFLOW_EXPERIMENT_ID");
    if (**id)
        return TH_OK;
    name = web_either(name, web_variable("MLFLOW_EXPERIMENT_NAME"));
    th_status status = open_experiment(run, call, web_either(name, "trainhost"), id);
    if (status == TH_FAILED && !*name && strstr(call->error->message, SERVER_WANTS_PATH))
        return open_experiment(run, call, "/Shared/trainhost", id);
    return status;
}

static json_t *pair(const char *key, const char *value)
{
    return json_pack("{ss ss}", "key", key, "value", value);
}

/* The value of a key in a list of pairs, or NULL. */
static const char *look_up(const json_t *pairs, const char *key)
{
    for (size_t index = 0; index < json_array_size(pairs); index++)
        if (web_equal(web_json_text(json_array_get(pairs, index), "key"), key))
            return web_json_text(json_array_get(pairs, index), "value");
    return NULL;
}

/* Sets `found` to our run or NULL, and replaces `token` with the next page's or "". GitLab ignores
 * the filter, so only the tag tells our run from another. */
static th_status search_page(const tracked_run *run, const web_call *call, const char *experiment,
                             const char **token, const json_t **found)
{
    const char *filter = web_format(call->arena, "tags.`" ID_TAG "` = '%s'", run->start.run_id);
    const json_t *answer;
    TH_TRY(
        server_post(&run->remote, call, "mlflow/runs/search",
                    json_pack("{s[s] ss si ss*}", "experiment_ids", experiment, "filter", filter,
                              "max_results", RUNS_PER_PAGE, "page_token", **token ? *token : NULL),
                    &answer));
    const json_t *runs = json_object_get(answer, "runs");
    *found = NULL;
    for (size_t index = 0; index < json_array_size(runs) && !*found; index++) {
        const json_t *one = json_array_get(runs, index);
        const char *id = look_up(json_object_get(json_object_get(one, "data"), "tags"), ID_TAG);
        *found = id && web_equal(id, run->start.run_id) ? one : NULL;
    }
    const char *next = web_json_text(answer, "next_page_token");
    *token = web_equal(next, *token) ? "" : next;
    return TH_OK;
}

/* The search comes first also in a first start: the reply to our own `create` may have been lost.
 * That run is among the newest, which come first. */
static th_status find_or_create(const tracked_run *run, const web_call *call, const json_t **found)
{
    const char *experiment;
    TH_TRY(find_experiment(run, call, &experiment));
    const char *token = "";
    do
        TH_TRY(search_page(run, call, experiment, &token, found));
    while (!*found && *token && run->start.attempt > 1);
    if (*found)
        return TH_OK;
    const json_t *answer;
    TH_TRY(server_post(&run->remote, call, "mlflow/runs/create",
                       json_pack("{ss ss sI s[o]}", "experiment_id", experiment, "run_name",
                                 run->start.run_name, "start_time",
                                 run_milliseconds(clock_since_1970()), "tags",
                                 pair(ID_TAG, run->start.run_id)),
                       &answer));
    *found = json_object_get(answer, "run");
    return TH_OK;
}

static th_status find_run(const tracked_run *run, const web_call *call, const json_t **found)
{
    const char *given = web_variable("MLFLOW_RUN_ID");
    if (!*given)
        return find_or_create(run, call, found);
    const char *query =
        web_format(call->arena, "mlflow/runs/get?run_id=%s", web_escape(call->arena, given));
    TH_TRY(server_get(&run->remote, call, query, found));
    *found = json_object_get(*found, "run");
    return TH_OK;
}

/* Cut between characters. */
static const char *shortened(web_arena *arena, const char *text)
{
    size_t bytes = strnlen(text, LONGEST_PARAMETER);
    while (((unsigned char)text[bytes] & 0xC0) == 0x80)
        bytes--;
    return web_copy(arena, text, bytes);
}

/* Up to `count` settings from `first` on. A parameter cannot change, so a value that differs in a
 * later start becomes a tag. */
static th_status send_settings(const tracked_run *run, const web_call *call, const json_t *known,
                               size_t first, size_t count)
{
    const th_logger_context *start = &run->start;
    const char *attempt = web_format(call->arena, "%" PRIu32, start->attempt);
    json_t *parameters = json_array();
    json_t *tags = json_pack("[oo]", pair("trainhost.url", start->run_url),
                             pair("trainhost.attempt", attempt));
    for (size_t index = first; index < first + count && start->setting_names[index]; index++) {
        const char *name = start->setting_names[index];
        const char *text = shortened(call->arena, start->setting_values[index]);
        const char *earlier = look_up(known, name);
        if (!earlier)
            json_array_append_new(parameters, pair(name, text));
        else if (!web_equal(earlier, text))
            json_array_append_new(
                tags, pair(web_format(call->arena, "attempt%s.%s", attempt, name), text));
    }
    return server_post(
        &run->remote, call, "mlflow/runs/log-batch",
        json_pack("{ss so so}", "run_id", run->id, "params", parameters, "tags", tags), NULL);
}

/* Servers differ in how long and how many parameters may be, and refuse a batch whole. So after a
 * refusal the settings go one by one, and only those that are refused are left out. */
static th_status record_settings(const tracked_run *run, const web_call *call, const json_t *known)
{
    const char *const *names = run->start.setting_names;
    size_t total = 0, index = 0, count = SETTINGS_PER_BATCH, refused = 0;
    while (names[total])
        total++;
    th_error first;
    do {
        th_status status = send_settings(run, call, known, index, count);
        if (status != TH_FAILED || run->box.cancelled || total == 0) {
            TH_TRY(status);
        } else if (count > 1) {
            count = 1;
            continue;
        } else if (refused++ == 0) {
            th_error_set(&first, "%s: %s", names[index], call->error->message);
        }
        index += count;
    } while (index < total);
    if (refused > 0) {
        th_error_set(&first, "the logger mlflow: %zu of the settings were refused, first %s",
                     refused, first.message);
        run->start.host->say(TH_LEVEL_WARNING, first.message);
    }
    return TH_OK;
}

th_status run_open(tracked_run *run, th_error *error)
{
    SERVER_CALL(call, &run->remote, error);
    const json_t *found;
    TH_TRY(find_run(run, call, &found));
    const json_t *info = json_object_get(found, "info"), *data = json_object_get(found, "data");
    web_arena *lasting = &run->remote.client.arena;
    run->id = web_format(lasting, "%s", web_json_text(info, "run_id"));
    run->artifact_uri = web_format(lasting, "%s", web_json_text(info, "artifact_uri"));
    if (!*run->id)
        return th_fail(error, TH_FAILED, "%s names no run; check that `uri` is MLflow's",
                       run->remote.uri);

    const json_t *latest = json_object_get(data, "metrics");
    for (size_t index = 0; index < json_array_size(latest); index++) {
        const json_t *metric = json_array_get(latest, index);
        json_object_set_new(run->last_steps, web_json_text(metric, "key"),
                            json_integer(server_integer(metric, "step")));
    }
    TH_TRY(server_post(&run->remote, call, "mlflow/runs/update",
                       json_pack("{ss ss}", "run_id", run->id, "status", "RUNNING"), NULL));
    return record_settings(run, call, json_object_get(data, "params"));
}

th_status run_close(tracked_run *run, th_error *error)
{
    uint32_t outcome = run->ending.outcome;
    if (outcome == TH_OUTCOME_REPLACED)
        return TH_OK;
    SERVER_CALL(call, &run->remote, error);
    const char *state = outcome == TH_OUTCOME_FINISHED  ? "FINISHED"
                        : outcome == TH_OUTCOME_STOPPED ? "KILLED"
                                                        : "FAILED";
    return server_post(&run->remote, call, "mlflow/runs/update",
                       json_pack("{ss ss sI}", "run_id", run->id, "status", state, "end_time",
                                 run_milliseconds(clock_since_1970())),
                       NULL);
}

th_status run_persist(tracked_run *run, run_step step, th_error *error)
{
    const th_host *host = run->start.host;
    double pause = FIRST_PAUSE_SECONDS;
    bool warned = false;
    th_status status;
    for (int final_tries = 0, tries = 1; (status = step(run, error)) == TH_RETRY; tries++) {
        bool closing = run->box.closing;
        if (tries == 2 && !closing) {
            th_error text;
            th_error_set(&text, "the logger mlflow: %s; the metrics wait in memory",
                         error->message);
            host->say(TH_LEVEL_WARNING, text.message);
            warned = true;
        }
        if ((closing && ++final_tries == FINAL_TRIES) ||
            !outbox_pause(&run->box, closing ? FIRST_PAUSE_SECONDS : pause))
            break;
        pause = fmin(2 * pause, LONGEST_PAUSE_SECONDS);
    }
    if (status != TH_OK)
        return status;
    if (warned)
        host->say(TH_LEVEL_INFO, "the logger mlflow: the server answers again");
    *error->message = '\0';
    return TH_OK;
}
