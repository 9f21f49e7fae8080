#include "checkpoint/heartbeat.h"

#include "base/message.h"
#include "base/process.h"
#include "base/status.h"
#include "base/thread.h"

#include <internal/clock.h>
#include <inttypes.h>
#include <semaphore.h>
#include <unistd.h>

#define BEAT_SECONDS 4
#define SILENCE_SECONDS 13  /* after which a start counts as dead */
#define REWRITE_SECONDS 1.0 /* GCS throttles an object that is written more often */
#define LOOK_SECONDS 0.5
#define MOST_WAIT_SECONDS 180 /* a start that is being stopped needs less */

#define RUNNING "running"

static struct {
    attempt start;
    int64_t steps;
    double patience;
    int64_t beats;
    bool is_running;
    pthread_t thread;
    sem_t stopped;

    _Atomic int64_t step;
    _Atomic double rate;
    _Atomic double worked_at;
    _Atomic bool is_replaced; /* the reason is then constant */
    th_error reason;
} heart;

static th_status beat(const char *state, th_error *error)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    json_t *content =
        json_pack("{si ss sI so ss sI sI sI sI so}", "format", FORMAT_VERSION, "state", state,
                  "attempt", (json_int_t)heart.start.number, "host", json_printable(host),
                  "process", process_describe().text, "time", (json_int_t)time(NULL), "beat",
                  (json_int_t)++heart.beats, "step", (json_int_t)heart.step, "steps",
                  (json_int_t)heart.steps, "samples_per_second", json_number_or_null(heart.rate));
    return layout_write_text(heart.start.stores, heart.start.folder, HEARTBEAT_FILE,
                             json_take_text(content, 0), TH_WRITE_ALWAYS, NULL, error);
}

/* A beat that fails is no harm by itself: the attempts' numbers keep two starts apart. */
static void *keep_beating(void *unused)
{
    for (;;) {
        const struct timespec until = clock_timespec(clock_now() + BEAT_SECONDS);
        if (sem_clockwait(&heart.stopped, CLOCK_MONOTONIC, &until) == 0)
            return unused;
        th_status status = attempt_check(&heart.start, &heart.reason);
        if (status == TH_CONFLICT) {
            heart.is_replaced = true;
            return unused;
        }
        if (status == TH_OK && clock_now() - heart.worked_at < heart.patience)
            beat(RUNNING, &heart.reason);
    }
}

th_status heartbeat_start(const attempt *start, int64_t step, int64_t steps, double patience,
                          th_error *error)
{
    heart.start = *start;
    heart.steps = steps;
    heart.patience = patience;
    heartbeat_note_step(step, NAN);
    TH_TRY(beat(RUNNING, error));
    sem_init(&heart.stopped, 0, 0);
    TH_TRY(thread_start(&heart.thread, "heartbeat", keep_beating, NULL, error));
    heart.is_running = true;
    return TH_OK;
}

void heartbeat_note_step(int64_t step, double samples_per_second)
{
    heart.step = step;
    heart.rate = samples_per_second;
    heartbeat_note_work();
}

void heartbeat_note_work(void)
{
    heart.worked_at = clock_now();
}

th_status heartbeat_status(th_error *error)
{
    return heart.is_replaced ? th_fail(error, TH_CONFLICT, "%s", heart.reason.message) : TH_OK;
}

void heartbeat_stop(th_status ending)
{
    if (!heart.is_running)
        return;
    heart.is_running = false;
    storage_give_up(heart.start.stores);
    sem_post(&heart.stopped);
    pthread_join(heart.thread, NULL);
    th_error ignored;
    if (ending == TH_RETRY || attempt_check(&heart.start, &ignored) != TH_OK)
        return;
    const char *state = ending == TH_OK || ending == STATUS_BELOW_TARGET         ? "finished"
                        : ending == STATUS_STOPPED || ending == STATUS_RANK_LOST ? "stopped"
                                                                                 : "failed";
    if (beat(state, &ignored) != TH_RETRY)
        return;
    clock_sleep(REWRITE_SECONDS);
    beat(state, &ignored);
}

/* ---- Another start's */

/* NULL unless it says that a start is running, and that may be so. Only an outage is a failure:
 * whatever else is wrong with the folder, the start will meet it next. */
static th_status read_living(storage *stores, const char *folder, json_t **found, th_error *error)
{
    th_status status = layout_read_json(stores, folder, HEARTBEAT_FILE, found, error);
    const char *state = json_member_text(*found, "state");
    if (!state || !text_equal(state, RUNNING) ||
        process_has_ended(json_member_text(*found, "process"))) {
        json_decref(*found);
        *found = NULL;
    }
    return status == TH_RETRY ? status : TH_OK;
}

static phrase describe(const json_t *living)
{
    const char *host = json_member_text(living, "host");
    phrase text;
    snprintf(text.text, sizeof text.text, "attempt %.0f on %.64s, at step %.0f of %.0f",
             json_member_number(living, "attempt"), host ? host : "?",
             json_member_number(living, "step"), json_member_number(living, "steps"));
    return text;
}

/* Replaces `*known` with the next beat, or with NULL where none comes. */
static th_status await_beat(storage *stores, const char *folder, json_t **known, th_error *error)
{
    json_t *next = NULL;
    th_status status = TH_OK;
    for (double end = clock_now() + SILENCE_SECONDS; clock_now() < end;) {
        clock_sleep(LOOK_SECONDS);
        status = read_living(stores, folder, &next, error);
        if (!json_equal(next, *known))
            break;
        json_decref(next);
        next = NULL;
    }
    json_decref(*known);
    *known = next;
    return status;
}

th_status heartbeat_await_end(storage *stores, const char *folder, th_error *error)
{
    const double end = clock_now() + MOST_WAIT_SECONDS;
    json_t *living;
    th_status status = read_living(stores, folder, &living, error);
    if (!living)
        return status;
    message_info("%s: was running (%s); looking for up to %d s whether it still is", folder,
                 describe(living).text, SILENCE_SECONDS);
    status = await_beat(stores, folder, &living, error);
    if (living)
        message_info("it is running; waiting up to %d minutes for it to end",
                     MOST_WAIT_SECONDS / 60);
    while (living && clock_now() < end)
        status = await_beat(stores, folder, &living, error);
    if (living)
        status = th_fail(error, STATUS_STOPPED,
                         "%s: is still running (%s), so this start leaves it alone; stop that one "
                         "first, or choose another [run] name",
                         folder, describe(living).text);
    json_decref(living);
    return status;
}
