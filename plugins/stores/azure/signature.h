#ifndef AZURE_SIGNATURE_H
#define AZURE_SIGNATURE_H

#include "store.h"

/* Signs a request that is complete but for that, with the account's key. `query` has
 * "\nNAME:VALUE" for each of its parameters, sorted and unescaped. */
th_status signature_add(const web_call *call, web_request *request, const char *query,
                        const web_credentials *credentials);

#endif
