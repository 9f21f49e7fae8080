/* One S3 operation: signed, sent to the bucket's region, and its reply judged. */
#ifndef S3_EXCHANGE_H
#define S3_EXCHANGE_H

#include "store.h"
#include "xml/xml.h"

typedef struct optional_header {
    unsigned feature; /* 0 in a free place */
    web_header header;
} optional_header;

typedef struct exchange {
    web_request request; /* without a URL */
    const char *bucket;
    const char *key;     /* "" for the bucket itself */
    const char *query;   /* canonical */
    const char *expects; /* the root element of a good reply; NULL where it is not XML */
    optional_header optional[4];
    unsigned crc_feature; /* where the body has a CRC-32C, which may spare its SHA-256 */

    unsigned left_out; /* the features whose headers were not sent */
    web_reply *reply;  /* NULL if none came */
    const xml_node *document;
    const char *code; /* of the error that S3 answered, or "" */
} exchange;

/* Begins one for the bucket and the key of the call's request. */
th_status exchange_begin(const web_call *call, const char *method, exchange *operation);

/* Adds to the query, unless the value is empty. Call it in the order of the names. */
void exchange_add_parameter(const web_call *call, exchange *operation, const char *name,
                            const char *value);

/* Adds a header that is left out where the server lacks the feature. */
void exchange_offer(exchange *operation, unsigned feature, const char *name, const char *value);

/* Adds what a new object's first request says of its encryption. */
void exchange_add_encryption(const web_call *call, exchange *operation);

/* Whether the reply may be to a header that the server does not know. */
bool exchange_is_unsupported(const exchange *operation);

/* One try, with all optional headers but those of `left_out`. */
th_status exchange_try(const web_call *call, exchange *operation);

/* Finds the optional headers that the server takes, and remembers what it lacks.
 * TH_OK for a good reply. TH_NOT_FOUND only where S3 names the key or the upload as missing. */
th_status exchange_run(const web_call *call, exchange *operation);

#endif
