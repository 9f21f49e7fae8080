#ifndef AZURE_CREDENTIALS_H
#define AZURE_CREDENTIALS_H

#include "web/refresh.h"

/* The `id` of credentials whose `secret` is an account's key, or a SAS. Others have a `token`, or
 * are anonymous. */
#define CREDENTIALS_KEY "key"
#define CREDENTIALS_SAS "sas"

/* A web_obtain. */
th_status credentials_obtain(const web_call *call, web_credentials *fresh);

#endif
