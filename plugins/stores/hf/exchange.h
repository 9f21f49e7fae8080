/* One request to the Hub, with its redirects. The token goes to the endpoint alone. */
#ifndef HF_EXCHANGE_H
#define HF_EXCHANGE_H

#include "address.h"
#include "store.h"

typedef struct exchange {
    hf_address address;
    const char *commit;  /* that the address's revision stands for; "" until that is known */
    web_request request; /* its `url` is the last one asked */
    web_reply *reply;
    web_credentials credentials;

    /* What the Hub said of a file on the way, or "". */
    const char *linked_version;
    const char *linked_size;
} exchange;

/* Sends the request to `url`. Any status is TH_OK. A HEAD ends at a redirect that describes the
 * file, and then leaves the request's `url` at its target. */
th_status exchange_open(const web_call *call, exchange *operation, const char *url);

/* The Hub's word for the reply's error, such as "EntryNotFound", or "". */
const char *exchange_error_code(const exchange *operation);

/* Whether the reply says that a file or folder is absent from a repository that is there. */
bool exchange_lacks_entry(const exchange *operation);

/* Fails over any other reply that is not 2xx. */
th_status exchange_refuse(const web_call *call, const exchange *operation);

#endif
