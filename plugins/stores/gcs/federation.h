/* Workload identity federation: another provider's proof of identity, traded for Google's token. */
#ifndef GCS_FEDERATION_H
#define GCS_FEDERATION_H

#include "oauth.h"

/* `account` is the content of an external_account file, and `fresh->source` its path. */
th_status federation_exchange(const web_call *call, const json_t *account, const char *scope,
                              web_credentials *fresh);

#endif
