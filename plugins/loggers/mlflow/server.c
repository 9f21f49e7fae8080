#include "server.h"

#include "web/redirect.h"

#include <stdlib.h>
#include <string.h>

static const char *setting(const th_options *options, const char *name, const char *variable)
{
    return web_either(web_option(options, name), web_variable(variable));
}

/* As in MLflow's own client, a password wins over a token. */
static const char *authorization(web_client *client, const th_options *options)
{
    web_arena *arena = &client->arena;
    const char *user = setting(options, "username", "MLFLOW_TRACKING_USERNAME");
    const char *password = setting(options, "password", "MLFLOW_TRACKING_PASSWORD");
    const char *token = setting(options, "token", "MLFLOW_TRACKING_TOKEN");
    client->host->hide(password);
    client->host->hide(token);
    if (!*user || !*password)
        return *token ? web_format(arena, "Bearer %s", token) : "";
    const char *pair = web_format(arena, "%s:%s", user, password);
    const char *encoded = web_base64(arena, pair, strlen(pair));
    client->host->hide(encoded);
    return web_format(arena, "Basic %s", encoded);
}

th_status server_open(server *remote, const th_logger_context *context,
                      const atomic_bool *cancelled, th_error *error)
{
    const th_options *options = context->options;
    web_client *client = &remote->client;
    TH_TRY(web_client_open_section(client, context->host, options, "logger", "mlflow", error));
    client->cancelled = cancelled;
    client->ca_bundle = web_either(
        setting(options, "ca_bundle", "MLFLOW_TRACKING_SERVER_CERT_PATH"), client->ca_bundle);
    client->answered = true; /* a name server that is down must not end the tracking for good */
    remote->limits =
        (th_request){.size = sizeof(th_request), .timeout = th_option_real(options, "timeout")};
    remote->authorization = authorization(client, options);
    remote->uri = setting(options, "uri", "MLFLOW_TRACKING_URI");
    return web_check_endpoint(&client->arena, "`uri`, or else MLFLOW_TRACKING_URI,", &remote->uri,
                              error);
}

void server_close(server *remote)
{
    web_client_close(&remote->client);
}

static const char *remedy(const web_reply *reply, const char *code)
{
    if (web_starts_with(web_body(reply), "Invalid Host header"))
        return "add the host and port of `uri` to the server's --allowed-hosts";
    if (strstr(web_body(reply), SERVER_WANTS_PATH))
        return "set `experiment` to a path in the workspace, such as /Users/NAME/cifar";
    if (web_classify(reply) == TH_DENIED)
        return "check MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and _PASSWORD";
    return *code || web_classify(reply) == TH_RETRY ? "" : "check that `uri` is MLflow's";
}

static th_status refusal(const web_call *call, const web_reply *reply, const json_t *answer)
{
    const char *code = web_json_text(answer, "error_code");
    th_status status = web_fail(call, reply, web_json_text(answer, "message"), remedy(reply, code));
    return web_equal(code, "RESOURCE_DOES_NOT_EXIST")   ? TH_NOT_FOUND
           : web_equal(code, "RESOURCE_ALREADY_EXISTS") ? TH_CONFLICT
                                                        : status;
}

static const char *origin_of(web_arena *arena, const char *url)
{
    return web_format(arena, "%s://%s:%s", web_url_part(arena, url, CURLUPART_SCHEME),
                      web_url_part(arena, url, CURLUPART_HOST),
                      web_url_part(arena, url, CURLUPART_PORT));
}

bool server_owns(const server *remote, web_arena *arena, const char *url)
{
    const char *own = origin_of(arena, remote->uri), *other = origin_of(arena, url);
    const char *secured = web_format(arena, "https%s", own + strlen("http"));
    return web_equal(other, own) || web_equal(other, secured);
}

/* A 302 or a 303 leads to a log-in page, if anywhere. */
static bool has_moved(const web_reply *reply)
{
    int status = web_status(reply);
    return status == 301 || status == 307 || status == 308;
}

th_status server_fetch(const server *remote, const web_call *call, web_request request,
                       web_reply **reply)
{
    for (int redirects = 0;; redirects++) {
        web_request sent = request;
        if (server_owns(remote, call->arena, request.url))
            web_add_header(&sent, "authorization", remote->authorization);
        TH_TRY(web_fetch(call, &sent, reply));
        if (web_succeeded(*reply))
            return TH_OK;
        if (!has_moved(*reply))
            return refusal(call, *reply, web_json_parse(call->arena, web_body(*reply)));
        TH_TRY(web_redirect_target(call, request.url, *reply, redirects, &request.url));
    }
}

const char *server_url(const server *remote, web_arena *arena, const char *path)
{
    return web_format(arena, "%s/api/2.0/%s", remote->uri, path);
}

th_status server_send(const server *remote, const web_call *call, web_request request,
                      const json_t **answer)
{
    web_reply *reply;
    TH_TRY(server_fetch(remote, call, request, &reply));
    const json_t *parsed = web_json_parse(call->arena, web_body(reply));
    if (!parsed && (answer || web_body_bytes(reply) > 0)) /* an upload may get an empty reply */
        return web_fail_foreign(call, reply, "MLflow's JSON");
    if (answer)
        *answer = parsed;
    return TH_OK;
}

th_status server_get(const server *remote, const web_call *call, const char *path,
                     const json_t **answer)
{
    web_request request = {.method = "GET", .url = server_url(remote, call->arena, path)};
    return server_send(remote, call, request, answer);
}

th_status server_post(const server *remote, const web_call *call, const char *path, json_t *body,
                      const json_t **answer)
{
    const char *text = web_own(call->arena, body ? json_dumps(body, JSON_COMPACT) : NULL, free);
    json_decref(body);
    TH_TRY(web_arena_check(call->arena, call->error));
    web_request request = {.method = "POST", .url = server_url(remote, call->arena, path)};
    web_set_body(&request, "application/json", text);
    return server_send(remote, call, request, answer);
}

int64_t server_integer(const json_t *object, const char *name)
{
    const json_t *member = json_object_get(object, name);
    return json_is_string(member) ? strtoll(json_string_value(member), NULL, 10)
                                  : json_integer_value(member);
}
