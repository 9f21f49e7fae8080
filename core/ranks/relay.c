#include "ranks/relay.h"

#include "base/checksum.h"
#include "base/message.h"

#include <internal/clock.h>

#define MOST_WAITING_BYTES MIB
#define REMEMBERED 256

/* Under the lock of the messages. */
static buffer waiting; /* texts, each with its NUL */
static uint32_t said[REMEMBERED];
static size_t said_count;
static int own_rank;
static double patience;
static double last_met;

static void print_waiting(void)
{
    for (size_t at = 0; at < waiting.bytes; at += strlen(waiting.data + at) + 1)
        fprintf(stderr, "warning: rank %d: %s\n", own_rank, waiting.data + at);
    waiting.bytes = 0;
}

static bool hold_back(uint32_t level, const char *text)
{
    if (level == TH_LEVEL_WARNING && waiting.bytes < MOST_WAITING_BYTES)
        buffer_add(&waiting, text, strlen(text) + 1);
    if (clock_now() - last_met > patience)
        print_waiting();
    return true;
}

/* Returns whether it is new. */
static bool remember(const char *text)
{
    uint32_t checksum = checksum_crc32c(0, text, strlen(text));
    for (size_t i = 0; i < MIN(said_count, REMEMBERED); i++)
        if (said[i] == checksum)
            return false;
    said[said_count++ % REMEMBERED] = checksum;
    return true;
}

static bool overhear(uint32_t level, const char *text)
{
    if (level == TH_LEVEL_WARNING)
        remember(text);
    return false;
}

void relay_begin(int rank, double overdue_seconds)
{
    patience = overdue_seconds;
    own_rank = rank;
    last_met = clock_now();
    message_intercept(rank == 0 ? overhear : hold_back);
}

void relay_end(void)
{
    message_intercept(NULL);
    print_waiting();
}

void relay_take(buffer *into)
{
    message_lock();
    if (waiting.bytes)
        buffer_add(into, waiting.data, waiting.bytes);
    waiting.bytes = 0;
    last_met = clock_now();
    message_unlock();
}

void relay_repeat(int rank, const char *relay, size_t bytes)
{
    message_lock();
    for (const char *text = relay; text < relay + bytes; text += strlen(text) + 1)
        if (remember(text)) {
            char *lines = printable_mark_breaks(text);
            message_warning("rank %d: %s", rank, lines);
            free(lines);
        }
    message_unlock();
}
