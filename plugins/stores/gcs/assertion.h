/* The signed JSON Web Token that a service account trades for an access token. */
#ifndef GCS_ASSERTION_H
#define GCS_ASSERTION_H

#include "web/client.h"
#include "web/json.h"

#define GOOGLE_TOKEN_URL "https://oauth2.googleapis.com/token"

/* `account` is the content of the key file at `path`. */
th_status assertion_make(const web_call *call, const char *path, const json_t *account,
                         const char *scope, const char **assertion);

#endif
