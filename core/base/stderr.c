#include "base/stderr.h"

#include "base/memory.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#define PATIENCE_MILLISECONDS 1000

static _Atomic bool is_impatient;
static _Atomic bool is_stuck; /* the last wait was in vain, so the next is not worth it */

static bool await_room(void)
{
    struct pollfd room = {STDERR_FILENO, POLLOUT, 0};
    while (poll(&room, 1, is_stuck ? 0 : PATIENCE_MILLISECONDS) == 0)
        if (is_impatient) {
            is_stuck = true;
            return false;
        }
    is_stuck = false;
    return true;
}

/* A pipe that has room takes PIPE_BUF bytes without waiting. */
static ssize_t write_text(void *unused, const char *text, size_t bytes)
{
    (void)unused;
    for (size_t done = 0; done < bytes && await_room();) {
        ssize_t written = write(STDERR_FILENO, text + done, MIN(bytes - done, PIPE_BUF));
        if (written < 0 && errno != EINTR && errno != EAGAIN)
            break;
        done += (size_t)MAX(written, 0);
    }
    return (ssize_t)bytes;
}

void stderr_open(void)
{
    FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_text});
    if (!stream)
        return;
    setvbuf(stream, NULL, _IONBF, 0);
    stderr = stream;
}

void stderr_stop_waiting(void)
{
    is_impatient = true;
}

void stderr_exit(const char *text, int exit_status)
{
    stderr_stop_waiting();
    write_text(NULL, text, strlen(text));
    _exit(exit_status);
}
