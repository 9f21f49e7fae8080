/* An MLflow tracking server, and calls of its REST API. */
#ifndef MLFLOW_SERVER_H
#define MLFLOW_SERVER_H

#include "web/http_status.h"
#include "web/json.h"

/* Of Databricks, about an experiment's name. */
#define SERVER_WANTS_PATH "must be an absolute path"

typedef struct server {
    web_client client;
    th_request limits;
    const char *uri;
    const char *authorization; /* "" for none */
} server;

/* Declares `call`, as WEB_CALL does. */
#define SERVER_CALL(call, remote, error) WEB_CALL(call, &(remote)->client, &(remote)->limits, error)

/* Touches no network. `remote` is zeroed, and needs server_close whatever the result. Transfers
 * give up once `*cancelled` is set. */
th_status server_open(server *remote, const th_logger_context *context,
                      const atomic_bool *cancelled, th_error *error);
void server_close(server *remote);

/* Whether the URL is on the server's own host and port, and so may get the credentials. */
bool server_owns(const server *remote, web_arena *arena, const char *url);

/* The URL of a path below /api/2.0/. */
const char *server_url(const server *remote, web_arena *arena, const char *path);

/* Follows redirects, and fails unless the reply is a 2xx. TH_NOT_FOUND and TH_CONFLICT are the
 * API's own errors: a thing is absent, or exists already. */
th_status server_fetch(const server *remote, const web_call *call, web_request request,
                       web_reply **reply);

/* The same where the reply is JSON. `*answer`, unless NULL, is the call's to free. */
th_status server_send(const server *remote, const web_call *call, web_request request,
                      const json_t **answer);

th_status server_get(const server *remote, const web_call *call, const char *path,
                     const json_t **answer);

/* Releases `body`; NULL counts as being out of memory. */
th_status server_post(const server *remote, const web_call *call, const char *path, json_t *body,
                      const json_t **answer);

/* A 64-bit member, which some servers send as a string; 0 where it is absent. */
int64_t server_integer(const json_t *object, const char *name);

#endif
