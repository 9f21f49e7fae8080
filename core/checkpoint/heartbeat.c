#include "checkpoint/heartbeat.h"

#include "base/message.h"
#include "base/process.h"
#include "base/status.h"
#include "base/stop.h"
#include "base/thread.h"

#include <internal/clock.h>
#include <semaphore.h>
#include <unistd.h>

#define REWRITE_SECONDS 1.0 /* GCS throttles an object that is written more often */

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
    _Atomic double seconds_left;
    _Atomic double worked_at;
    _Atomic bool is_replaced; /* the reason is then constant */
    th_error reason;
    bool is_asked; /* to stop */

    pthread_mutex_t lock;
    json_t *metrics;
} heart = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* `failure` may be NULL. */
static th_status beat(const char *state, const char *failure, th_error *error)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    pthread_mutex_lock(&heart.lock);
    json_t *metrics = json_deep_copy(heart.metrics);
    pthread_mutex_unlock(&heart.lock);
    json_t *content = json_pack(
        "{si ss sI so ss sI sI sI sI so so so* sb so}", "format", FORMAT_VERSION, "state", state,
        "attempt", (json_int_t)heart.start.number, "host", json_printable(host), "process",
        process_describe().text, "time", (json_int_t)time(NULL), "beat", (json_int_t)++heart.beats,
        "step", (json_int_t)heart.step, "steps", (json_int_t)heart.steps, "samples_per_second",
        json_number_or_null(heart.rate), "seconds_left", json_number_or_null(heart.seconds_left),
        "metrics", metrics, ASKED_KEY, heart.is_asked, "error", json_printable(failure));
    return layout_write_text(heart.start.stores, heart.start.folder, HEARTBEAT_FILE,
                             json_take_text(content, 0), TH_WRITE_ALWAYS, NULL, error);
}

th_status heartbeat_ask_to_stop(storage *stores, const char *folder, const json_t *living,
                                th_error *error)
{
    json_t *request = json_pack("{si sO? sO?}", "format", FORMAT_VERSION, "attempt",
                                json_object_get(living, "attempt"), "process",
                                json_object_get(living, "process"));
    return layout_write_text(stores, folder, STOP_FILE, json_take_text(request, 0), TH_WRITE_ALWAYS,
                             NULL, error);
}

/* The number alone may come again, where attempts/ was deleted. */
static void hear_request(void)
{
    json_t *request;
    th_error ignored;
    layout_read_json(heart.start.stores, heart.start.folder, STOP_FILE, &request, &ignored);
    const char *process = json_member_text(request, "process");
    heart.is_asked = json_member_number(request, "attempt") == (double)heart.start.number &&
                     process && text_equal(process, process_describe().text);
    json_decref(request);
    if (heart.is_asked)
        stop_request();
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
            beat(RUNNING, NULL, &heart.reason);
        if (status == TH_OK && !heart.is_asked)
            hear_request();
    }
}

th_status heartbeat_start(const attempt *start, int64_t step, int64_t steps, double patience,
                          th_error *error)
{
    heart.start = *start;
    heart.steps = steps;
    heart.patience = patience;
    heartbeat_note_step(step, NAN, NAN);
    TH_TRY(beat(RUNNING, NULL, error));
    sem_init(&heart.stopped, 0, 0);
    TH_TRY(thread_start(&heart.thread, "heartbeat", keep_beating, NULL, error));
    heart.is_running = true;
    return TH_OK;
}

void heartbeat_note_step(int64_t step, double samples_per_second, double seconds_left)
{
    heart.step = step;
    heart.rate = samples_per_second;
    heart.seconds_left = seconds_left;
    heartbeat_note_work();
}

void heartbeat_note_work(void)
{
    heart.worked_at = clock_now();
}

void heartbeat_note_metrics(const json_t *metrics)
{
    pthread_mutex_lock(&heart.lock);
    json_decref(heart.metrics);
    heart.metrics = json_deep_copy(metrics);
    pthread_mutex_unlock(&heart.lock);
}

th_status heartbeat_status(th_error *error)
{
    return heart.is_replaced ? th_fail(error, TH_CONFLICT, "%s", heart.reason.message) : TH_OK;
}

void heartbeat_stop(th_status ending, const th_error *cause)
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
    const char *state = ending == TH_OK || ending == STATUS_BELOW_TARGET         ? FINISHED
                        : ending == STATUS_STOPPED || ending == STATUS_RANK_LOST ? STOPPED
                                                                                 : FAILED;
    char *said = message_errors();
    const char *failure = !text_equal(state, FAILED) ? NULL : *said ? said : cause->message;
    if (beat(state, failure, &ignored) == TH_RETRY) {
        clock_sleep(REWRITE_SECONDS);
        beat(state, failure, &ignored);
    }
    free(said);
}
