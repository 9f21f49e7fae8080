/* One request of the Blob service: authorised, and its reply judged. */
#ifndef AZURE_EXCHANGE_H
#define AZURE_EXCHANGE_H

#include "store.h"
#include "xml/xml.h"

typedef struct exchange {
    web_request request;
    const char *container;
    const char *key; /* "" for the container itself */
    const char *query;
    const char *signed_query; /* the same as a signature covers it */

    web_credentials credentials;
    web_reply *reply;
    const char *code; /* the service's word for an error, such as "BlobNotFound", or "" */
} exchange;

/* Begins one for the container and the key of the call's request. */
th_status exchange_begin(const web_call *call, const char *method, exchange *operation);

/* Likewise, where the key must be a blob's. A folder's gives `if_folder`. */
th_status exchange_begin_blob(const web_call *call, const char *method, th_status if_folder,
                              exchange *operation);

/* In the order of their names. An empty value adds nothing. */
void exchange_add_parameter(const web_call *call, exchange *operation, const char *name,
                            const char *value);

/* Adds If-Match for a version. */
void exchange_require_version(const web_call *call, exchange *operation, const char *version);

/* TH_OK for a 2xx of the service's, whose body is yet to be read. TH_NOT_FOUND only for a blob. */
th_status exchange_run(const web_call *call, exchange *operation);

#endif
