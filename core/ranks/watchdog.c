#include "ranks/watchdog.h"

#include "base/stderr.h"
#include "base/text.h"
#include "base/thread.h"

#include <internal/clock.h>
#include <math.h>
#include <semaphore.h>
#include <stdbool.h>

#define PATROL_SECONDS 0.1

static struct watch {
    double deadline;
    int exit_status;
    const char *complaint;
    watchdog_patrol patrol;
    const void *user;
    double grace;

    pthread_t thread;
    bool started;
    sem_t in_time;
} dog;

static void *watch(void *unused)
{
    while (clock_now() < dog.deadline) {
        const struct timespec until = clock_timespec(clock_now() + PATROL_SECONDS);
        if (sem_clockwait(&dog.in_time, CLOCK_MONOTONIC, &until) == 0)
            return unused;
        const char *finding = dog.patrol ? dog.patrol(dog.user) : NULL;
        if (finding) {
            dog.complaint = finding;
            dog.deadline = fmin(dog.deadline, clock_now() + dog.grace);
        }
    }
    stderr_exit(text_format("error: %s\n", dog.complaint), dog.exit_status);
}

void watchdog_start_patrol(double seconds, int exit_status, const char *complaint,
                           watchdog_patrol patrol, const void *user, double grace)
{
    dog =
        (struct watch){clock_now() + seconds, exit_status, complaint, patrol, user, .grace = grace};
    sem_init(&dog.in_time, 0, 0);
    th_error ignored; /* the call may well return without it */
    dog.started = thread_start(&dog.thread, "watchdog", watch, NULL, &ignored) == TH_OK;
}

void watchdog_start(double seconds, int exit_status, const char *complaint)
{
    watchdog_start_patrol(seconds, exit_status, complaint, NULL, NULL, 0);
}

void watchdog_stop(void)
{
    sem_post(&dog.in_time);
    if (dog.started)
        pthread_join(dog.thread, NULL);
    sem_destroy(&dog.in_time);
}
