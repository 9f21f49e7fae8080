#include "metrics.h"

#include <string.h>

#define GATHER_SECONDS 1.0

enum {
    METRICS_PER_BATCH = 1000, /* MLflow's limit */
    ROWS_AT_ONCE = 150,
};

static int64_t last_step(const tracked_run *run, const char *name)
{
    return json_integer_value(json_object_get(run->last_steps, name));
}

/* A row without a time is an old one of `jsonl`'s. What is no row, as a killed start may leave at a
 * file's end, adds nothing. */
static void add_row(tracked_run *run, const char *text, size_t bytes, int64_t most_step)
{
    json_t *members = json_loadb(text, bytes, JSON_DECODE_INT_AS_REAL, NULL);
    json_int_t step = (json_int_t)json_number_value(json_object_get(members, "step"));
    const json_t *time = json_object_get(members, "time");
    json_int_t when = run_milliseconds(time ? json_number_value(time) : clock_since_1970());
    const char *name;
    json_t *number;
    json_object_foreach (members, name, number) {
        if (!strchr(name, '/') || step > most_step || step <= last_step(run, name))
            continue;
        json_object_set_new(run->last_steps, name, json_integer(step));
        json_t *sent = json_is_number(number) ? json_incref(number) : json_string("NaN");
        json_array_append_new(run->unsent, json_pack("{ss so sI sI}", "key", name, "value", sent,
                                                     "timestamp", when, "step", step));
    }
    json_decref(members);
}

/* A repeated batch has the same timestamps, by which MLflow knows what it already has. */
static th_status send_batch(tracked_run *run, th_error *error)
{
    SERVER_CALL(call, &run->remote, error);
    json_t *batch = json_array();
    for (size_t index = 0; index < METRICS_PER_BATCH && index < json_array_size(run->unsent);
         index++)
        json_array_append(batch, json_array_get(run->unsent, index));
    size_t count = json_array_size(batch);
    TH_TRY(server_post(&run->remote, call, "mlflow/runs/log-batch",
                       json_pack("{ss so}", "run_id", run->id, "metrics", batch), NULL));
    while (count > 0)
        json_array_remove(run->unsent, --count);
    return TH_OK;
}

static th_status send_all(tracked_run *run, th_error *error)
{
    while (json_array_size(run->unsent) > 0)
        TH_TRY(run_persist(run, send_batch, error));
    return TH_OK;
}

static th_status take_file(void *user, const char *name, const void *data, uint64_t bytes,
                           th_error *error)
{
    tracked_run *run = user;
    if (run->box.cancelled)
        return th_fail(error, TH_FAILED, "it was still reading the metrics of earlier starts");
    if (!web_ends_with(name, ROWS_JSON_SUFFIX))
        return TH_OK;
    const char *line = data, *end = line + bytes;
    for (const char *next; (next = memchr(line, '\n', (size_t)(end - line))); line = next + 1) {
        add_row(run, line, (size_t)(next - line), run->start.first_step);
        if (json_array_size(run->unsent) >= METRICS_PER_BATCH)
            TH_TRY(send_all(run, error));
    }
    return TH_OK;
}

/* Rows arrive in order, so a server that has a step beyond the checkpoint lacks none before it. */
static bool may_lack_rows(const tracked_run *run)
{
    bool ahead = false;
    const char *name;
    json_t *step;
    json_object_foreach (run->last_steps, name, step)
        ahead |= json_integer_value(step) > run->start.first_step;
    return run->start.first_step > 0 && !ahead;
}

th_status metrics_catch_up(tracked_run *run, th_error *error)
{
    if (!may_lack_rows(run))
        return TH_OK;
    const th_log_files *files = run->start.files;
    th_error reading;
    if (files->read(files, ROWS_FOLDER, take_file, run, &reading) != TH_OK) {
        th_error_set(&reading, "the logger mlflow: may lack steps of earlier starts: %s",
                     reading.message);
        run->start.host->say(TH_LEVEL_WARNING, reading.message);
    }
    return send_all(run, error);
}

th_status metrics_deliver(tracked_run *run, th_error *error)
{
    const letter *letters[ROWS_AT_ONCE];
    for (size_t count; (count = outbox_peek(&run->box, letters, ROWS_AT_ONCE));) {
        for (size_t index = 0; index < count; index++)
            add_row(run, letters[index]->text, letters[index]->length, INT64_MAX);
        TH_TRY(send_all(run, error));
        outbox_remove(&run->box, count);
        if (count < ROWS_AT_ONCE && !run->box.closing)
            outbox_pause(&run->box, GATHER_SECONDS);
    }
    return TH_OK;
}
