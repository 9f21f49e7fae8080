#include "train/stopping.h"

#include "base/message.h"
#include "base/status.h"
#include "base/stderr.h"
#include "base/stop.h"
#include "base/thread.h"
#include "ranks/alarm.h"

#include <internal/clock.h>
#include <semaphore.h>

#define POLL_SECONDS 0.05

static struct {
    double timeout;
    bool is_watching;
    pthread_t thread;
    sem_t ended;
} watch;

/* The name of a signal that has come to any rank, or NULL. */
static const char *request(void)
{
    const char *heard = alarm_cause();
    return stop_signal() ? stop_signal() : heard && stop_names_signal(heard) ? heard : NULL;
}

/* False once the watch has ended. */
static bool pause_briefly(void)
{
    const struct timespec until = clock_timespec(clock_now() + POLL_SECONDS);
    return sem_clockwait(&watch.ended, CLOCK_MONOTONIC, &until) != 0;
}

static void say_once(void)
{
    message_info("%s: saving, and then stopping", request());
}

void stopping_acknowledge(void)
{
    static pthread_once_t said = PTHREAD_ONCE_INIT;
    if (request())
        pthread_once(&said, say_once);
}

/* On a thread of its own, since a logger may be stuck while it holds the messages' lock. */
static void *acknowledge(void *unused)
{
    stopping_acknowledge();
    return unused;
}

static void *keep_watch(void *unused)
{
    while (!request())
        if (!pause_briefly())
            return unused;
    stderr_stop_waiting();
    if (!team_is_leader())
        return unused;
    stop_note_progress();
    pthread_t speaker;
    th_error ignored;
    bool speaks = thread_start(&speaker, "stopping", acknowledge, NULL, &ignored) == TH_OK;
    while (pause_briefly())
        if (clock_now() - stop_progress_time() > watch.timeout)
            stderr_exit(text_format("error: stopping has made no progress for %g s ([run] "
                                    "stop_timeout); the same command resumes from the last stored "
                                    "step\n",
                                    watch.timeout),
                        EXIT_RESUMABLE);
    if (speaks)
        pthread_join(speaker, NULL);
    return unused;
}

th_status stopping_begin(double timeout, th_error *error)
{
    watch.timeout = timeout;
    sem_init(&watch.ended, 0, 0);
    TH_TRY(thread_start(&watch.thread, "stop", keep_watch, NULL, error));
    watch.is_watching = true;
    stop_defer_signals();
    return TH_OK;
}

void stopping_end(void)
{
    if (!watch.is_watching)
        return;
    watch.is_watching = false;
    sem_post(&watch.ended);
    pthread_join(watch.thread, NULL);
}
