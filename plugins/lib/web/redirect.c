#include "redirect.h"

#include "refresh.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MOST_REDIRECTS 10
#define LONGEST_USER 15

bool web_is_redirect(const web_reply *reply)
{
    int status = web_status(reply);
    return (status >= 301 && status <= 303) || status == 307 || status == 308;
}

static bool is_secure(const char *url)
{
    return strncasecmp(url, "https://", 8) == 0;
}

th_status web_redirect_target(const web_call *call, const char *from, const web_reply *reply,
                              int hops, const char **to)
{
    const char *location = web_location(reply);
    if (hops == MOST_REDIRECTS)
        return th_fail(call->error, TH_FAILED, "is redirected more than %d times", MOST_REDIRECTS);
    if (!is_secure(location) && strncasecmp(location, "http://", 7) != 0)
        return th_fail(call->error, TH_FAILED, "%s redirects to no http:// or https:// URL",
                       web_origin(reply));
    if (is_secure(from) && !is_secure(location))
        return th_fail(call->error, TH_DENIED, "%s redirects from https to http, which is refused",
                       web_origin(reply));
    *to = web_mend_url(call->arena, location);
    return TH_OK;
}

const char *web_mend_url(web_arena *arena, const char *url)
{
    return web_escape_except(arena, url, "!#$%&'()*+,/:;=?@[]");
}

static void hide_login(const web_call *call, const char *url)
{
    web_arena *arena = call->arena;
    const char *user = web_unescape(arena, web_url_part(arena, url, CURLUPART_USER));
    const char *password = web_url_part(arena, url, CURLUPART_PASSWORD);
    const char *pair = web_format(arena, "%s:%s", user, web_unescape(arena, password));
    if (!*password || strlen(user) > LONGEST_USER) /* it is a token */
        web_hide(call, user);
    web_hide(call, password);
    web_hide(call, web_unescape(arena, password));
    web_hide(call, web_base64(arena, pair, strlen(pair)));
}

void web_hide_url_parts(const web_call *call, const char *url)
{
    static const char *const telling[] = {"sig", "token", "secret", "key", "credential", "auth"};
    hide_login(call, url);
    const char *query = web_url_part(call->arena, url, CURLUPART_QUERY);
    for (size_t length; *query; query += length + (query[length] == '&')) {
        length = strcspn(query, "&");
        size_t name_length = strcspn(query, "=&");
        if (name_length == length)
            continue;
        const char *name = web_copy(call->arena, query, name_length);
        const char *value =
            web_copy(call->arena, query + name_length + 1, length - name_length - 1);
        for (size_t i = 0; i < TH_COUNT(telling); i++) {
            if (strcasestr(name, telling[i])) {
                web_hide(call, value);
                web_hide(call, web_unescape(call->arena, value));
            }
        }
    }
}

void web_targets_open(web_targets *targets)
{
    pthread_mutex_init(&targets->lock, NULL);
}

void web_targets_close(web_targets *targets)
{
    for (size_t i = 0; i < WEB_TARGETS; i++)
        web_arena_free(&targets->places[i].arena);
    pthread_mutex_destroy(&targets->lock);
}

static const char *key_of(const web_call *call, const char *version)
{
    return web_format(call->arena, "%s\n%s", call->request->url, version);
}

/* Under the lock. */
static struct web_target *find(web_targets *targets, const char *key)
{
    for (size_t i = 0; i < WEB_TARGETS; i++)
        if (targets->places[i].key && web_equal(targets->places[i].key, key))
            return &targets->places[i];
    return NULL;
}

void web_targets_set(web_targets *targets, const web_call *call, const char *version,
                     const char *url)
{
    const char *key = key_of(call, version);
    pthread_mutex_lock(&targets->lock);
    struct web_target *place = find(targets, key);
    if (!place && *url)
        place = &targets->places[targets->oldest++ % WEB_TARGETS];
    if (place) {
        web_arena_free(&place->arena);
        place->key = web_format(&place->arena, "%s", key);
        place->url = web_format(&place->arena, "%s", *place->key ? url : "");
    }
    pthread_mutex_unlock(&targets->lock);
}

const char *web_targets_get(web_targets *targets, const web_call *call, const char *version)
{
    const char *key = key_of(call, version);
    pthread_mutex_lock(&targets->lock);
    const struct web_target *place = find(targets, key);
    const char *url = place ? web_format(call->arena, "%s", place->url) : "";
    pthread_mutex_unlock(&targets->lock);
    return url;
}
