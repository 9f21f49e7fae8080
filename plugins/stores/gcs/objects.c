#include "objects.h"

#include "exchange.h"

th_object object_describe(const json_t *resource)
{
    th_object object = {.size = sizeof object};
    web_parse_count(web_json_text(resource, "size"), &object.bytes);
    web_set_version(&object, web_json_text(resource, "generation"));
    web_set_crc(&object, web_json_text(resource, "crc32c"));
    return object;
}

bool object_is_generation(const char *version)
{
    uint64_t generation;
    const char *rest = web_parse_count(version, &generation);
    return rest && !*rest && generation > 0;
}

static const char *object_path(const web_call *call, const exchange *operation)
{
    return web_format(call->arena, "%s/%s", operation->objects,
                      web_escape(call->arena, operation->key));
}

/* Lists the names that start with the request's key. */
static th_status fetch_page(const web_call *call, const char *parameters, exchange *page)
{
    TH_TRY(exchange_begin(call, "GET", page));
    TH_TRY(exchange_send(call, page,
                         web_format(call->arena, "%s?prefix=%s%s", page->objects,
                                    web_escape(call->arena, page->key), parameters)));
    return exchange_expect(call, page, "storage#objects");
}

/* Only the message tells a missing object from a missing bucket. Where it does not, as in a
 * download's plain text or an emulator's empty reply, a listing does. */
static th_status refuse(const web_call *call, const exchange *operation)
{
    if (web_status(operation->reply) != 404)
        return exchange_refuse(call, operation);
    const char *message = web_either(exchange_message(operation), web_body(operation->reply));
    if (!web_starts_with(message, "No such object")) {
        exchange page;
        TH_TRY(fetch_page(call, "&maxResults=1", &page));
        const json_t *first = json_array_get(json_object_get(page.document, "items"), 0);
        if (web_equal(web_json_text(first, "name"), operation->key))
            return th_fail(call->error, TH_RETRY, "%s, but lists the object",
                           web_describe(call, operation->reply, ""));
    }
    return th_fail(call->error, TH_NOT_FOUND, "no such object");
}

th_status object_stat(void *store, const th_request *request, th_object *object, th_error *error)
{
    WEB_CALL(call, store, request, error);
    exchange operation;
    TH_TRY(exchange_begin_object(call, "GET", TH_NOT_FOUND, &operation));
    TH_TRY(exchange_send(call, &operation, object_path(call, &operation)));
    if (!web_succeeded(operation.reply))
        return refuse(call, &operation);
    TH_TRY(exchange_expect(call, &operation, "storage#object"));
    *object = object_describe(operation.document);
    return TH_OK;
}

/* Unpacked, it would have neither a known length, nor ranges, nor a checksum. */
static void warn_if_packed(const web_call *call, const exchange *operation)
{
    if (!web_equal(web_header_value(operation->reply, "content-encoding"), "gzip") ||
        web_ends_with(operation->key, "gz") ||
        atomic_exchange(&store_of(call)->warned_of_encoding, true))
        return;
    call->client->host->say(
        TH_LEVEL_WARNING,
        web_format(call->arena,
                   "%s is stored with Content-Encoding: gzip, and arrives packed. Unless it is a "
                   "shard, upload it again without -Z or --gzip-local",
                   call->request->url));
}

th_status object_read(void *store, const th_request *request, const char *version, uint64_t offset,
                      uint64_t bytes, void *buffer, th_error *error)
{
    WEB_CALL(call, store, request, error);
    exchange operation;
    TH_TRY(exchange_begin_object(call, "GET", TH_NOT_FOUND, &operation));
    if (*version && !object_is_generation(version))
        return web_fail_changed(call);
    web_add_range(call->arena, &operation.request, offset, bytes);
    /* Otherwise an object stored with Content-Encoding: gzip comes unzipped, and whole. */
    web_add_header(&operation.request, "accept-encoding", "gzip");
    const char *target =
        web_format(call->arena, "/download%s?alt=media%s%s", object_path(call, &operation),
                   *version ? "&ifGenerationMatch=" : "", version);
    TH_TRY(exchange_open(call, &operation, target));

    web_reply *reply = operation.reply;
    const char *generation = web_header_value(reply, "x-goog-generation");
    if (web_status(reply) == 412 || web_status(reply) == 416)
        return web_fail_changed(call);
    if (!web_succeeded(reply))
        return refuse(call, &operation);
    if (!*generation && web_is_page(reply) && !web_names_page(operation.key))
        return web_fail_foreign(call, reply, "the object");
    if (*generation && *version && !web_equal(generation, version))
        return web_fail_changed(call);
    warn_if_packed(call, &operation);
    return web_read_range(call, reply, offset, bytes, buffer);
}

/* Has a call of its own, so memory does not grow with the folder. Replaces `token` with the next
 * page's, or "". */
static th_status visit_page(const web_call *whole, bool recursive, th_visit visit, void *user,
                            const char **token)
{
    WEB_CALL(call, whole->client, whole->request, whole->error);
    const char *parameters =
        web_format(call->arena, "%s%s%s", recursive ? "" : "&delimiter=%2F",
                   **token ? "&pageToken=" : "", web_escape(call->arena, *token));
    exchange page;
    TH_TRY(fetch_page(call, parameters, &page));

    const json_t *items = json_object_get(page.document, "items");
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        th_object object = object_describe(item);
        TH_TRY(web_visit_key(call, page.key, web_json_text(item, "name"), &object, visit, user));
    }
    const json_t *prefixes = json_object_get(page.document, "prefixes");
    const th_object folder = {.size = sizeof folder, .flags = TH_OBJECT_FOLDER};
    for (size_t i = 0; i < json_array_size(prefixes); i++) {
        const char *name = json_string_value(json_array_get(prefixes, i));
        TH_TRY(web_visit_key(call, page.key, name ? name : "", &folder, visit, user));
    }

    const char *next = web_json_text(page.document, "nextPageToken");
    if (*next && web_equal(next, *token))
        return th_fail(call->error, TH_FAILED, "the server's listing does not advance");
    *token = web_format(whole->arena, "%s", next);
    return web_arena_check(whole->arena, whole->error);
}

th_status object_list(void *store, const th_request *request, uint32_t recursive, th_visit visit,
                      void *user, th_error *error)
{
    WEB_CALL(call, store, request, error);
    const char *token = "";
    do
        TH_TRY(visit_page(call, recursive, visit, user, &token));
    while (*token);
    return TH_OK;
}

/* Few accounts may read the bucket's settings; then nothing is said. */
static void mention_soft_delete(const web_call *whole, const char *bucket)
{
    if (atomic_exchange(&store_of(whole)->asked_about_soft_delete, true))
        return;
    th_error ignored;
    WEB_CALL(call, whole->client, whole->request, &ignored);
    exchange settings = {.request.method = "GET"};
    const char *target = web_format(call->arena, "/storage/v1/b/%s?fields=softDeletePolicy",
                                    web_escape(call->arena, bucket));
    if (exchange_send(call, &settings, target) != TH_OK)
        return;
    const json_t *policy = json_object_get(settings.document, "softDeletePolicy");
    uint64_t seconds = 0;
    web_parse_count(web_json_text(policy, "retentionDurationSeconds"), &seconds);
    if (seconds > 0)
        call->client->host->say(
            TH_LEVEL_INFO,
            web_format(
                call->arena,
                "the bucket keeps and bills what is removed, such as old checkpoints, for "
                "%g days; `gcloud storage buckets update gs://%s --clear-soft-delete` ends that",
                (double)seconds / (24 * 3600), bucket));
}

th_status object_remove(void *store, const th_request *request, th_error *error)
{
    WEB_CALL(call, store, request, error);
    exchange operation;
    TH_TRY(exchange_begin_object(call, "DELETE", TH_INVALID, &operation));
    TH_TRY(exchange_send(call, &operation, object_path(call, &operation)));
    if (web_succeeded(operation.reply) && web_is_page(operation.reply))
        return web_fail_foreign(call, operation.reply, "Cloud Storage's answer");
    if (web_succeeded(operation.reply)) {
        mention_soft_delete(call, operation.bucket);
        return TH_OK;
    }
    th_status status = refuse(call, &operation);
    return status == TH_NOT_FOUND ? TH_OK : status;
}
