/* A thread of its own waits for the signals, and all others block them. A handler would not do:
 * any handler that interrupts oneDNN 2.6's sgemm, even an empty one, can corrupt the heap.
 */
#include "base/stop.h"

#include "base/status.h"
#include "base/stderr.h"
#include "base/text.h"
#include "base/thread.h"

#include <internal/clock.h>

/* A supervisor may pass on the Ctrl-C that its whole group got: that is not a second one. */
#define ECHO_SECONDS 0.2

static const struct {
    int number;
    const char *name;
} signals[] = {{SIGTERM, "SIGTERM"}, {SIGINT, "SIGINT"}, {SIGHUP, "SIGHUP"}, {SIGUSR1, "SIGUSR1"}};

#define REQUEST_NAME "trainhost stop"

static sigset_t awaited;
static _Atomic bool deferred;
static _Atomic int received;
static _Atomic bool requested;
static _Atomic double progress_time;
static _Atomic bool computing;

static void leave(const char *text)
{
    stderr_exit(text, EXIT_RESUMABLE);
}

static void *await_signals(void *unused)
{
    double first_interrupt = 0;
    for (int number; sigwait(&awaited, &number) == 0;) {
        if (!deferred)
            leave(STOPPED_EARLY "\n");
        received = number;
        stderr_stop_waiting();
        if (number == SIGINT && first_interrupt == 0)
            first_interrupt = clock_now();
        else if (number == SIGINT && clock_now() - first_interrupt > ECHO_SECONDS)
            leave(
                "\nstopped without waiting; the same command resumes from the last stored step\n");
    }
    return unused;
}

sigset_t stop_signals(void)
{
    sigset_t all;
    sigemptyset(&all);
    for (size_t i = 0; i < TH_COUNT(signals); i++) {
        struct sigaction before;
        sigaction(signals[i].number, NULL, &before);
        if (signals[i].number != SIGHUP || before.sa_handler != SIG_IGN) /* nohup */
            sigaddset(&all, signals[i].number);
    }
    return all;
}

th_status stop_catch_signals(th_error *error)
{
    stderr_open();
    awaited = stop_signals();
    pthread_sigmask(SIG_BLOCK, &awaited, NULL);
    pthread_t waiter;
    TH_TRY(thread_start(&waiter, "signals", await_signals, NULL, error));
    pthread_detach(waiter);
    return TH_OK;
}

void stop_defer_signals(void)
{
    deferred = true;
}

void stop_request(void)
{
    requested = true;
}

const char *stop_signal(void)
{
    for (size_t i = 0; i < TH_COUNT(signals); i++)
        if (signals[i].number == received)
            return signals[i].name;
    return requested ? REQUEST_NAME : NULL;
}

bool stop_names_signal(const char *text)
{
    for (size_t i = 0; i < TH_COUNT(signals); i++)
        if (text_after(text, signals[i].name))
            return true;
    return text_after(text, REQUEST_NAME);
}

void stop_note_progress(void)
{
    progress_time = clock_now();
}

void stop_note_computing(bool is_computing)
{
    stop_note_progress();
    computing = is_computing;
}

double stop_progress_time(void)
{
    return computing ? clock_now() : progress_time;
}
