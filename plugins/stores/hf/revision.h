/* A branch or a tag is read at one commit, which the host keeps with the run. */
#ifndef HF_REVISION_H
#define HF_REVISION_H

#include "exchange.h"

/* Begins an exchange for the call's URL, and finds its commit. */
th_status revision_begin(const web_call *call, const char *method, exchange *operation);

#endif
