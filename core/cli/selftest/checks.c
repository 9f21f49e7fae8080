/* Runs checks, and reports how each ended. */
#include "base/message.h"
#include "base/status.h"
#include "selftest.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK_SECONDS 300

enum ending {
    PASSED,
    FAILED,
    SKIPPED,
    ENDINGS
};

/* Shared by the suite's process and the one that watches it. */
static struct report {
    phrase running;
    int counts[ENDINGS];
    th_error misreading; /* of an option, which has ended the process */
    bool returned;
    th_status status;
    th_error error;
} * report;

th_error check_error;
static jmp_buf escape;
static enum ending ending;
static th_error cause;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pool memory_kept;

void *kept(void *memory)
{
    pthread_mutex_lock(&lock);
    pool_keep(&memory_kept, memory);
    pthread_mutex_unlock(&lock);
    return memory;
}

__attribute__((noreturn)) static void leave(enum ending how, const char *why)
{
    ending = how;
    th_error_set(&cause, ": %s", why);
    longjmp(escape, 1);
}

void check_fail(const char *format, ...)
{
    va_list list;
    va_start(list, format);
    const char *why = kept(text_format_list(format, list));
    va_end(list);
    leave(FAILED, why);
}

void check_skip(const char *reason)
{
    leave(SKIPPED, reason);
}

void require_ok(th_status status)
{
    require(status == TH_OK, "%s",
            *check_error.message ? check_error.message : "it failed without a message");
}

static phrase spoken(const char *name, size_t bytes)
{
    phrase words;
    snprintf(words.text, sizeof words.text, "%.*s", (int)bytes, name);
    for (char *at = words.text; (at = strchr(at, '_'));)
        *at = ' ';
    return words;
}

static bool is_left_out(const char *words)
{
    const char *list = tested.given->flags[FLAG_SKIP];
    while (list && *(list += strspn(list, ", "))) {
        size_t bytes = strcspn(list, ",");
        if (text_equal(spoken(list, bytes).text, words))
            return true;
        list += bytes;
    }
    return false;
}

static void record(enum ending how, const char *why)
{
    static const char *const labels[] = {"ok", "FAILED", "skip"};
    report->counts[how]++;
    message_result("%-6s %s%s", labels[how], report->running.text, why);
    fflush(stdout);
    *report->running.text = 0;
}

static void run_check(const check *one)
{
    report->running = spoken(one->name, strlen(one->name));
    ending = PASSED;
    *cause.message = *check_error.message = 0;
    alarm(CHECK_SECONDS);
    if (setjmp(escape) == 0) {
        if (is_left_out(report->running.text))
            check_skip("--skip");
        one->run();
    }
    alarm(0);
    record(ending, cause.message);
}

bool checks_run(const check *checks, size_t count)
{
    int failed = report->counts[FAILED];
    for (size_t i = 0; i < count; i++)
        run_check(&checks[i]);
    return report->counts[FAILED] == failed;
}

static void note_misreading(const char *message)
{
    th_error_set(&report->misreading, "%s", message);
}

__attribute__((noreturn)) static void run_as_child(th_status (*suite)(th_error *error))
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    options_on_misreading = note_misreading;
    report->status = suite(&report->error);
    report->returned = true;
    if (report->counts[FAILED]) /* a check that fails leaves things open */
        _exit(EXIT_DONE);
    workspace_close(tested.space);
    pool_free(&memory_kept);
    exit(EXIT_DONE);
}

static void record_death(int how)
{
    if (!*report->running.text)
        report->running = (phrase){"outside the checks"};
    if (*report->misreading.message)
        th_error_set(&cause, ": %s", report->misreading.message);
    else if (WIFSIGNALED(how) && WTERMSIG(how) == SIGALRM)
        th_error_set(&cause, ": it did not return within %d s", CHECK_SECONDS);
    else if (WIFSIGNALED(how))
        th_error_set(&cause, ": it crashed (%s)", strsignal(WTERMSIG(how)));
    else
        th_error_set(&cause, ": it ended the process with status %d; return a code instead",
                     WEXITSTATUS(how));
    record(FAILED, cause.message);
}

static th_status conclude(int how, th_error *error)
{
    const int *counts = report->counts;
    if (!report->returned || how != 0)
        record_death(how);
    if (report->status != TH_OK)
        return th_fail(error, report->status, "%s", report->error.message);
    message_result("%d passed, %d failed, %d skipped", counts[PASSED], counts[FAILED],
                   counts[SKIPPED]);
    *error->message = 0;
    return counts[FAILED] ? TH_FAILED : TH_OK;
}

th_status checks_isolate(th_status (*suite)(th_error *error), th_error *error)
{
    report = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (report == MAP_FAILED)
        return th_fail(error, TH_NO_MEMORY, "no memory for the report");
    fflush(stdout);
    signal(SIGCHLD, SIG_DFL);
    int how = 0;
    pid_t child = fork();
    if (child == 0)
        run_as_child(suite);
    th_status status = child > 0 && waitpid(child, &how, 0) == child
                           ? conclude(how, error)
                           : th_fail(error, TH_FAILED, "cannot run the suite: %s", strerror(errno));
    munmap(report, sizeof *report);
    return status;
}
