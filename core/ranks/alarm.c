#include "ranks/alarm.h"

#include "base/stop.h"
#include "base/thread.h"

#include <internal/clock.h>
#include <semaphore.h>

#define POLL_SECONDS 0.1
#define LOSS_MARK '\a' /* before the cause, as it travels */

static struct {
    const channel *link; /* NULL unless the thread runs */
    phrase place;
    pthread_t thread;
    sem_t stopped;

    pthread_mutex_t lock;
    _Atomic bool rung; /* the cause is then constant */
    char cause[TH_ALARM_BYTES];
    _Atomic bool lost; /* and so is the loss */
    th_error loss;
} bell = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void ring(const char *first, const char *second)
{
    pthread_mutex_lock(&bell.lock);
    if (!bell.rung)
        snprintf(bell.cause, sizeof bell.cause, "%s%s", first, second);
    bell.rung = true;
    pthread_mutex_unlock(&bell.lock);
}

static void *listen_and_tell(void *unused)
{
    const channel *link = bell.link;
    for (struct timespec until = {0}; sem_clockwait(&bell.stopped, CLOCK_MONOTONIC, &until) != 0;
         until = clock_timespec(clock_now() + POLL_SECONDS)) {
        if (stop_signal())
            ring(stop_signal(), bell.place.text);
        char heard[TH_ALARM_BYTES] = "";
        link->table.alarm(link->instance, bell.rung ? bell.cause : NULL, heard);
        if (*heard == LOSS_MARK)
            alarm_raise_loss(heard + 1);
        else if (*heard)
            ring(heard, "");
        if (bell.lost && link->table.cancel)
            link->table.cancel(link->instance);
    }
    return unused;
}

th_status alarm_start(const channel *link, phrase place, th_error *error)
{
    if (!link->table.alarm)
        return TH_OK;
    bell.link = link;
    bell.place = place;
    sem_init(&bell.stopped, 0, 0);
    th_status status = thread_start(&bell.thread, "alarm", listen_and_tell, NULL, error);
    if (status != TH_OK)
        bell.link = NULL;
    return status;
}

void alarm_stop(void)
{
    if (!bell.link)
        return;
    sem_post(&bell.stopped);
    pthread_join(bell.thread, NULL);
    bell.link = NULL;
}

void alarm_raise(const char *cause)
{
    ring(cause, "");
}

const char *alarm_cause(void)
{
    return bell.rung ? bell.cause + (*bell.cause == LOSS_MARK) : NULL;
}

void alarm_raise_loss(const char *cause)
{
    pthread_mutex_lock(&bell.lock);
    if (!bell.lost)
        th_error_set(&bell.loss, "%s", cause);
    bell.lost = true;
    pthread_mutex_unlock(&bell.lock);
    ring((const char[]){LOSS_MARK, 0}, cause);
}

const char *alarm_loss(void)
{
    return bell.lost ? bell.loss.message : NULL;
}
