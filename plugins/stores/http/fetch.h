#ifndef HTTP_FETCH_H
#define HTTP_FETCH_H

#include "web/http_status.h"
#include "web/redirect.h"

/* GETs a range of the request's URL, through the redirects that the host permits. TH_OK leaves a
 * 200 or a 206 that is no error page, or a 416. It begins at `*target` unless that is "", and
 * leaves there where redirects led. */
th_status fetch_range(const web_call *call, uint64_t offset, uint64_t bytes, const char **target,
                      web_reply **reply);

#endif
