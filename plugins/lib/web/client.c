#include "client.h"

#include <stdlib.h>
#include <string.h>

th_status web_client_open(web_client *client, const th_store_context *context, th_error *error)
{
    return web_client_open_section(client, context->host, context->options, "store", context->name,
                                   error);
}

th_status web_client_open_section(web_client *client, const th_host *host,
                                  const th_options *options, const char *kind, const char *name,
                                  th_error *error)
{
    client->host = host;
    client->section = web_format(&client->arena, "[%s.%s]", kind, name);
    client->ca_bundle =
        web_either(web_option(options, "ca_bundle"),
                   web_either(web_variable("CURL_CA_BUNDLE"), web_variable("SSL_CERT_FILE")));
    pthread_mutex_init(&client->lock, NULL);
    /* Never undone: other modules may be using libcurl, and no module is unloaded. */
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return th_fail(error, TH_FAILED, "libcurl cannot start");
    return web_arena_check(&client->arena, error);
}

static void connection_free(web_connection *connection)
{
    curl_easy_cleanup(connection->transfer);
    curl_multi_cleanup(connection->driver);
    free(connection);
}

void web_client_close(web_client *client)
{
    while (client->idle)
        connection_free(web_connection_take(client));
    pthread_mutex_destroy(&client->lock);
    web_arena_free(&client->arena);
}

web_connection *web_connection_take(web_client *client)
{
    pthread_mutex_lock(&client->lock);
    web_connection *connection = client->idle;
    if (connection)
        client->idle = connection->next;
    pthread_mutex_unlock(&client->lock);
    if (connection)
        return connection;

    connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;
    *connection = (web_connection){.driver = curl_multi_init(), .transfer = curl_easy_init()};
    if (connection->driver && connection->transfer)
        return connection;
    connection_free(connection);
    return NULL;
}

void web_connection_return(web_client *client, web_connection *connection)
{
    curl_multi_remove_handle(connection->driver, connection->transfer);
    curl_easy_reset(connection->transfer);
    pthread_mutex_lock(&client->lock);
    connection->next = client->idle;
    client->idle = connection;
    pthread_mutex_unlock(&client->lock);
}

const char *web_url_part(web_arena *arena, const char *url, CURLUPart part)
{
    CURLU *parsed = curl_url();
    char *found = NULL;
    if (parsed && curl_url_set(parsed, CURLUPART_URL, url, CURLU_PATH_AS_IS) == CURLUE_OK)
        curl_url_get(parsed, part, &found, 0);
    const char *text = web_format(arena, "%s", found ? found : "");
    curl_free(found);
    curl_url_cleanup(parsed);
    return text;
}

th_status web_check_endpoint(web_arena *arena, const char *source, const char **endpoint,
                             th_error *error)
{
    const char *url = *endpoint;
    if (!(web_starts_with(url, "https://") || web_starts_with(url, "http://")) ||
        strpbrk(url, "?#@" WEB_BLANKS) || !*web_url_part(arena, url, CURLUPART_HOST))
        return th_fail(error, TH_INVALID,
                       "%s must look like https://HOST or http://HOST:PORT, with no user or query",
                       source);
    size_t length = strlen(url);
    while (url[length - 1] == '/')
        length--;
    *endpoint = web_copy(arena, url, length);
    return web_arena_check(arena, error);
}

th_status web_split_path(const web_call *call, const char **bucket, const char **key)
{
    const char *path = call->request->path;
    size_t length = strcspn(path, "/");
    *bucket = web_copy(call->arena, path, length);
    *key = path + length + (path[length] == '/');
    TH_TRY(web_arena_check(call->arena, call->error));
    if (web_consists_of(*bucket, ".") || !web_consists_of(*bucket, WEB_ALPHANUMERIC "-._:"))
        return strpbrk(*bucket, ":@")
                   ? th_fail(call->error, TH_INVALID,
                             "this store takes no credentials in a URL; write SCHEME://BUCKET/KEY, "
                             "and give them in the environment")
                   : th_fail(call->error, TH_INVALID,
                             "\"%s\" is not a bucket's name; write SCHEME://BUCKET/KEY", *bucket);
    return TH_OK;
}

static bool names_folder(const char *key)
{
    return !*key || web_ends_with(key, "/");
}

th_status web_require_object_key(const web_call *call, const char *key)
{
    return names_folder(key) ? th_fail(call->error, TH_NOT_FOUND, "is a folder, not an object")
                             : TH_OK;
}

th_status web_refuse_dot_segments(web_arena *arena, const char *path, th_error *error)
{
    const char *enclosed = web_format(arena, "/%s/", path);
    if (strstr(enclosed, "/./") || strstr(enclosed, "/../"))
        return th_fail(error, TH_INVALID, "a path on this store may hold neither . nor ..");
    return web_arena_check(arena, error);
}

th_status web_visit_key(const web_call *call, const char *prefix, const char *key,
                        const th_object *object, th_visit visit, void *user)
{
    TH_TRY(web_arena_check(call->arena, call->error));
    if (!web_starts_with(key, prefix))
        return th_fail(call->error, TH_RETRY, "the listing holds \"%s\", from another folder", key);
    const char *name = key + strlen(prefix);
    if ((object->flags & TH_OBJECT_FOLDER) && web_ends_with(name, "/"))
        name = web_copy(call->arena, name, strlen(name) - 1);
    return names_folder(name) ? TH_OK : visit(user, name, object, call->error);
}
