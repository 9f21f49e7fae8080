/* One HTTP request and its reply. The caller pulls the body, so large ones go straight into its
 * buffer. TLS is always verified, nothing is decoded, and no redirect is followed.
 *
 * A failure here is the transport's: whatever status the server answers is TH_OK.
 */
#ifndef WEB_TRANSFER_H
#define WEB_TRANSFER_H

#include "client.h"

#define WEB_MAX_HEADERS 16
#define WEB_PROXY_LOGIN_REMEDY                                                                     \
    "the proxy wants a login; give it in http_proxy or https_proxy, or list the host in no_proxy"

typedef struct web_bytes {
    const void *data;
    uint64_t bytes;
} web_bytes;

typedef struct web_header {
    const char *name; /* in lower case */
    const char *value;
} web_header;

typedef struct web_request {
    const char *method;
    const char *url; /* sent as it is */
    web_header headers[WEB_MAX_HEADERS];
    uint32_t header_count;
    web_bytes body[3]; /* the pieces, one after another */
    bool local;        /* for a service of this machine: no proxy, and little patience */
    bool asks_first;   /* the body waits until the server has accepted the head, or for a second */
} web_request;

/* An empty value adds nothing. */
void web_add_header(web_request *request, const char *name, const char *value);
void web_add_range(web_arena *arena, web_request *request, uint64_t offset, uint64_t bytes);
void web_set_body(web_request *request, const char *type, const char *text);

typedef struct web_reply web_reply;

/* Sends the request, and waits for the reply's head and the first of its body. Unless the status
 * is 2xx, the body is collected too, and the host hears of a delay that the server asks for. The
 * call's arena owns the reply. */
th_status web_open(const web_call *call, const web_request *request, web_reply **reply);

/* Receives the rest of a body of modest size. */
th_status web_collect(const web_call *call, web_reply *reply);

/* Opens and collects. */
th_status web_fetch(const web_call *call, const web_request *request, web_reply **reply);

/* Receives the body's bytes from `offset`, which is not before web_position. */
th_status web_read(const web_call *call, web_reply *reply, uint64_t offset, uint64_t bytes,
                   void *buffer);

/* Passes over the rest of the body, so that web_position is its length. */
th_status web_drain(const web_call *call, web_reply *reply);

/* For a reply that was taken from its arena. */
void web_reply_free(void *reply);

int web_status(const web_reply *reply);
bool web_succeeded(const web_reply *reply);

/* "" where absent; repeated headers are joined with ", ". */
const char *web_header_value(const web_reply *reply, const char *name);

/* A redirect's target as a whole URL, or "". */
const char *web_location(const web_reply *reply);

/* The scheme, host and port that were asked: the part of a URL that holds no secret. */
const char *web_origin(const web_reply *reply);

/* The bytes that have arrived and are not yet read, followed by a zero; and their offset. */
const char *web_body(const web_reply *reply);
size_t web_body_bytes(const web_reply *reply);
uint64_t web_position(const web_reply *reply);

#endif
