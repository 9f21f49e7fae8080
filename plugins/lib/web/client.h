/* What one store instance keeps between its calls, and what each call carries. */
#ifndef WEB_CLIENT_H
#define WEB_CLIENT_H

#include "text.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdatomic.h>

/* A pair of handles that serves one request at a time, and keeps its sockets open in between. */
typedef struct web_connection {
    struct web_connection *next;
    CURLM *driver;
    CURL *transfer;
} web_connection;

typedef struct web_client {
    const th_host *host;
    web_arena arena;     /* the instance's settings */
    const char *section; /* "[store.s3]", for messages */
    const char *ca_bundle;
    /* The store has given an answer of its own. Until then, a name that does not resolve or a
     * stranger's reply is taken for a wrong setting; afterwards, for a fault that may pass. */
    atomic_bool answered;
    const atomic_bool *cancelled; /* once it is set, transfers give up; may be NULL */
    pthread_mutex_t lock;
    web_connection *idle;
} web_client;

#define WEB_CA_BUNDLE_OPTION                                                                       \
    TH_OPTION("ca_bundle", TH_OPTION_TEXT, "a PEM file of the certificate authorities to trust")

/* `client` is zeroed, and needs web_client_close whatever the result. */
th_status web_client_open(web_client *client, const th_store_context *context, th_error *error);
th_status web_client_open_section(web_client *client, const th_host *host,
                                  const th_options *options, const char *kind, const char *name,
                                  th_error *error);
void web_client_close(web_client *client);

/* Checks a service's URL and drops its closing slashes. `source` says where the user set it. */
th_status web_check_endpoint(web_arena *arena, const char *source, const char **endpoint,
                             th_error *error);

/* A part of a URL as libcurl reads it, or "". */
const char *web_url_part(web_arena *arena, const char *url, CURLUPart part);

/* NULL when out of memory. */
web_connection *web_connection_take(web_client *client);
void web_connection_return(web_client *client, web_connection *connection);

/* One call of a slot. */
typedef struct web_call {
    web_client *client;
    const th_request *request;
    th_error *error;
    web_arena *arena;
} web_call;

/* Declares `call`, a pointer to a web_call whose arena is freed when the block is left. */
#define WEB_CALL(call, client, request, error)                                                     \
    __attribute__((cleanup(web_arena_free))) web_arena call##_arena = {0};                         \
    const web_call *const call = &(web_call)                                                       \
    {                                                                                              \
        client, request, error, &call##_arena                                                      \
    }

/* Splits the request's path. The key is as the user wrote it, and may be empty. */
th_status web_split_path(const web_call *call, const char **bucket, const char **key);

/* TH_NOT_FOUND where the key can only be a folder's. */
th_status web_require_object_key(const web_call *call, const char *key);

/* TH_INVALID where a segment of the path is "." or "..", which a server may resolve. */
th_status web_refuse_dot_segments(web_arena *arena, const char *path, th_error *error);

/* Visits an entry of a bucket's listing, which names the whole key. Names that end in a slash are
 * either folders, or markers that consoles leave and that stand for no object. */
th_status web_visit_key(const web_call *call, const char *prefix, const char *key,
                        const th_object *object, th_visit visit, void *user);

#endif
