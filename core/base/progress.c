#include "base/progress.h"

#include "base/message.h"
#include "base/text.h"

#include <internal/clock.h>
#include <internal/thread.h>
#include <math.h>

#define QUIET_SECONDS 2.0
#define LONGEST_GAP 60.0
#define POLL_SECONDS 0.2

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static progress_note *latest;
static _Atomic uint64_t all_bytes;

typedef struct last_line {
    char *doing;
    double time;
    double gap; /* until another of the same */
} last_line;

static char *describe(const progress_note *wait, double seconds)
{
    buffer line = {0};
    int64_t done = wait->done, left = wait->left;
    uint64_t bytes = all_bytes - wait->bytes_before;
    buffer_print(&line, "%s: ", wait->doing);
    if (left > 0)
        buffer_print(&line, "%s of %s %s, ", text_number(done).text, text_number(done + left).text,
                     wait->unit);
    else if (done > 0)
        buffer_print(&line, "%s %s, ", text_number(done).text, wait->unit);
    if (bytes)
        buffer_print(&line, "%s read, ", text_bytes(bytes).text);
    buffer_print(&line, "%.0f s so far", seconds);
    return buffer_take(&line);
}

/* Under the lock; NULL where none is due. */
static char *next_line(last_line *last)
{
    double now = clock_now(), seconds = 0;
    for (const progress_note *each = latest; each; each = each->earlier)
        seconds = now - each->since;
    if (!latest || seconds < QUIET_SECONDS)
        return NULL;
    bool same = last->doing && text_equal(last->doing, latest->doing);
    if (now - last->time < (same ? last->gap : QUIET_SECONDS))
        return NULL;
    free(last->doing);
    *last = (last_line){text_copy(latest->doing), now,
                        fmin(2 * (same ? last->gap : QUIET_SECONDS), LONGEST_GAP)};
    return describe(latest, seconds);
}

static void *tell(void *unused)
{
    static last_line last;
    for (;; clock_sleep(POLL_SECONDS)) {
        pthread_mutex_lock(&lock);
        char *line = next_line(&last);
        pthread_mutex_unlock(&lock);
        if (line)
            message_info("%s", line);
        free(line);
    }
    return unused;
}

static void start_telling(void)
{
    pthread_t teller;
    if (thread_create_deaf(&teller, tell, NULL) == 0)
        pthread_detach(teller);
}

void progress_begin(progress_note *wait, const char *format, ...)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_telling);
    va_list arguments;
    va_start(arguments, format);
    wait->doing = text_format_list(format, arguments);
    va_end(arguments);
    wait->done = 0;
    wait->since = clock_now();
    wait->bytes_before = all_bytes;
    pthread_mutex_lock(&lock);
    wait->earlier = latest;
    latest = wait;
    pthread_mutex_unlock(&lock);
}

void progress_end(progress_note *wait)
{
    pthread_mutex_lock(&lock);
    progress_note **link = &latest;
    while (*link != wait)
        link = &(*link)->earlier;
    *link = wait->earlier;
    pthread_mutex_unlock(&lock);
    free(wait->doing);
}

void progress_add_bytes(uint64_t bytes)
{
    all_bytes += bytes;
}
