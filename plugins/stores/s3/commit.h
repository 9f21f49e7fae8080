/* Makes an object appear under a write's condition, however the server treats conditions. */
#ifndef S3_COMMIT_H
#define S3_COMMIT_H

#include "exchange.h"

/* The slot of th_store. */
th_status commit_put(void *store, const th_request *request, const th_write *write,
                     const void *data, th_error *error);

/* Runs the exchange that completes an upload. */
th_status commit_upload(const web_call *call, exchange *operation, const th_write *write);

#endif
