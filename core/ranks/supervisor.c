#include "ranks/supervisor.h"

#include "base/nonce.h"
#include "base/status.h"
#include "base/stop.h"
#include "plugin/defaults.h"

#include <errno.h>
#include <fcntl.h>
#include <internal/clock.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SUPERVISOR_VARIABLE "TRAINHOST_SUPERVISOR" /* its process id */
#define NEWS_SIGNAL SIGRTMIN                       /* carries an exit status, or GREETING */
#define GREETING (-1)
#define MOST_TEARDOWN_SECONDS 30.0 /* for the launcher, once the result is known */
#define ENDING_SIGNAL SIGHUP       /* has the launcher kill the ranks, and clean up after them */
#define LAUNCHER "mpirun"

/* The user's own values win. */
static const char *const launcher_settings[][2] = {
    {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
    {"OMPI_MCA_ras", "^slurm,gridengine,tm,lsf"}, /* this machine, whatever allocation it is in */
    {"OMPI_MCA_plm", "isolated"},
    {"OMPI_MCA_oob_tcp_if_include", "lo"},
    {"OMPI_MCA_pml", "ob1"}, /* shared memory, without probing for networks */
    {"OMPI_MCA_btl", "self,vader"},
    {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
};

typedef struct watch {
    pid_t launcher;
    struct timespec teardown;
    pid_t leader;    /* 0 until it has greeted */
    int exit_status; /* -1 until it is known */
    bool called_off; /* before the leader greeted */
} watch;

static text_list launcher_words(int count, const char *program, char *const *words)
{
    text_list all = {0};
    const char *const own[] = {LAUNCHER, "--oversubscribe", "--bind-to", "none", "--stdin", "none",
                               "-n"};
    for (size_t i = 0; i < TH_COUNT(own); i++)
        *list_add(&all) = text_copy(own[i]);
    *list_add(&all) = text_format("%d", count);
    *list_add(&all) = text_copy(program);
    while (*++words)
        *list_add(&all) = text_copy(*words);
    *list_add(&all) = NULL;
    return all;
}

/* The launcher makes and removes this folder. Its usual one is shared, and a run that ends may
 * remove that under one that starts. */
static void choose_scratch_folder(void)
{
    const char *const places[] = {getenv("OMPI_MCA_orte_tmpdir_base"), getenv("TMPDIR"), "/tmp",
                                  "/dev/shm"};
    for (size_t i = 0; i < TH_COUNT(places); i++)
        if (places[i] && access(places[i], W_OK | X_OK) == 0) {
            char *folder = text_format("%s/trainhost-%.12s", places[i], nonce_new().text);
            setenv("OMPI_MCA_orte_top_session_dir", folder, 0);
            free(folder);
        }
}

/* In a group of its own, with SIGTERM and SIGINT blocked, the launcher sits out a signal that is
 * sent to the terminal's group or to all processes of the job. */
static void become_launcher(char *const *words, pid_t supervisor)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGINT);
    signal(ENDING_SIGNAL, SIG_DFL);
    signal(SIGUSR1, SIG_IGN); /* until it has its own handler */
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    signal(SIGTTOU, SIG_IGN); /* it writes to the terminal from the background */
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, ENDING_SIGNAL);
    for (size_t i = 0; i < TH_COUNT(launcher_settings); i++)
        setenv(launcher_settings[i][0], launcher_settings[i][1], 0);
    choose_scratch_folder();
    setenv(SUPERVISOR_VARIABLE, text_format("%d", supervisor), 1);
    if (getppid() == supervisor)
        execvp(words[0], words);
    dprintf(STDERR_FILENO, "error: -n needs " LAUNCHER " on the PATH (%s); install %s\n",
            strerror(errno), default_packages(TH_KIND_COLLECTIVE, DEFAULT_COLLECTIVE));
    _exit(EXIT_USAGE);
}

static void take_news(watch *ranks, const siginfo_t *news)
{
    if (news->si_value.sival_int == GREETING)
        ranks->leader = news->si_pid;
    else
        ranks->exit_status = news->si_value.sival_int;
}

/* The kernel hands over other signals first, also those that came later. */
static void take_waiting_news(watch *ranks)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, NEWS_SIGNAL);
    for (siginfo_t news; sigtimedwait(&only, &news, &(struct timespec){0}) > 0;)
        take_news(ranks, &news);
}

static bool is_over(const watch *ranks)
{
    return ranks->exit_status >= 0 || ranks->called_off;
}

static void pass_stop_on(watch *ranks, int number)
{
    take_waiting_news(ranks);
    if (is_over(ranks))
        return;
    ranks->called_off = !ranks->leader;
    if (ranks->leader)
        kill(ranks->leader, number);
    else
        kill(ranks->launcher, ENDING_SIGNAL);
}

static th_status await_launcher(watch *ranks, const sigset_t *awaited, th_error *error)
{
    int ending;
    while (waitpid(ranks->launcher, &ending, WNOHANG) == 0) {
        siginfo_t news;
        int number = sigtimedwait(awaited, &news, is_over(ranks) ? &ranks->teardown : NULL);
        if (number < 0 && errno == EAGAIN)
            kill(ranks->launcher, SIGKILL);
        else if (number == NEWS_SIGNAL)
            take_news(ranks, &news);
        else if (number > 0 && number != SIGCHLD)
            pass_stop_on(ranks, number);
    }
    take_waiting_news(ranks);
    error->message[0] = 0;
    if (ranks->exit_status >= 0)
        return STATUS_PASSED_ON + ranks->exit_status;
    if (ranks->called_off)
        return th_fail(error, STATUS_STOPPED, STOPPED_EARLY);
    int status = WIFEXITED(ending) ? WEXITSTATUS(ending) : 128 + WTERMSIG(ending);
    if (status > 128)
        th_error_set(error, "%s got signal %d (%s); the same command resumes",
                     WIFEXITED(ending) ? "a rank" : LAUNCHER, status - 128,
                     strsignal(status - 128));
    else if (status == 0)
        return th_fail(error, TH_FAILED, LAUNCHER " has ended, but the ranks have not reported");
    return STATUS_PASSED_ON + status;
}

th_status supervisor_run(registry *plugins, int count, double timeout, char *const *words,
                         th_error *error)
{
    const plugin *collective; /* its lack is said once, not by each rank */
    TH_TRY(registry_load(plugins, TH_KIND_COLLECTIVE, DEFAULT_COLLECTIVE, &collective, error));
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return th_fail(error, TH_FAILED, "/proc/self/exe: %s", strerror(errno));

    sigset_t awaited = stop_signals();
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, NEWS_SIGNAL);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    text_list command = launcher_words(count, program, words);
    pid_t self = getpid();
    watch ranks = {.launcher = fork(),
                   .teardown = clock_timespec(MIN(timeout, MOST_TEARDOWN_SECONDS)),
                   .exit_status = -1};
    if (ranks.launcher == 0)
        become_launcher(command.items, self);
    th_status status =
        ranks.launcher < 0
            ? th_fail(error, TH_FAILED, "cannot start " LAUNCHER ": %s", strerror(errno))
            : await_launcher(&ranks, &awaited, error);
    text_list_free(&command);
    return status;
}

static pid_t find_supervisor(void)
{
    const char *text = getenv(SUPERVISOR_VARIABLE);
    return text ? (pid_t)MAX(strtol(text, NULL, 10), 0) : 0;
}

static void tell_supervisor(int news)
{
    if (find_supervisor())
        sigqueue(find_supervisor(), NEWS_SIGNAL, (union sigval){.sival_int = news});
}

/* Through the launcher's pipe a logger would not know that it may draw a progress bar. */
static void borrow_terminal(pid_t supervisor)
{
    char *path = text_format("/proc/%d/fd/%d", supervisor, STDERR_FILENO);
    struct stat about;
    int device =
        stat(path, &about) == 0 && S_ISCHR(about.st_mode) ? open(path, O_WRONLY | O_NOCTTY) : -1;
    free(path);
    if (device < 0)
        return;
    dup2(device, STDERR_FILENO);
    close(device);
}

void supervisor_follow(void)
{
    if (!find_supervisor())
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    borrow_terminal(find_supervisor());
}

void supervisor_greet(bool is_leader)
{
    if (is_leader)
        tell_supervisor(GREETING);
}

int supervisor_report(int exit_status, bool is_leader)
{
    if (is_leader)
        tell_supervisor(exit_status);
    return find_supervisor() ? EXIT_DONE : exit_status;
}
