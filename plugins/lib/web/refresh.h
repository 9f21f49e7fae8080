/* Keeps an instance's credentials fresh, for any number of threads. */
#ifndef WEB_REFRESH_H
#define WEB_REFRESH_H

#include "http_status.h"

typedef struct web_credentials {
    const char *id; /* not secret; what is unused is "" */
    const char *secret;
    const char *token;
    const char *source; /* where they came from, for messages */
    double expires;     /* in seconds since 1970; 0 where unknown */
} web_credentials;

/* Fills `fresh` with texts from the call's arena. One thread at a time calls it. */
typedef th_status (*web_obtain)(const web_call *call, web_credentials *fresh);

typedef struct web_refresher {
    web_obtain obtain;
    pthread_mutex_t lock;
    web_arena arena;
    web_credentials current; /* none while its `source` is NULL */
    double renew_at;
} web_refresher;

void web_refresher_open(web_refresher *refresher, web_obtain obtain);
void web_refresher_close(web_refresher *refresher);

/* Copies the credentials into the call's arena, renewing them first if they expire soon. */
th_status web_refresher_get(web_refresher *refresher, const web_call *call,
                            web_credentials *credentials);

/* After the server has rejected `credentials`: replaces them, and says whether that changed any. */
th_status web_refresher_replace(web_refresher *refresher, const web_call *call,
                                web_credentials *credentials, bool *changed);

/* Has the host blank a secret, unless it is empty. */
void web_hide(const web_call *call, const char *secret);

/* Fails over a credential service's reply that gave none. */
th_status web_fail_credentials(const web_call *call, const web_reply *reply, const char *source,
                               const char *detail);

#endif
