#ifndef AZURE_REFUSAL_H
#define AZURE_REFUSAL_H

#include "exchange.h"

/* Fails over a reply that is not 2xx, with the status that its code stands for and a remedy. */
th_status refusal_explain(const web_call *call, const exchange *operation);

#endif
