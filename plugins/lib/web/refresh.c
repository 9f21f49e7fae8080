#include "refresh.h"

#include <time.h>

/* Instance roles, on both clouds, offer the next credentials five minutes ahead. */
#define EARLY_SECONDS 270.0
#define PAUSE_SECONDS 10.0

void web_refresher_open(web_refresher *refresher, web_obtain obtain)
{
    *refresher = (web_refresher){.obtain = obtain};
    pthread_mutex_init(&refresher->lock, NULL);
}

void web_refresher_close(web_refresher *refresher)
{
    pthread_mutex_destroy(&refresher->lock);
    web_arena_free(&refresher->arena);
}

void web_hide(const web_call *call, const char *secret)
{
    if (*secret)
        call->client->host->hide(secret);
}

static web_credentials copy(web_arena *arena, const web_credentials *from)
{
    return (web_credentials){.id = web_format(arena, "%s", from->id),
                             .secret = web_format(arena, "%s", from->secret),
                             .token = web_format(arena, "%s", from->token),
                             .source = web_format(arena, "%s", from->source),
                             .expires = from->expires};
}

static bool same(const web_credentials *a, const web_credentials *b)
{
    return web_equal(a->id, b->id) && web_equal(a->secret, b->secret) &&
           web_equal(a->token, b->token);
}

static th_status renew(web_refresher *refresher, const web_call *call)
{
    web_credentials fresh = {.id = "", .secret = "", .token = "", .source = ""};
    TH_TRY(refresher->obtain(call, &fresh));
    TH_TRY(web_arena_check(call->arena, call->error));
    web_hide(call, fresh.secret);
    web_hide(call, fresh.token);

    web_arena_free(&refresher->arena);
    refresher->current = copy(&refresher->arena, &fresh);
    if (refresher->arena.failed)
        refresher->current.source = NULL;
    double half_life = (fresh.expires - (double)time(NULL)) / 2;
    refresher->renew_at = fresh.expires - (half_life < EARLY_SECONDS ? half_life : EARLY_SECONDS);
    return web_arena_check(&refresher->arena, call->error);
}

static th_status renew_if_due(web_refresher *refresher, const web_call *call)
{
    if (!refresher->current.source)
        return renew(refresher, call);
    double now = (double)time(NULL);
    double expires = refresher->current.expires;
    if (expires == 0 || (now < refresher->renew_at && now < expires))
        return TH_OK;
    th_status status = renew(refresher, call);
    if (status == TH_OK || now >= expires || !refresher->current.source)
        return status;
    refresher->renew_at = now + PAUSE_SECONDS; /* the old ones are still good */
    return TH_OK;
}

th_status web_refresher_get(web_refresher *refresher, const web_call *call,
                            web_credentials *credentials)
{
    pthread_mutex_lock(&refresher->lock);
    th_status status = renew_if_due(refresher, call);
    if (status == TH_OK)
        *credentials = copy(call->arena, &refresher->current);
    pthread_mutex_unlock(&refresher->lock);
    return status;
}

th_status web_refresher_replace(web_refresher *refresher, const web_call *call,
                                web_credentials *credentials, bool *changed)
{
    web_credentials rejected = *credentials;
    pthread_mutex_lock(&refresher->lock);
    if (refresher->current.source && same(&refresher->current, &rejected))
        refresher->current.source = NULL; /* otherwise another thread was first */
    pthread_mutex_unlock(&refresher->lock);
    TH_TRY(web_refresher_get(refresher, call, credentials));
    *changed = !same(credentials, &rejected);
    return TH_OK;
}

th_status web_fail_credentials(const web_call *call, const web_reply *reply, const char *source,
                               const char *detail)
{
    if (web_succeeded(reply))
        return web_fail_foreign(call, reply, web_format(call->arena, "credentials for %s", source));
    return th_fail(call->error, web_classify(reply) == TH_RETRY ? TH_RETRY : TH_DENIED,
                   "no credentials from %s: %s", source, web_describe(call, reply, detail));
}
