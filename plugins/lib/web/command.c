#include "command.h"

#include <errno.h>
#include <fcntl.h>
#include <internal/clock.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_LIMIT (64 << 10)
#define NOT_FOUND_STATUS 127 /* of sh and env */

/* In a process group of its own, so that its children can be ended with it. Returns an errno. */
static int start(const char *const *arguments, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    int failure =
        posix_spawnp(child, *arguments, &actions, &attributes, (char **)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* Reads until the child has exited. What it leaves running may hold the pipe open for longer. */
static th_status watch(const web_call *call, pid_t child, int input, char *output, int *outcome)
{
    double timeout = call->request->timeout;
    double started = clock_now();
    struct pollfd watched = {.fd = input, .events = POLLIN};
    size_t bytes = 0;
    for (bool exited = false;;) {
        if (poll(&watched, 1, exited ? 0 : 10) > 0) {
            ssize_t got = read(input, output + bytes, OUTPUT_LIMIT - bytes);
            bytes += got > 0 ? got : 0;
            watched.fd = got > 0 ? input : -1;
        } else if (exited) {
            return TH_OK;
        } else {
            exited = waitpid(child, outcome, WNOHANG) != 0;
        }
        if (!exited && timeout > 0 && clock_now() - started > timeout) {
            kill(-child, SIGKILL);
            waitpid(child, NULL, 0);
            return th_fail(call->error, TH_RETRY, "did not finish in %g s", timeout);
        }
    }
}

th_status web_run_command(const web_call *call, const char *const *arguments, const char **output)
{
    char *text = web_allocate(call->arena, OUTPUT_LIMIT + 1);
    TH_TRY(web_arena_check(call->arena, call->error));
    *output = text;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return th_fail(call->error, TH_RETRY, "cannot start: %s", strerror(errno));
    pid_t child;
    int outcome = 0;
    int failure = start(arguments, ends[1], &child);
    close(ends[1]);
    th_status status = failure
                           ? th_fail(call->error, TH_FAILED, "cannot start: %s", strerror(failure))
                           : watch(call, child, ends[0], text, &outcome);
    close(ends[0]);
    if (status == TH_OK && WIFEXITED(outcome) && WEXITSTATUS(outcome) == NOT_FOUND_STATUS)
        return th_fail(call->error, TH_DENIED, "is not installed, or not on the PATH");
    if (status == TH_OK && outcome != 0)
        return th_fail(call->error, TH_DENIED, "failed with status %d; run it to see why",
                       WIFEXITED(outcome) ? WEXITSTATUS(outcome) : 128 + WTERMSIG(outcome));
    return status;
}
