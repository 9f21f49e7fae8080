/* One S3 operation: signed, sent to the bucket's region, and its reply judged. */
#ifndef S3_EXCHANGE_H
#define S3_EXCHANGE_H

#include "store.h"
#include "xml/xml.h"

typedef struct exchange {
    web_request request; /* without a URL */
    const char *bucket;
    const char *key;     /* "" for the bucket itself */
    const char *query;   /* canonical */
    const char *expects; /* the root element of a good reply; NULL where it is not XML */

    web_reply *reply; /* NULL if none came */
    const xml_node *document;
    const char *code; /* of the error that S3 answered, or "" */
} exchange;

/* Begins one for the bucket and the key of the call's request. */
th_status exchange_begin(const web_call *call, const char *method, exchange *operation);

/* Adds to the query, unless the value is empty. Call it in the order of the names. */
void exchange_add_parameter(const web_call *call, exchange *operation, const char *name,
                            const char *value);

/* TH_OK for a good reply. TH_NOT_FOUND only where S3 names the key or the upload as missing. */
th_status exchange_run(const web_call *call, exchange *operation);

#endif
