#ifndef HF_TOKEN_H
#define HF_TOKEN_H

#include "web/refresh.h"

/* A web_obtain that looks where huggingface_hub does. Having no token is no failure. */
th_status token_obtain(const web_call *call, web_credentials *fresh);

#endif
