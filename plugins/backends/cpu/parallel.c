/* A loop ends when its tasks have, not when all threads have come by. So a thread that another
 * process has displaced holds nothing up unless it is in the middle of a task. */
#include "parallel.h"

#include <internal/clock.h>
#include <internal/thread.h>
#include <limits.h>
#include <linux/futex.h>
#include <omp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Waking a thread takes as long as a small loop, so it polls for a while before it sleeps.
 * Meanwhile it offers its core to others, and sleeps at once if someone has had a use for it. */
#define POLL_SECONDS 10e-3
#define DISPLACED_SECONDS 0.5e-3

#define CACHE_LINE 64

/* A count for whose change threads wait. */
typedef struct counter {
    _Alignas(CACHE_LINE) _Atomic uint32_t value;
    _Atomic int sleepers;
} counter;

typedef struct worker {
    workers *team;
    int number;
    pthread_t thread;
} worker;

struct workers {
    counter begun, ended; /* loops */

    /* Of the current loop, which cannot end while a thread holds one of its tasks. */
    _Alignas(CACHE_LINE) _Atomic int64_t unclaimed; /* it goes on falling below 0 */
    _Atomic int64_t unfinished;
    int64_t tasks;
    void (*work)(void *context, int64_t task, int thread);
    void *context;

    _Atomic bool is_stopping;
    int count;
    worker others[];
};

static void advance(counter *changed)
{
    changed->value++;
    if (changed->sleepers)
        syscall(SYS_futex, &changed->value, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void await_change(counter *watched, uint32_t known)
{
    const double end = clock_now() + POLL_SECONDS;
    for (double now = clock_now(), before = now;
         watched->value == known && now < end && now - before < DISPLACED_SECONDS;
         before = now, now = clock_now())
        sched_yield();
    while (watched->value == known) {
        watched->sleepers++;
        syscall(SYS_futex, &watched->value, FUTEX_WAIT_PRIVATE, known, NULL);
        watched->sleepers--;
    }
}

static void take_tasks(workers *team, int thread)
{
    int64_t done = 0;
    for (int64_t left; (left = team->unclaimed--) > 0; done++)
        team->work(team->context, team->tasks - left, thread);
    if (done && atomic_fetch_sub(&team->unfinished, done) == done)
        advance(&team->ended);
}

static void *serve(void *user)
{
    const worker *self = user;
    workers *team = self->team;
    omp_set_num_threads(1);
    for (uint32_t loop = team->begun.value; !team->is_stopping; loop = team->begun.value) {
        take_tasks(team, self->number);
        await_change(&team->begun, loop);
    }
    return NULL;
}

workers *workers_start(int threads)
{
    workers *team;
    if (posix_memalign((void **)&team, CACHE_LINE, sizeof *team + threads * sizeof(worker)) != 0)
        return NULL;
    *team = (workers){0};
    for (; team->count < threads - 1; team->count++) {
        worker *next = &team->others[team->count];
        *next = (worker){.team = team, .number = team->count + 1};
        if (thread_create_deaf(&next->thread, serve, next) != 0)
            break;
        pthread_setname_np(next->thread, "compute");
    }
    return team;
}

void workers_stop(workers *team)
{
    if (!team)
        return;
    team->is_stopping = true;
    advance(&team->begun);
    for (int i = 0; i < team->count; i++)
        pthread_join(team->others[i].thread, NULL);
    free(team);
}

static void share_out(workers *team)
{
    const uint32_t ended = team->ended.value;
    team->unfinished = team->tasks;
    team->unclaimed = team->tasks;
    advance(&team->begun);
    take_tasks(team, 0);
    await_change(&team->ended, ended);
}

void parallel_for(workers *team, int64_t tasks,
                  void (*work)(void *context, int64_t task, int thread), void *context)
{
    const int before = omp_get_max_threads();
    omp_set_num_threads(1);
    if (team && team->count && tasks > 1) {
        team->tasks = tasks;
        team->work = work;
        team->context = context;
        share_out(team);
    } else {
        for (int64_t task = 0; task < tasks; task++)
            work(context, task, 0);
    }
    omp_set_num_threads(before);
}
