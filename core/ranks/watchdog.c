#include "ranks/watchdog.h"

#include "base/thread.h"

#include <errno.h>
#include <internal/clock.h>
#include <semaphore.h>
#include <stdbool.h>
#include <unistd.h>

static struct {
    pthread_t thread;
    bool started;
    sem_t in_time;
    struct timespec deadline;
    int exit_status;
    const char *complaint;
} dog;

static void *watch(void *unused)
{
    while (sem_clockwait(&dog.in_time, CLOCK_MONOTONIC, &dog.deadline) != 0)
        if (errno == ETIMEDOUT) {
            dprintf(STDERR_FILENO, "error: %s\n", dog.complaint);
            _exit(dog.exit_status);
        }
    return unused;
}

void watchdog_start(double seconds, int exit_status, const char *complaint)
{
    sem_init(&dog.in_time, 0, 0);
    dog.deadline = clock_timespec(clock_now() + seconds);
    dog.exit_status = exit_status;
    dog.complaint = complaint;
    th_error ignored; /* the call may well return without it */
    dog.started = thread_start(&dog.thread, "watchdog", watch, NULL, &ignored) == TH_OK;
}

void watchdog_stop(void)
{
    sem_post(&dog.in_time);
    if (dog.started)
        pthread_join(dog.thread, NULL);
    sem_destroy(&dog.in_time);
}
