/* What surrounds every call of a store: the site's policy, and retries with jittered back-off. */
#include "base/message.h"
#include "base/random.h"
#include "base/secret.h"
#include "config/url.h"
#include "storage/instance.h"

#include <internal/clock.h>
#include <unistd.h>

#define FIRST_PAUSE 0.1
#define LONGEST_PAUSE 10.0
#define QUIET_TRIES 2 /* single failures are a cloud's normal state */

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
                                      .permit = permit_redirect};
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

bool call_again(const call *operation, th_status status, int *tries, th_error *error)
{
    if (status != TH_RETRY || operation->stores->given_up)
        return false;
    if (++*tries > options_integer(operation->store->options, "retries")) {
        th_error_set(error, "%s (gave up after %d %s)", error->message, *tries,
                     *tries == 1 ? "try" : "tries");
        return false;
    }
    uint64_t bits = random_bits((uint64_t)getpid(), (uint64_t)(clock_now() * 1e9));
    double pause = fmin(ldexp(FIRST_PAUSE, *tries - 1), LONGEST_PAUSE);
    pause *= 0.5 + 0.5 * ldexp((double)(bits >> 11), -53);
    if (*tries > QUIET_TRIES)
        message_warning("%s: %s; trying again in %.1f s", operation->request.url, error->message,
                        pause);
    clock_sleep(pause);
    return !operation->stores->given_up;
}

void storage_give_up(storage *stores)
{
    stores->given_up = true;
}
