/* What a reply means to the host. */
#ifndef WEB_HTTP_STATUS_H
#define WEB_HTTP_STATUS_H

#include "transfer.h"

/* For a status other than 2xx. Never TH_NOT_FOUND: only a store knows when absence is definite. */
th_status web_classify(const web_reply *reply);

/* "http://host answers HTTP 503 (detail)". Without a detail it quotes the body or a page's title.
 */
const char *web_describe(const web_call *call, const web_reply *reply, const char *detail);

/* Fails as `web_classify` and `web_describe` say. The remedy may be "". It gives way where the
 * store is full, over a quota or behind a proxy that refuses. */
th_status web_fail(const web_call *call, const web_reply *reply, const char *detail,
                   const char *remedy);

/* Whether the body that has arrived begins an HTML page. */
bool web_is_page(const web_reply *reply);

/* Whether an object of this name is expected to hold a page. */
bool web_names_page(const char *name);

/* Fails over a reply that is not the store's, as from a portal or a wrong port. */
th_status web_fail_foreign(const web_call *call, const web_reply *reply, const char *expected);

/* The length of the whole object, where a 200 or 206 tells it. */
bool web_object_bytes(const web_reply *reply, uint64_t *bytes);

/* Reads a range of the object from a 206 that covers it, or from a 200 with the whole. */
th_status web_read_range(const web_call *call, web_reply *reply, uint64_t offset, uint64_t bytes,
                         void *buffer);

th_status web_fail_changed(const web_call *call);

#endif
