#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_MILLISECONDS 20

/* The host blocks some signals and ignores others, and libraries leave descriptors open: the
 * program inherits none of that. Returns 0 or an errno. */
static int spawn(pid_t *pid, char *const *arguments, int input)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int failure = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    if (!failure)
        failure = posix_spawnp(pid, arguments[0], &actions, &attributes, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

static void close_input(program *child)
{
    if (child->input >= 0)
        close(child->input);
    child->input = -1;
}

th_status program_start(program *child, char *const *arguments, th_error *error)
{
    *child = (program){.name = arguments[0], .input = -1};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return th_fail(error, TH_FAILED, "cannot make a pipe: %s", strerror(errno));
    child->input = ends[1];
    fcntl(child->input, F_SETFL, O_NONBLOCK);
    int failure = spawn(&child->pid, arguments, ends[0]);
    close(ends[0]);
    if (!failure)
        return TH_OK;
    child->pid = 0;
    int word = (int)strcspn(child->name, " "); /* what follows may be arguments, and secret */
    bool has_more = child->name[word] != 0;
    return th_fail(error, TH_INVALID, "cannot run \"%.*s%s\": %s%s", word, child->name,
                   has_more ? " ..." : "", strerror(failure),
                   has_more ? "; there is no shell, so put a comma before each argument" : "");
}

th_status program_write(program *child, const char *text, size_t bytes,
                        const atomic_bool *cancelled, th_error *error)
{
    while (bytes > 0) {
        if (*cancelled)
            return th_fail(error, TH_FAILED, "%s does not read its input", child->name);
        ssize_t written = write(child->input, text, bytes);
        if (written >= 0) {
            text += written;
            bytes -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = child->input, .events = POLLOUT}, 1, POLL_MILLISECONDS);
        } else {
            TH_TRY(program_wait(child, cancelled, error));
            return th_fail(error, TH_FAILED, "%s has ended before its input did", child->name);
        }
    }
    return TH_OK;
}

th_status program_wait(program *child, const atomic_bool *cancelled, th_error *error)
{
    close_input(child);
    int result = 0; /* it stays so where SIGCHLD is ignored, and the status is lost */
    while (waitpid(child->pid, &result, WNOHANG) == 0) {
        if (*cancelled)
            return th_fail(error, TH_FAILED, "%s is still running", child->name);
        poll(NULL, 0, POLL_MILLISECONDS);
    }
    child->pid = 0;
    if (WIFSIGNALED(result))
        return th_fail(error, TH_FAILED, "%s was ended by signal %d", child->name,
                       WTERMSIG(result));
    if (WEXITSTATUS(result) != 0)
        return th_fail(error, TH_FAILED, "%s has ended with status %d", child->name,
                       WEXITSTATUS(result));
    return TH_OK;
}

void program_kill(program *child)
{
    close_input(child);
    if (child->pid <= 0)
        return;
    kill(-child->pid, SIGKILL);
    waitpid(child->pid, NULL, 0);
    child->pid = 0;
}
