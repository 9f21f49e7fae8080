/* Lines on their way to a tracker. Training only adds to a bounded queue; a thread, the courier,
 * delivers. What never arrives is counted. */
#ifndef LOGGERS_OUTBOX_H
#define LOGGERS_OUTBOX_H

#include <internal/clock.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "rows.h"

#define OUTBOX_OPTIONS                                                                             \
    TH_OPTION("buffer", TH_OPTION_BYTES,                                                           \
              "the most that may wait for the tracker; more is dropped", .fallback = "64MiB",      \
              .range = "[1, inf)"),                                                                \
        TH_OPTION("final_wait", TH_OPTION_SECONDS,                                                 \
                  "the most that the end of a start waits for the tracker", .fallback = "60s",     \
                  .range = "[0, 86400]")

typedef struct letter {
    struct letter *next;
    int64_t step; /* of its metrics; 0 where it holds none */
    size_t length;
    char *text; /* one JSON object, and a newline */
} letter;

/* Letters that will never arrive. */
typedef struct losses {
    int64_t rows; /* of metrics */
    int64_t first_step;
    int64_t last_step;
    int64_t others;
} losses;

/* Returns once it has delivered all, cannot go on, or sees `cancelled`. */
typedef th_status (*outbox_courier)(void *user, th_error *error);

typedef struct outbox {
    const th_host *host;
    const char *name; /* the logger's */
    outbox_courier courier;
    void *user;
    size_t limit;
    double final_wait;
    pthread_t thread;
    bool running;
    atomic_bool closing;   /* no letter will follow */
    atomic_bool cancelled; /* the courier must return soon */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    letter *first;
    letter *last;
    size_t bytes;
    losses lost;
    bool overflowed;
    bool returned;    /* the courier has */
    th_status status; /* with this */
    th_error error;
} outbox;

/* The outbox must not move, and needs outbox_free whatever follows. */
void outbox_init(outbox *box, const char *name, const th_logger_context *context);
th_status outbox_start(outbox *box, outbox_courier courier, void *user, th_error *error);
void outbox_free(outbox *box);

/* These never wait. Each takes a row that is not yet ended, and frees it. A `vital` one is kept
 * even where the buffer is full. */
th_status outbox_post(outbox *box, row *line, bool vital, th_error *error);
th_status outbox_post_metrics(outbox *box, const th_metrics *metrics, th_error *error);

/* Waits for the courier, for `final_wait` at most. Fails where anything did not arrive. */
th_status outbox_finish(outbox *box, th_error *error);

/* For the courier. Waits for letters, and gives the oldest, which stay valid until they are
 * removed. 0 means that none will come. */
size_t outbox_peek(outbox *box, const letter **letters, size_t most);
void outbox_remove(outbox *box, size_t count);

/* For the courier. Sleeps, but wakes when the outbox begins to close. False once cancelled. */
bool outbox_pause(outbox *box, double seconds);

#endif
