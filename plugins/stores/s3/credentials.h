/* Chooses among the sources of credentials, in the order of AWS's own tools. */
#ifndef S3_CREDENTIALS_H
#define S3_CREDENTIALS_H

#include "web/refresh.h"

/* A web_obtain. Anonymous credentials have no id. */
th_status credentials_obtain(const web_call *call, web_credentials *fresh);

#endif
