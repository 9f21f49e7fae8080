#include "runs/sweep.h"

#include "base/message.h"
#include "base/status.h"
#include "base/stop.h"
#include "base/thread.h"
#include "train/start.h"

#include <errno.h>
#include <internal/clock.h>
#include <limits.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_SECONDS 0.02
#define PASS_SECONDS 1.0 /* between two looks at the runs that others have */

typedef struct trial {
    run_record *run;
    const text_list *command;
    int64_t attempt;       /* the last that is claimed */
    json_t *beat_at_first; /* before this sweep trained anything */
    bool is_settled;
} trial;

typedef struct sweep {
    trial *trials;
    size_t count;
    int worst;
} sweep;

/* The claims first, so that the beat is no older than they are. */
static th_status look(trial *one, th_error *error)
{
    run_watch *watch = &one->run->watch;
    const int64_t before = one->attempt;
    TH_TRY(attempt_find_highest(watch->stores, watch->folder, &one->attempt, error));
    TH_TRY(watch_look(watch, error));
    if (one->attempt != before)
        watch->changed_at = clock_now();
    return TH_OK;
}

static th_status look_first(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    trial *one = (trial *)user + index;
    TH_TRY(look(one, error));
    one->beat_at_first = json_incref(one->run->watch.beat);
    return TH_OK;
}

/* A start that has its claim and no beat yet gets as long as a silent one. */
static bool is_taken(const trial *one)
{
    const run_watch *watch = &one->run->watch;
    const double beating = watch->beat ? json_member_number(watch->beat, "attempt") : 0;
    return (beating != (double)one->attempt || beat_may_live(watch->beat)) &&
           watch_silence(watch) < SILENCE_SECONDS;
}

/* What ended before this sweep began gets a start, as the settings may have changed since. */
static bool has_ended_elsewhere(const trial *one)
{
    const json_t *beat = one->run->watch.beat;
    return !json_equal(beat, one->beat_at_first) &&
           (beat_has_state(beat, FINISHED) || beat_has_state(beat, FAILED) ||
            json_is_true(json_object_get(beat, ASKED_KEY)));
}

/* The list and its first item are the caller's to free. */
static char **environment_after(int64_t last)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **all = memory_new((count + 2) * sizeof *all);
    all[0] = text_format(AFTER_ATTEMPT_VARIABLE "=%lld", (long long)last);
    memcpy(all + 1, environ, count * sizeof *all);
    return all;
}

/* The child keeps the signals blocked until it can take them, and saves if the sweep is killed. */
static pid_t launch(const char *binary, const trial *one)
{
    char **environment = environment_after(one->attempt);
    const pid_t parent = getpid(), child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        if (getppid() == parent)
            execve(binary, one->command->items, environment);
        _exit(EXIT_FAILED);
    }
    free(environment[0]);
    free(environment);
    return child;
}

static th_status train(const trial *one, int *exit_status, th_error *error)
{
    char binary[PATH_MAX] = "";
    signal(SIGCHLD, SIG_DFL);
    const pid_t child =
        readlink("/proc/self/exe", binary, sizeof binary - 1) < 0 ? -1 : launch(binary, one);
    if (child < 0)
        return th_fail(error, TH_FAILED, "cannot start a run: %s", strerror(errno));
    int ending = 0;
    for (bool is_told = false; waitpid(child, &ending, WNOHANG) == 0; clock_sleep(POLL_SECONDS))
        if (stop_signal() && !is_told)
            is_told = kill(child, SIGTERM) == 0;
    if (WIFSIGNALED(ending))
        message_error("%s: got signal %d (%s)", one->run->folder, WTERMSIG(ending),
                      strsignal(WTERMSIG(ending)));
    *exit_status = WIFEXITED(ending) ? WEXITSTATUS(ending) : 128 + WTERMSIG(ending);
    return TH_OK;
}

/* A start that a later one took over has not failed: the run goes on elsewhere. */
static th_status take_turn(sweep *all, trial *one, th_error *error)
{
    message_info("sweep: run %zu of %zu, %s", (size_t)(one - all->trials) + 1, all->count,
                 one->run->name);
    const int64_t own = one->attempt + 1;
    int exit_status = EXIT_FAILED;
    TH_TRY(train(one, &exit_status, error));
    if (exit_status == EXIT_FAILED)
        TH_TRY(look(one, error));
    one->is_settled = exit_status != EXIT_TAKEN && one->attempt <= own;
    if (!one->is_settled || exit_status == EXIT_DONE || exit_status == EXIT_BELOW_TARGET)
        return TH_OK;
    const int verdict = exit_status > EXIT_USAGE ? EXIT_RESUMABLE : exit_status;
    all->worst = all->worst ? MIN(all->worst, verdict) : verdict;
    return TH_OK;
}

/* `*open` counts the runs to come back to. */
static th_status pass(sweep *all, size_t *open, th_error *error)
{
    *open = 0;
    for (trial *one = all->trials; one < all->trials + all->count && !stop_signal(); one++) {
        if (one->is_settled)
            continue;
        TH_TRY(look(one, error));
        if (!is_taken(one) && has_ended_elsewhere(one))
            one->is_settled = true;
        else if (!is_taken(one))
            TH_TRY(take_turn(all, one, error));
        *open += !one->is_settled;
    }
    if (stop_signal())
        return th_fail(error, STATUS_STOPPED,
                       "the sweep is stopped by %s; the same command resumes", stop_signal());
    return TH_OK;
}

static th_status settle_all(sweep *all, th_error *error)
{
    const run_record *first = all->trials->run;
    TH_TRY(thread_run_tasks(storage_parallel_objects(first->watch.stores, first->folder),
                            (int64_t)all->count, look_first, all->trials, error));
    stop_defer_signals();
    for (size_t open, told = 0;; told = open, clock_sleep(PASS_SECONDS)) {
        TH_TRY(pass(all, &open, error));
        if (!open)
            return TH_OK;
        if (open != told)
            message_info("sweep: waiting for %zu run%s that may be running elsewhere", open,
                         open == 1 ? "" : "s");
    }
}

th_status sweep_train(run_records *runs, const text_list *commands, int *worst, th_error *error)
{
    sweep all = {.trials = memory_new(runs->count * sizeof(trial)), .count = runs->count};
    for (size_t i = 0; i < all.count; i++)
        all.trials[i] = (trial){.run = &runs->items[i], .command = &commands[i]};
    th_status status = settle_all(&all, error);
    for (size_t i = 0; i < all.count; i++)
        json_decref(all.trials[i].beat_at_first);
    free(all.trials);
    *worst = all.worst;
    return status;
}
