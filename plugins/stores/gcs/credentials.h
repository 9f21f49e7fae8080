/* Google's application default credentials. */
#ifndef GCS_CREDENTIALS_H
#define GCS_CREDENTIALS_H

#include "web/refresh.h"

#define INSTANCE_ACCOUNT "the instance's service account" /* as a source */

/* A web_obtain. It gives an access token, unless anonymous, and as the id the project to bill. */
th_status credentials_obtain(const web_call *call, web_credentials *fresh);

#endif
