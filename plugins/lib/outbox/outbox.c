#include "outbox.h"

#include <internal/thread.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Under the lock. False once the deadline has passed. */
static bool wait_until(outbox *box, const struct timespec *deadline)
{
    return pthread_cond_clockwait(&box->changed, &box->lock, CLOCK_MONOTONIC, deadline) == 0;
}

/* Never under the lock: the message may come back to this logger. */
static void warn(const outbox *box, const char *what, const char *consequence)
{
    th_error text;
    th_error_set(&text, "the logger %s: %s; %s", box->name, what, consequence);
    box->host->say(TH_LEVEL_WARNING, text.message);
}

void outbox_init(outbox *box, const char *name, const th_logger_context *context)
{
    *box = (outbox){.host = context->host,
                    .name = name,
                    .limit = (size_t)th_option_integer(context->options, "buffer"),
                    .final_wait = th_option_real(context->options, "final_wait"),
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .changed = PTHREAD_COND_INITIALIZER};
}

static void *run_courier(void *user)
{
    outbox *box = user;
    th_error error = {""};
    th_status status = box->courier(box->user, &error);
    if (status != TH_OK && !box->closing)
        warn(box, error.message, "training goes on without it");
    pthread_mutex_lock(&box->lock);
    box->returned = true;
    box->status = status;
    box->error = error;
    pthread_cond_broadcast(&box->changed);
    pthread_mutex_unlock(&box->lock);
    return NULL;
}

/* With every signal blocked, so that a write to a closed pipe merely fails. */
th_status outbox_start(outbox *box, outbox_courier courier, void *user, th_error *error)
{
    box->courier = courier;
    box->user = user;
    int failure = thread_create_deaf(&box->thread, run_courier, box);
    box->running = !failure;
    return failure ? th_fail(error, TH_FAILED, "cannot start a thread: %s", strerror(failure))
                   : TH_OK;
}

/* Gives the courier that long to deliver what is left. False where it had to be cancelled. */
static bool stop_courier(outbox *box, double seconds)
{
    if (!box->running)
        return true;
    const struct timespec deadline = clock_timespec(clock_now() + seconds);
    pthread_mutex_lock(&box->lock);
    box->closing = true;
    pthread_cond_broadcast(&box->changed);
    while (!box->returned && wait_until(box, &deadline))
        continue;
    box->cancelled = !box->returned;
    pthread_cond_broadcast(&box->changed);
    pthread_mutex_unlock(&box->lock);
    pthread_join(box->thread, NULL);
    box->running = false;
    return !box->cancelled;
}

static void letter_free(letter *done)
{
    free(done->text);
    free(done);
}

void outbox_remove(outbox *box, size_t count)
{
    pthread_mutex_lock(&box->lock);
    for (; count > 0 && box->first; count--) {
        letter *oldest = box->first;
        box->first = oldest->next;
        box->bytes -= oldest->length;
        letter_free(oldest);
    }
    pthread_mutex_unlock(&box->lock);
}

void outbox_free(outbox *box)
{
    stop_courier(box, 0);
    outbox_remove(box, SIZE_MAX);
}

static void count_loss(losses *lost, int64_t step)
{
    if (step == 0) {
        lost->others++;
        return;
    }
    if (lost->rows++ == 0 || step < lost->first_step)
        lost->first_step = step;
    if (step > lost->last_step)
        lost->last_step = step;
}

static void enqueue(outbox *box, letter *added, bool vital)
{
    pthread_mutex_lock(&box->lock);
    bool full = !vital && box->bytes + added->length > box->limit;
    bool first_overflow = full && !box->overflowed;
    box->overflowed |= full;
    if (full || box->returned) {
        count_loss(&box->lost, added->step);
        letter_free(added);
    } else {
        *(box->first ? &box->last->next : &box->first) = added;
        box->last = added;
        box->bytes += added->length;
        pthread_cond_broadcast(&box->changed);
    }
    pthread_mutex_unlock(&box->lock);
    if (first_overflow)
        warn(box, "its buffer is full", "what follows is dropped until the tracker catches up");
}

static th_status post(outbox *box, row *line, int64_t step, bool vital, th_error *error)
{
    letter *added = row_end(line, error) == TH_OK ? malloc(sizeof *added) : NULL;
    if (!added) {
        free(line->text);
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    }
    *added = (letter){.step = step, .length = line->length, .text = line->text};
    enqueue(box, added, vital);
    return TH_OK;
}

th_status outbox_post(outbox *box, row *line, bool vital, th_error *error)
{
    return post(box, line, 0, vital, error);
}

th_status outbox_post_metrics(outbox *box, const th_metrics *metrics, th_error *error)
{
    row line = {0};
    row_add(&line, "{\"event\": \"metrics\", \"time\": %.3f, ", clock_since_1970());
    row_add_metrics(&line, metrics);
    row_add(&line, "}");
    return post(box, &line, metrics->step, false, error);
}

th_status outbox_finish(outbox *box, th_error *error)
{
    bool in_time = stop_courier(box, box->final_wait);
    losses lost = box->lost;
    for (const letter *each = box->first; each; each = each->next)
        count_loss(&lost, each->step);
    if (in_time && box->status == TH_OK && lost.rows + lost.others == 0)
        return TH_OK;

    if (!in_time)
        th_error_set(error, "did not finish within final_wait, %g s%s%s", box->final_wait,
                     *box->error.message ? ": " : "", box->error.message);
    else
        th_error_set(error, "%s", box->status ? box->error.message : "its buffer was full");
    if (lost.rows)
        th_error_set(
            error, "%s; dropped %" PRId64 " row%s of metrics, from step %" PRId64 " to %" PRId64,
            error->message, lost.rows, lost.rows == 1 ? "" : "s", lost.first_step, lost.last_step);
    if (lost.others)
        th_error_set(error, "%s; dropped %" PRId64 " other line%s", error->message, lost.others,
                     lost.others == 1 ? "" : "s");
    return TH_FAILED;
}

size_t outbox_peek(outbox *box, const letter **letters, size_t most)
{
    size_t count = 0;
    pthread_mutex_lock(&box->lock);
    while (!box->first && !box->closing)
        pthread_cond_wait(&box->changed, &box->lock);
    for (const letter *each = box->first; each && count < most; each = each->next)
        letters[count++] = each;
    pthread_mutex_unlock(&box->lock);
    return count;
}

bool outbox_pause(outbox *box, double seconds)
{
    const struct timespec deadline = clock_timespec(clock_now() + seconds);
    pthread_mutex_lock(&box->lock);
    bool was_closing = box->closing;
    while (box->closing == was_closing && !box->cancelled && wait_until(box, &deadline))
        continue;
    pthread_mutex_unlock(&box->lock);
    return !box->cancelled;
}
