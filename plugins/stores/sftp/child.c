#include "child.h"

#include <errno.h>
#include <fcntl.h>
#include <internal/thread.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum end {
    OURS,
    THEIRS,
};

struct child_process {
    const char *const *arguments;
    int data[2];   /* by enum end */
    int errors[2]; /* likewise */
    pid_t parent;
    pid_t pid;
    volatile int failure; /* an errno; the child shares our memory until it has run the program */
    sem_t spawned;
    pthread_t refresher;
    th_error said;
};

/* Runs in the child, with every signal blocked. */
static _Noreturn void become_program(child_process *child)
{
    setsid();
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != child->parent)
        _exit(EXIT_FAILURE);
    for (int number = 1; number < SIGRTMIN; number++) {
        signal(number, SIG_IGN); /* discards one that came while it was still in our group */
        signal(number, SIG_DFL);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    /* Where our own standard streams are closed, the sockets may have their numbers. */
    int data = fcntl(child->data[THEIRS], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int errors = fcntl(child->errors[THEIRS], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (data >= 0 && errors >= 0 && dup2(data, STDIN_FILENO) >= 0 &&
        dup2(data, STDOUT_FILENO) >= 0 && dup2(errors, STDERR_FILENO) >= 0)
        execvp(child->arguments[0], (char *const *)child->arguments);
    child->failure = errno;
    _exit(EXIT_FAILURE);
}

/* posix_spawn cannot ask for PR_SET_PDEATHSIG, and fork would copy a trainer's page tables. */
static void spawn(child_process *child)
{
    pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (pid == 0)
        become_program(child); /* NOLINT(clang-analyzer-unix.Vfork) */
    if (pid < 0)
        child->failure = errno;
    child->pid = pid;
}

static void collect_errors(child_process *child)
{
    char *text = child->said.message;
    const size_t room = sizeof child->said.message - 1;
    size_t length = 0;
    for (ssize_t got; (got = read(child->errors[OURS], text + length, room - length)) > 0;) {
        length += got;
        if (length == room) {
            length = room / 2;
            memmove(text, text + room - length, length);
        }
    }
    text[length] = '\0';
}

/* PR_SET_PDEATHSIG fires when the spawning thread ends, so each child has a thread of its own. */
static void *keep(void *argument)
{
    child_process *child = argument;
    spawn(child);
    close(child->data[THEIRS]);
    close(child->errors[THEIRS]);
    sem_post(&child->spawned);
    collect_errors(child);
    return NULL;
}

static int start_refresher(child_process *child)
{
    int failure = thread_create_deaf(&child->refresher, keep, child);
    while (!failure && sem_wait(&child->spawned) != 0)
        continue;
    return failure;
}

static void close_end(const child_process *child, enum end end)
{
    if (child->data[end] >= 0)
        close(child->data[end]);
    if (child->errors[end] >= 0)
        close(child->errors[end]);
}

static void release(child_process *child)
{
    close_end(child, OURS);
    sem_destroy(&child->spawned);
    free(child);
}

int child_start(const char *const *arguments, child_process **started)
{
    child_process *child = malloc(sizeof *child);
    if (!child)
        return ENOMEM;
    *child = (child_process){
        .arguments = arguments, .data = {-1, -1}, .errors = {-1, -1}, .parent = getpid()};
    sem_init(&child->spawned, 0, 0);

    int failure = 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, child->data) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, child->errors) != 0)
        failure = errno;
    if (failure || (failure = start_refresher(child))) {
        close_end(child, THEIRS);
        release(child);
    } else if ((failure = child->failure)) {
        child_stop(child, &(th_error){0});
    } else {
        *started = child;
    }
    return failure;
}

int child_socket(const child_process *child)
{
    return child->data[OURS];
}

void child_stop(child_process *child, th_error *said)
{
    if (child->pid > 0) {
        kill(-child->pid, SIGKILL);
        while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    shutdown(child->errors[OURS], SHUT_RD); /* a daemon that it started may hold the other end */
    pthread_join(child->refresher, NULL);
    *said = child->said;
    release(child);
}
