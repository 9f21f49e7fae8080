#include "listing.h"

#include "exchange.h"
#include "upload.h"

#include <string.h>

/* A walk over pages. Each page has a call of its own, so memory does not grow with the folder. */
typedef struct walk {
    const web_call *whole;
    const char *prefix;
    const char *marker; /* where the next page starts */
    const char *id_marker;
    bool more;
} walk;

static th_status walk_begin(const web_call *call, walk *pages)
{
    const char *bucket;
    *pages = (walk){.whole = call, .marker = "", .id_marker = "", .more = true};
    return web_split_path(call, &bucket, &pages->prefix);
}

static th_status walk_advance(walk *pages, const xml_node *page, const char *marker,
                              const char *id_marker)
{
    const web_call *call = pages->whole;
    pages->more = web_equal(xml_text(page, "IsTruncated"), "true");
    bool same = web_equal(marker, pages->marker) && web_equal(id_marker, pages->id_marker);
    if (pages->more && (!*marker || same))
        return th_fail(call->error, TH_FAILED, "the server's listing does not advance");
    pages->marker = web_format(call->arena, "%s", marker);
    pages->id_marker = web_format(call->arena, "%s", id_marker);
    return web_arena_check(call->arena, call->error);
}

/* XML cannot hold every key, so we ask for them escaped; not every server complies. */
static const char *key_in(const web_call *call, const xml_node *page, const xml_node *entry,
                          const char *name)
{
    const char *key = xml_text(entry, name);
    return web_equal(xml_text(page, "EncodingType"), "url") ? web_unescape(call->arena, key) : key;
}

static th_status visit_entries(const web_call *call, const xml_node *page, const char *prefix,
                               th_visit visit, void *user)
{
    for (const xml_node *entry = xml_child(page, "Contents"); entry; entry = xml_next(entry)) {
        th_object object = {.size = sizeof object};
        web_parse_count(xml_text(entry, "Size"), &object.bytes);
        web_set_version(&object, xml_text(entry, "ETag"));
        TH_TRY(web_visit_key(call, prefix, key_in(call, page, entry, "Key"), &object, visit, user));
    }
    const th_object folder = {.size = sizeof folder, .flags = TH_OBJECT_FOLDER};
    for (const xml_node *entry = xml_child(page, "CommonPrefixes"); entry; entry = xml_next(entry))
        TH_TRY(
            web_visit_key(call, prefix, key_in(call, page, entry, "Prefix"), &folder, visit, user));
    return TH_OK;
}

static th_status visit_page(walk *pages, bool recursive, th_visit visit, void *user)
{
    WEB_CALL(call, pages->whole->client, pages->whole->request, pages->whole->error);
    exchange operation;
    TH_TRY(exchange_begin(call, "GET", &operation));
    operation.key = "";
    operation.expects = "ListBucketResult";
    exchange_add_parameter(call, &operation, "continuation-token", pages->marker);
    exchange_add_parameter(call, &operation, "delimiter", recursive ? "" : "/");
    exchange_add_parameter(call, &operation, "encoding-type", "url");
    exchange_add_parameter(call, &operation, "list-type", "2");
    exchange_add_parameter(call, &operation, "prefix", pages->prefix);
    TH_TRY(exchange_run(call, &operation));
    const xml_node *page = operation.document;
    TH_TRY(visit_entries(call, page, pages->prefix, visit, user));
    return walk_advance(pages, page, xml_text(page, "NextContinuationToken"), "");
}

th_status listing_visit(void *store, const th_request *request, uint32_t recursive, th_visit visit,
                        void *user, th_error *error)
{
    WEB_CALL(call, store, request, error);
    walk pages;
    TH_TRY(walk_begin(call, &pages));
    while (pages.more)
        TH_TRY(visit_page(&pages, recursive, visit, user));
    return TH_OK;
}

static th_status list_uploads(const web_call *call, const walk *pages, const char *prefix,
                              exchange *operation)
{
    TH_TRY(exchange_begin(call, "GET", operation));
    operation->key = "";
    operation->expects = "ListMultipartUploadsResult";
    exchange_add_parameter(call, operation, "encoding-type", "url");
    exchange_add_parameter(call, operation, "key-marker", pages->marker);
    exchange_add_parameter(call, operation, "prefix", prefix);
    exchange_add_parameter(call, operation, "upload-id-marker", pages->id_marker);
    operation->query = web_format(call->arena, "%s&uploads=", operation->query);
    return exchange_run(call, operation);
}

static th_status sweep_page(walk *pages, int32_t (*wanted)(void *user, const char *name),
                            void *user)
{
    WEB_CALL(call, pages->whole->client, pages->whole->request, pages->whole->error);
    exchange operation;
    TH_TRY(list_uploads(call, pages, pages->prefix, &operation));
    /* MinIO takes a prefix for a whole key, and without one lists the bucket's uploads. */
    if (web_starts_with(web_header_value(operation.reply, "server"), "MinIO"))
        TH_TRY(list_uploads(call, pages, "", &operation));
    const xml_node *page = operation.document;
    for (const xml_node *entry = xml_child(page, "Upload"); entry; entry = xml_next(entry)) {
        /* SeaweedFS says that it escapes these keys, and does not. */
        const char *keys[] = {key_in(call, page, entry, "Key"), xml_text(entry, "Key")};
        size_t spellings = web_equal(keys[0], keys[1]) ? 1 : 2;
        th_status status = TH_NOT_FOUND;
        for (size_t i = 0; i < spellings && status == TH_NOT_FOUND; i++)
            if (web_starts_with(keys[i], pages->prefix) &&
                wanted(user, keys[i] + strlen(pages->prefix)))
                status = upload_abort(call, keys[i], xml_text(entry, "UploadId"));
        if (status != TH_NOT_FOUND)
            TH_TRY(status);
    }
    return walk_advance(pages, page, key_in(call, page, page, "NextKeyMarker"),
                        xml_text(page, "NextUploadIdMarker"));
}

th_status listing_sweep(void *store, const th_request *request,
                        int32_t (*wanted)(void *user, const char *name), void *user,
                        th_error *error)
{
    WEB_CALL(call, store, request, error);
    walk pages;
    TH_TRY(walk_begin(call, &pages));
    while (pages.more)
        TH_TRY(sweep_page(&pages, wanted, user));
    return TH_OK;
}
