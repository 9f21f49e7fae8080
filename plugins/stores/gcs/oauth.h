/* Requests for access tokens. */
#ifndef GCS_OAUTH_H
#define GCS_OAUTH_H

#include "web/json.h"
#include "web/refresh.h"

#define SCOPE_STORAGE "https://www.googleapis.com/auth/devstorage.read_write"
#define SCOPE_PLATFORM "https://www.googleapis.com/auth/cloud-platform"

/* Adds to a form, unless the value is empty. */
const char *oauth_field(web_arena *arena, const char *form, const char *name, const char *value);

/* These set the token and its expiry. `fresh->source` is for their messages. */
th_status oauth_ask(const web_call *call, const web_request *request, web_credentials *fresh);

/* Posts to Google's token exchange, as the client that `account` may name. */
th_status oauth_exchange(const web_call *call, const json_t *account, const char *form,
                         web_credentials *fresh);

/* Trades the token, of SCOPE_PLATFORM, for that of the service account that `account` names. */
th_status oauth_impersonate(const web_call *call, const json_t *account, web_credentials *fresh);

#endif
