/* Inside storage/: the open stores, and one operation on one of them. */
#ifndef CORE_STORAGE_INSTANCE_H
#define CORE_STORAGE_INSTANCE_H

#include "storage/storage.h"

#include <pthread.h>

/* Ranges and parts are this long, or a multiple. */
#define PART_BYTES (8 * MIB)

/* How often a transfer starts over because its object changed or came damaged. */
#define FRESH_STARTS 4

typedef struct recent_write {
    char *url;
    double time;
} recent_write;

typedef struct instance {
    char *name;
    const plugin *plugin; /* NULL where it could not be loaded */
    const options *options;
    bool created;
    void *state;
    th_store_traits traits;
    LIST(recent_write) recent;       /* within traits.rewrite_seconds */
    _Atomic double delay_told_until; /* the end of the server's delay that was last warned of */
} instance;

struct storage {
    pthread_mutex_t lock;
    registry *plugins;
    const site *policy;
    settings *run;
    LIST(instance *) instances;
    _Atomic bool given_up;
    json_t *pins; /* as storage_pins gives them */
};

/* The instance for a URL, ready for use. */
th_status instance_open(storage *stores, const char *url, instance **store, th_error *error);

/* th_request's `pin`. */
const char *instance_pin(storage *stores, const instance *store, const char *name,
                         const char *pinned);

typedef struct call {
    th_request request; /* first, so that a th_request * is a call * */
    storage *stores;
    instance *store;
    const th_store *table;
    bool writing;
} call;

/* Finds the store and asks the site. Whatever it returns, finish with call_end. */
th_status call_begin(call *operation, storage *stores, const char *url, bool writing,
                     th_error *error);

/* Returns `status`, with the URL in front of a failure's message. */
th_status call_end(call *operation, th_status status, th_error *error);

/* TH_UNSUPPORTED unless `present`; `doing` completes "the store cannot". */
static inline th_status call_need(const call *operation, bool present, const char *doing,
                                  th_error *error)
{
    return present ? TH_OK
                   : th_fail(error, TH_UNSUPPORTED, "the store \"%s\" cannot %s",
                             operation->store->plugin->name, doing);
}

/* Forgets what this thread's last try left behind. */
void call_prepare_try(th_error *error);

/* Whether to make another try after one that ended in `status`, having waited if so. `tries`
 * starts at 0. Several threads may share the call. */
bool call_again(const call *operation, th_status status, int *tries, th_error *error);

/* Sets `status` to the result of the last try. */
#define CALL_WITH_RETRIES(operation, status, attempt, error)                                       \
    do {                                                                                           \
        int tries = 0;                                                                             \
        do {                                                                                       \
            call_prepare_try(error);                                                               \
            (status) = (attempt);                                                                  \
        } while (call_again(operation, status, &tries, error));                                    \
    } while (0)

#endif
