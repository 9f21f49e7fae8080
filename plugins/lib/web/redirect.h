/* Redirects: which may be followed, and where those of recent files led, so that not each range
 * has to go the whole way. */
#ifndef WEB_REDIRECT_H
#define WEB_REDIRECT_H

#include "transfer.h"

#define WEB_TARGETS 256

bool web_is_redirect(const web_reply *reply);

/* The URL to ask after the redirect that `from` gave, when `hops` came before it. It refuses too
 * many, other schemes, and a step from https to http. */
th_status web_redirect_target(const web_call *call, const char *from, const web_reply *reply,
                              int hops, const char **to);

/* Escapes only what cannot stand in a URL: a signature covers the rest as it is written. */
const char *web_mend_url(web_arena *arena, const char *url);

/* The host blanks the credentials and queries of URLs, but a server's complaint may quote their
 * parts. This has it blank those too. */
void web_hide_url_parts(const web_call *call, const char *url);

/* Any thread may use it. The oldest makes room. */
typedef struct web_targets {
    pthread_mutex_t lock;
    struct web_target {
        web_arena arena;
        const char *key; /* NULL in a free place */
        const char *url;
    } places[WEB_TARGETS];
    size_t oldest;
} web_targets;

/* `targets` is zeroed. */
void web_targets_open(web_targets *targets);
void web_targets_close(web_targets *targets);

/* Both are about one version of the file that the call's request names. "" is no URL. */
void web_targets_set(web_targets *targets, const web_call *call, const char *version,
                     const char *url);
const char *web_targets_get(web_targets *targets, const web_call *call, const char *version);

#endif
