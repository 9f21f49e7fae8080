/* What surrounds every call of a store: the site's policy, and retries with jittered back-off. */
#include "base/message.h"
#include "base/random.h"
#include "base/secret.h"
#include "base/stop.h"
#include "config/url.h"
#include "storage/instance.h"

#include <internal/clock.h>
#include <stdatomic.h>
#include <unistd.h>

#define FIRST_PAUSE 0.1
#define LONGEST_PAUSE 10.0
#define QUIET_TRIES 2        /* single failures are a cloud's normal state */
#define LONGEST_DELAY 3600.0 /* that a server may ask for */
#define POLL_SECONDS 0.05

/* What the server asked for in this thread's present try. */
static _Thread_local double asked_delay;

static void delay_retry(const th_request *request, double seconds)
{
    (void)request;
    asked_delay = fmax(asked_delay, seconds);
}

static const char *pin(const th_request *request, const char *name, const char *pinned)
{
    const call *operation = (const call *)request;
    return instance_pin(operation->stores, operation->store, name, pinned);
}

static th_status permit_redirect(const th_request *request, const char *url, th_error *error)
{
    const call *operation = (const call *)request;
    const instance *store = operation->store;
    secret_add_urls(url);
    char *name = url_store(url);
    char *path = url_path(url);
    th_status status = text_equal(name, store->name) || text_equal(name, store->plugin->name)
                           ? site_permit(operation->stores->policy, store->name,
                                         store->plugin->name, path, operation->writing, error)
                           : th_fail(error, TH_DENIED, "that is another store");
    if (status != TH_OK)
        th_error_set(error, "it is redirected to %s: %s", url, error->message);
    free(path);
    free(name);
    return status;
}

th_status call_begin(call *operation, storage *stores, const char *url, bool writing,
                     th_error *error)
{
    *operation = (call){.stores = stores, .writing = writing};
    instance *store;
    TH_TRY(instance_open(stores, url, &store, error));
    operation->store = store;
    operation->table = &store->plugin->store;
    operation->request = (th_request){.size = sizeof operation->request,
                                      .url = url,
                                      .path = url_path(url),
                                      .timeout = options_real(store->options, "timeout"),
                                      .permit = permit_redirect,
                                      .delay_retry = delay_retry,
                                      .pin = pin};
    return site_permit(stores->policy, store->name, store->plugin->name, operation->request.path,
                       writing, error);
}

th_status call_end(call *operation, th_status status, th_error *error)
{
    free((char *)operation->request.path);
    if (status == TH_OK || !operation->store)
        return status;
    /* Without its query, a presigned URL leaves room for the cause. */
    char *shown = secret_redact_value(operation->request.url);
    th_error_set(error, "%.900s: %s", shown, *error->message ? error->message : "failed");
    free(shown);
    return status;
}

void call_prepare_try(th_error *error)
{
    error->message[0] = 0;
    asked_delay = 0;
}

static double back_off(int tries)
{
    uint64_t bits = random_bits((uint64_t)getpid(), (uint64_t)(clock_now() * 1e9));
    return fmin(ldexp(FIRST_PAUSE, tries - 1), LONGEST_PAUSE) *
           (0.5 + 0.5 * ldexp((double)(bits >> 11), -53));
}

/* A stop has no time for the server's delay, but its checkpoint still gets the usual tries. */
static void await_try(const storage *stores, double delay, double pause)
{
    const double start = clock_now();
    for (double left = pause; left > 0 && !stores->given_up;
         left = start + pause + (stop_signal() ? 0 : delay) - clock_now())
        clock_sleep(fmin(left, POLL_SECONDS));
}

/* All of a store's threads meet a rate limit at once, and one of them tells of it. */
static bool is_new_delay(instance *store, double delay)
{
    double told = store->delay_told_until, now = clock_now();
    return now >= told &&
           atomic_compare_exchange_strong(&store->delay_told_until, &told, now + delay);
}

bool call_again(const call *operation, th_status status, int *tries, th_error *error)
{
    if (status != TH_RETRY || operation->stores->given_up)
        return false;
    if (++*tries > options_integer(operation->store->options, "retries")) {
        th_error_set(error, "%s (gave up after %d %s)", error->message, *tries,
                     *tries == 1 ? "try" : "tries");
        return false;
    }
    const double delay = stop_signal() ? 0 : asked_delay, pause = back_off(*tries);
    if (delay > LONGEST_DELAY) {
        th_error_set(error, "%s (gave up: the server asks for a wait of %.0f minutes)",
                     error->message, delay / 60);
        return false;
    }
    if (delay > LONGEST_PAUSE ? is_new_delay(operation->store, delay) : *tries > QUIET_TRIES)
        message_warning("%s: %s; trying again in %.1f s%s", operation->request.url, error->message,
                        delay + pause, delay > 0 ? ", as the server asks" : "");
    await_try(operation->stores, delay, pause);
    return !operation->stores->given_up;
}

void storage_give_up(storage *stores)
{
    stores->given_up = true;
}
