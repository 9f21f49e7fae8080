#include "ranks/alarm.h"

#include "base/stop.h"
#include "base/thread.h"

#include <internal/clock.h>
#include <semaphore.h>

#define POLL_SECONDS 0.1

static struct {
    const channel *link; /* NULL unless the thread runs */
    phrase place;
    pthread_t thread;
    sem_t stopped;

    pthread_mutex_t lock;
    _Atomic bool rung; /* the cause is then constant */
    char cause[TH_ALARM_BYTES];
} bell = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void ring(const char *cause, const char *place)
{
    pthread_mutex_lock(&bell.lock);
    if (!bell.rung)
        snprintf(bell.cause, sizeof bell.cause, "%s%s", cause, place);
    bell.rung = true;
    pthread_mutex_unlock(&bell.lock);
}

static void *listen_and_tell(void *unused)
{
    for (struct timespec until = {0}; sem_clockwait(&bell.stopped, CLOCK_MONOTONIC, &until) != 0;
         until = clock_timespec(clock_now() + POLL_SECONDS)) {
        if (stop_signal())
            ring(stop_signal(), bell.place.text);
        char heard[TH_ALARM_BYTES] = "";
        bell.link->table.alarm(bell.link->instance, alarm_cause(), heard);
        if (*heard)
            ring(heard, "");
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
    return bell.rung ? bell.cause : NULL;
}
